// Runs a trial with poisoned padding, and finds the line and the input behind what changes.
#pragma once

#include "sim/check/checker.h"
#include "sim/check/poison.h"

namespace tpusim {

// If the poisoned step fails, that is reported as a finding.
absl::StatusOr<std::vector<Difference>> PoisonedChanges(Checker& checker, Change change,
                                                        Observation& plain,
                                                        const Poisoner& poisoner, Poison poison,
                                                        absl::Span<const int> outputs);

absl::Status ReportPoison(Checker& checker, Change change, const Observation& plain,
                          const Poisoner& poisoner, Poison poison,
                          absl::Span<const Difference> differences);

// The first and the last of some inputs that a value is computed from.
struct InputRange {
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = -1;

  bool empty() const { return last < 0; }
};

// By the id of each instruction, from the data flow alone.
std::vector<InputRange> InputsReaching(const Computation& entry, IntSpan inputs);

}  // namespace tpusim
