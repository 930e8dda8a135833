#include "ops/cpu/loop/element_function.h"

#include <cstring>

namespace tpusim {

absl::StatusOr<ElementFunction> ElementFunction::Compile(const Computation& function) {
  ElementFunction compiled;
  ASSIGN_OR_RETURN(compiled.program_, LoopProgram::ForScalars(function));
  for (Value result : function.results) compiled.widths_.push_back(ByteWidth(result.type()));
  if (const std::optional<Opcode> fold = SingleFoldOf(function); fold && compiled.widths_[0] >= 4) {
    compiled.folds_ = FindFolds(*fold, function.results[0].type());
  }
  compiled.overwrites_ =
      function.parameters.size() == 2 && function.results == Values{function.parameters[1]};
  return compiled;
}

void ElementFunction::ApplyAll(Streams inputs, absl::Span<const Tensor> outputs,
                               Worker& worker) const {
  constexpr int64_t kGrain = 1 << 16;
  const Pointers results = DataOf(outputs);
  worker.ParallelRanges(outputs[0].elements(), kGrain,
                        [&](int64_t first, int64_t count, Worker& helper) {
                          program_.Run(inputs, results, first, count, helper);
                        });
}

void ElementFunction::Accumulate(Streams totals, Streams updates, int64_t count,
                                 Worker& worker) const {
  if (folds_.block != nullptr) return folds_.block(totals[0], 0, 1, updates[0], 1, count);
  Pointers inputs(totals.begin(), totals.end());
  inputs.insert(inputs.end(), updates.begin(), updates.end());
  Apply(inputs, totals, count, worker);
}

void ElementFunction::AccumulateAt(Streams totals, IntSpan to, Streams updates, IntSpan from,
                                   int64_t run, Worker& worker) const {
  if (folds_.scattered != nullptr) return folds_.scattered(totals[0], to, updates[0], from, run);
  if (overwrites_ && run == 1) {
    return VisitWidth(static_cast<int>(widths_[0]), [&]<class T>(T) {
      for (size_t i = 0; i < to.size(); ++i)
        reinterpret_cast<T*>(totals[0])[to[i]] = reinterpret_cast<const T*>(updates[0])[from[i]];
    });
  }
  const size_t count = totals.size();
  Pointers at(2 * count);
  for (size_t i = 0; i < to.size(); ++i) {
    for (size_t k = 0; k < count; ++k) {
      at[k] = totals[k] + to[i] * widths_[k];
      at[count + k] = updates[k] + from[i] * widths_[k];
    }
    if (overwrites_) {
      std::memcpy(at[0], at[1], run * widths_[0]);
    } else {
      Apply(at, Streams(at).first(count), run, worker);
    }
  }
}

}  // namespace tpusim
