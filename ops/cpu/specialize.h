#pragma once

#include "ops/cpu/kernels.h"

namespace tpusim {

// The operands whose values, and not only shapes, decide a dynamic instruction's real shapes.
Ints SizeOperands(const Instruction& instruction);

// Prepares a dynamic instruction for the real shapes of `operands`. Tensors are dense at their real
// shape, so kernels never see a bound. An error names the user's op that the sizes do not suit.
absl::StatusOr<Kernel> PrepareForRealSizes(const Instruction& instruction, Operands operands);

}  // namespace tpusim
