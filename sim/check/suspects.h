// Which inputs are behind an output.
#pragma once

#include "sim/check/finding.h"
#include "sim/check/poison.h"
#include "sim/check/trial.h"

namespace tpusim {

// The first and the last of some inputs that a value is computed from.
struct InputRange {
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = -1;

  bool empty() const { return last < 0; }
};

// By result, from the data flow alone.
std::vector<InputRange> InputsReaching(const Computation& entry, IntSpan inputs);

// Gives each finding the first input whose padding is enough to cause it, if there is one.
absl::Status NameInputs(TrialRunner& runner, const Baseline& baseline, const Poisoner& poisoner,
                        PoisonSample sample, absl::Span<Finding> findings);

}  // namespace tpusim
