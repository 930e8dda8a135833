// The door to the host's kernels.
#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// For an instruction on static shapes.
absl::StatusOr<Kernel> Prepare(const Instruction& instruction);

// The same for a dynamic-slice of an array that nothing will update in place. The result is then a
// part of it where it can be.
absl::StatusOr<Kernel> PrepareSliceOfReadOnly(const Instruction& instruction);

bool HasKernel(Opcode opcode);

// Memory that the kernel works in, where that can be far more than its operands and results.
double WorkingBytes(const Instruction& instruction);

}  // namespace tpusim
