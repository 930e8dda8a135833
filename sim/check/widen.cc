#include "sim/check/widen.h"

#include "ops/builder/builder.h"

namespace tpusim {
namespace {

DType Wide(DType type) {
  return IsComplex(type) ? DType::kC128 : IsFloat(type) ? DType::kF64 : type;
}

absl::StatusOr<ComputationPtr> Widen(const Computation& computation, bool is_entry);

Values WidenOp(const Instruction& op, Values operands, Builder& b) {
  if (op.opcode == Opcode::kReducePrecision) return operands;
  // Bits mean something only in the type that they were meant for.
  const bool keeps_types = op.opcode == Opcode::kConstant || op.opcode == Opcode::kBitcastConvert ||
                           op.opcode == Opcode::kRngBitGenerator;
  Instruction copy{op.opcode, std::move(operands), op.shapes, op.attributes};
  if (keeps_types) {
    for (size_t i = 0; i < copy.operands.size(); ++i)
      copy.operands[i] = b.Convert(copy.operands[i], op.operands[i].type());
  } else {
    for (Shape& shape : copy.shapes) shape.type = Wide(shape.type);
  }
  for (const ComputationPtr& callee : op.called) {
    absl::StatusOr<ComputationPtr> wide = Widen(*callee, /*is_entry=*/false);
    if (!wide.ok()) return {b.Adopt(wide.status())};
    copy.called.push_back(*std::move(wide));
  }
  Values results = b.Add(std::move(copy));
  for (Value& result : results) result = b.Convert(result, Wide(result.type()));
  return results;
}

absl::StatusOr<ComputationPtr> Widen(const Computation& computation, bool is_entry) {
  Builder b;
  Values arguments;
  for (Value parameter : computation.parameters) {
    const DType wide = Wide(parameter.type());
    arguments.push_back(b.Convert(
        b.Parameter(parameter.shape().WithType(is_entry ? parameter.type() : wide)), wide));
  }
  return b.Finish(b.Rebuild(computation, arguments, [&](const Instruction& op, Values operands) {
    return WidenOp(op, std::move(operands), b);
  }));
}

}  // namespace

absl::StatusOr<ComputationPtr> WidenToF64(const Computation& entry) {
  return Widen(entry, /*is_entry=*/true);
}

}  // namespace tpusim
