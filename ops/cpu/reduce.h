#pragma once

#include "ops/cpu/loop/element_function.h"

namespace tpusim {

// For each position of `lanes`, folds in order the elements that lie `offsets` away from it, in
// all `inputs` at once. It starts from `initial`, or from the first offset if there are none.
void FoldOffsets(const ElementFunction& function, absl::Span<const Tensor> inputs,
                 const View& lanes, IntSpan offsets, Operands initial,
                 absl::Span<const Tensor> results, Worker& worker);

}  // namespace tpusim
