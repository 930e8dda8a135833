// Finds where two layouts of the same examples part. Elements stand in other places in the two, so
// each value is compared by totals over its real elements, on all replicas and in all iterations.
// With rows 1, 2 and 6 on two replicas, as [1,2] [6] and as [1] [2,6]:
//
//   value          first     second    sums
//   sum            3, 6      1, 8      9 = 9       the parts differ, but add up to the same
//   count          2, 1      1, 2      3 = 3
//   sum / count    1.5, 6    1, 4      7.5 != 5    blamed
#pragma once

#include "sim/check/blame.h"
#include "sim/check/trial.h"

namespace tpusim {

// By output: the first instruction behind it that differs, or null. Each side is one trial, or the
// steps of a run.
absl::StatusOr<std::vector<Place>> BlameForDifference(TrialRunner& runner,
                                                      absl::Span<const Trial> first,
                                                      absl::Span<const Trial> second);

}  // namespace tpusim
