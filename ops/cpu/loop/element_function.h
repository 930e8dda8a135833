#pragma once

#include "ops/cpu/loop/loop_program.h"

namespace tpusim {

// A computation on scalars, such as a reducer or a comparator, run on many elements at once.
class ElementFunction {
 public:
  using Streams = absl::Span<std::byte* const>;

  static absl::StatusOr<ElementFunction> Compile(const Computation& function);

  // One stream for each parameter and each result. An output may be one of the inputs.
  void Apply(Streams inputs, Streams outputs, int64_t count, Worker& worker) const {
    program_.Run(inputs, outputs, 0, count, worker);
  }

  // The same for whole tensors, on as many threads as are free.
  void ApplyAll(Streams inputs, absl::Span<const Tensor> outputs, Worker& worker) const;

  // For a function that combines: totals = f(totals, updates).
  void Accumulate(Streams totals, Streams updates, int64_t count, Worker& worker) const;

  // In turn for each i, the same for `run` elements at totals + to[i] and updates + from[i].
  void AccumulateAt(Streams totals, IntSpan to, Streams updates, IntSpan from, int64_t run,
                    Worker& worker) const;

 private:
  LoopProgram program_;
  Folds folds_;  // Set where the function is one plain op.
  bool overwrites_ = false;
  Ints widths_;  // Of the results.
};

}  // namespace tpusim
