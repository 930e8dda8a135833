// The frame that most passes share.
#pragma once

#include "ops/builder/builder.h"

namespace tpusim {

// What stands for `op`; or nothing, to keep it. `op` is in no computation yet: its operands are
// those of `b`, and what it calls has been rewritten.
using Rewrite = absl::FunctionRef<std::optional<Values>(const Instruction& op, Builder& b)>;

enum class Simplifying : bool { kNo, kYes };

// Offers each instruction with one of `opcodes` to `rewrite`, in the entry and in all that it
// calls. A computation without any is left as it is.
absl::Status RewriteEach(Module& module, absl::Span<const Opcode> opcodes, Simplifying simplifying,
                         Rewrite rewrite);

using ComputationPass = absl::FunctionRef<absl::StatusOr<ComputationPtr>(const Computation&)>;

// A copy of `op` with `pass` applied to each computation of a while or a conditional.
Values CopyThroughControlFlow(const Instruction& op, Values operands, Builder& b,
                              ComputationPass pass);

}  // namespace tpusim
