#pragma once

#include "sim/check/difference.h"
#include "sim/check/trial.h"

namespace tpusim {

// How the examples of one trial are found again in another.
struct Matching {
  // Where each has gone. Results that do not tell them apart may then come in any order, as those
  // by segment id do.
  const std::map<ExampleId, ExampleId>* moves = nullptr;
};

// Tells which real results of two trials differ by more than rounding.
class Comparer {
 public:
  Comparer(TrialRunner& runner, Tolerance tolerance) : runner_(runner), tolerance_(tolerance) {}

  // Those of `outputs` that differ beyond the tolerance.
  absl::StatusOr<std::vector<Difference>> Changes(const Observation& a, const Observation& b,
                                                  absl::Span<const int> outputs,
                                                  Matching matching = {}) const;

  // The same, less what goes away when both are repeated in f64. No tolerance would do: Adam turns
  // the rounding in a zero gradient into changes as large as a leak's.
  absl::StatusOr<std::vector<Difference>> RealChanges(Observation& a, Observation& b,
                                                      absl::Span<const int> outputs,
                                                      Matching matching = {}) const;

  // Those of `outputs` whose change in `far` is worth a run in f64, which is slow at that size. One
  // is not if f64 has shown no change in `near`, and it changes by no more than its own rounding.
  absl::StatusOr<std::vector<int>> BeyondRounding(const Observation& own, const Observation& near,
                                                  const Observation& far,
                                                  absl::Span<const int> outputs) const;

 private:
  absl::StatusOr<std::vector<Difference>> Gaps(const Observation& a, const Observation& b,
                                               Arithmetic arithmetic, absl::Span<const int> outputs,
                                               Matching matching) const;

  TrialRunner& runner_;
  const Tolerance tolerance_;
};

// The real elements of one replica's result. Nothing if it is not known where they lie.
absl::StatusOr<std::optional<std::vector<Part>>> RealParts(const Observation& observed, int output,
                                                           int64_t replica);

// The first real element of each output that is NaN or infinite.
absl::StatusOr<std::vector<Difference>> NonFiniteResults(const Observation& observed,
                                                         absl::Span<const int> outputs);

}  // namespace tpusim
