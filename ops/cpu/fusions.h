// The three kinds of fused kernel. Each takes a computation on static shapes whose parameters come
// first, in order.
#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// A tree of pads, concatenates and views. Only slices, reverses and transposes may stand above a
// pad or a concatenate, and only the root may pad between elements.
absl::StatusOr<Kernel> PrepareCopyFusion(const Computation& fused);

// Elementwise ops and folds over views; see `LoopProgram`.
absl::StatusOr<Kernel> PrepareLoopFusion(const Computation& fused);

// A dot of two views and a transpose of its result, which may then be added to a parameter.
absl::StatusOr<Kernel> PrepareDotFusion(const Computation& fused);

}  // namespace tpusim
