#pragma once

#include "sim/check/finding.h"

namespace tpusim {

// One finding for each source line among `places`, which go with `differences`.
//
// Outputs that are shaped like the program's weights are the exception. A loss that counts padded
// rows sends them into the gradient of every layer, each at a line of its own, so these outputs
// join the first finding.
std::vector<Finding> GroupByCause(Change change, const StepSpec& spec,
                                  absl::Span<const PerReplica> results,
                                  absl::Span<const Difference> differences,
                                  absl::Span<const Place> places);

// Adds the outputs of a finding to an earlier one of the same test and the same line.
std::vector<Finding> WithoutRepeats(std::vector<Finding> findings);

}  // namespace tpusim
