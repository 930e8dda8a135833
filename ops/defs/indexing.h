#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// Gather and scatter relate three arrays: the operand, the indices, and the slices, which are a
// gather's result or a scatter's updates. The slices have the indices' dimensions ("positions") and
// the operand's that are neither collapsed nor batched ("windows").
struct IndexedDims {
  IndexedDims(const Attributes& attrs, int operand_rank, int index_rank)
      : index_positions(Complement(index_rank, {attrs.index_vector_dim})),
        operand_windows(
            Complement(operand_rank, Join({attrs.collapsed_dims, attrs.operand_batch}))),
        slice_rank(static_cast<int>(index_positions.size() + operand_windows.size())),
        slice_positions(Complement(slice_rank, attrs.window_dims)) {}

  Ints index_positions;
  Ints operand_windows;
  int slice_rank;
  Ints slice_positions;
};

}  // namespace tpusim
