// In bf16, 256 + 1 is 256, so a running sum of ones would stop there. A TPU keeps such sums in f32,
// and rounds once at the end.
#include "ops/cpu/loop/loop_program.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

// select-and-scatter's choice, on values that were narrow before.
ComputationPtr OnWideValues(const Computation& select, Builder& outer) {
  Builder b;
  Values arguments;
  for (Value narrow : select.parameters)
    arguments.push_back(b.Convert(b.Parameter({DType::kF32, {}}), narrow.type()));
  const absl::StatusOr<ComputationPtr> wide = b.Finish(b.Inline(select, arguments));
  if (!wide.ok()) outer.Adopt(wide.status());
  return wide.value_or(nullptr);
}

std::optional<Values> InF32(const Instruction& op, Builder& b) {
  const DType type = op.shape().type;
  if (!IsFloat(type) || type == LaneType(type)) return std::nullopt;
  Instruction wide = op;
  if (!op.called.empty()) {
    const std::optional<Opcode> fold = SingleFoldOf(*op.called.back());
    if (fold != Opcode::kAdd && fold != Opcode::kMultiply) return std::nullopt;
    wide.called.back() = b.Combiner(*fold, DType::kF32);
  }
  if (op.opcode == Opcode::kSelectAndScatter) wide.called[0] = OnWideValues(*op.called[0], b);
  for (Value& operand : wide.operands) operand = b.Convert(operand, DType::kF32);
  return Values{b.Convert(b.Add(std::move(wide))[0], type)};
}

}  // namespace

absl::Status WidenNarrowFloats(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module,
                     {Opcode::kReduceWindow, Opcode::kSelectAndScatter, Opcode::kTriangularSolve},
                     Simplifying::kNo, InF32);
}

}  // namespace tpusim
