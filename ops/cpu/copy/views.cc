#include "ops/cpu/copy/views.h"

namespace tpusim {

std::optional<View> ApplyView(const Instruction& instruction, const View& operand) {
  const Dims& dims = instruction.shape().dims;
  const Attributes& attrs = instruction.attrs();
  if (IsReshape(instruction.opcode)) return operand.Reshape(dims);
  if (IsBroadcast(instruction.opcode)) return operand.Broadcast(dims, attrs.dimensions);
  View view = operand;
  switch (instruction.opcode) {
    case Opcode::kTranspose:
      return operand.Select(attrs.dimensions);
    case Opcode::kReverse:
      for (int64_t d : attrs.dimensions) view.Narrow(d, dims[d] - 1, dims[d], -1);
      return view;
    case Opcode::kSlice:
      for (int d = 0; d < view.rank(); ++d) {
        view.Narrow(d, attrs.slice[d].start, dims[d], attrs.slice[d].stride);
      }
      return view;
    default:
      return operand.Cropped(dims);
  }
}

ResolvedView ResolveView(Value value) {
  if (value->op_class() != OpClass::kView) return {value, View::Dense(value.dims())};
  ResolvedView resolved = ResolveView(value->operands[0]);
  resolved.view = ApplyView(*value.instruction, resolved.view).value();
  return resolved;
}

FusedInput::FusedInput(const Computation& fused, Value source) {
  if (source->opcode == Opcode::kConstant) {
    literal = source->attrs().literal;
    return;
  }
  // Parameters are in the order of their ids, and there can be thousands.
  const auto by_id = [](Value parameter) { return parameter->id; };
  operand = static_cast<int>(std::ranges::lower_bound(fused.parameters, source->id, {}, by_id) -
                             fused.parameters.begin());
}

}  // namespace tpusim
