#pragma once

#include "sim/check/finding.h"
#include "sim/check/trial.h"

namespace tpusim {

// One finding for each source line among `places`, which go with `differences`.
//
// Outputs that are shaped like the program's weights are the exception. A loss that counts padded
// rows sends them into the gradient of every layer, each at a line of its own, so these outputs
// join the first finding.
std::vector<Finding> GroupByCause(Test kind, const Baseline& baseline,
                                  absl::Span<const Difference> differences,
                                  absl::Span<const Place> places);

}  // namespace tpusim
