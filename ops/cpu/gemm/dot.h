#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// The dimensions of a dot's operands that are neither batch nor contracted.
Ints LhsFreeDims(const Instruction& dot);
Ints RhsFreeDims(const Instruction& dot);

// An f32 copy of a bf16 tensor, for the shapes that oneDNN declines. Other types pass through.
Tensor WidenBFloat16(const Tensor& tensor, Worker& worker);

}  // namespace tpusim
