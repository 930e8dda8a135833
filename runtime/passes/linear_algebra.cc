#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {

absl::Status WidenLinearAlgebra(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kCholesky, Opcode::kTriangularSolve}, Simplifying::kNo,
                     [](const Instruction& op, Builder& b) {
                       Values wide;
                       for (Value x : op.operands) wide.push_back(b.Convert(x, LaneType(x.type())));
                       return Values{b.Convert(b.Copy(op, wide)[0], op.shape().type)};
                     });
}

}  // namespace tpusim
