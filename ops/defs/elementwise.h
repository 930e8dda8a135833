#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// The op that stands for `opcode` on 0 and 1.
Opcode LogicalOpcode(Opcode opcode);

// The value with which add, multiply, maximum, minimum, and, or or xor leaves the other unchanged.
Tensor IdentityOf(Opcode opcode, DType type);

}  // namespace tpusim
