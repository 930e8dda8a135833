// Kernels know only fixed shapes. So when a core reaches add(f32[<=8], f32[<=8]) with two operands
// of 3 elements, the instruction is copied as add(f32[3], f32[3]), checked by its shape rule, and
// prepared like any other.
#include "ops/cpu/specialize.h"

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

bool TakesSizes(Opcode opcode) {
  return opcode == Opcode::kSetDimensionSize || opcode == Opcode::kDynamicReshape ||
         opcode == Opcode::kDynamicBroadcast || opcode == Opcode::kAssert;
}

absl::StatusOr<const Instruction*> AppendSpecialized(const Instruction& original, Values operands,
                                                     Computation& out);

// Size arguments become constants, where shape rules can read them.
absl::StatusOr<ComputationPtr> SpecializeFused(const Computation& fused, ValueSpan arguments) {
  auto out = std::make_shared<Computation>();
  ValueMap<Value> map(fused);
  for (size_t i = 0; i < arguments.size(); ++i) {
    out->parameters.push_back({&out->Append({.shapes = {arguments[i].shape()}})});
    map[fused.parameters[i]] = arguments[i]->opcode == Opcode::kConstant
                                   ? Value{&out->Append(*arguments[i].instruction)}
                                   : out->parameters.back();
  }
  for (const Instruction& instruction : fused.instructions()) {
    if (instruction.opcode == Opcode::kParameter) continue;
    ASSIGN_OR_RETURN(const Instruction* copy,
                     AppendSpecialized(instruction, map.Get(instruction.operands), *out));
    map.Set(instruction.results(), copy->results());
  }
  out->results = map.Get(fused.results);
  return ComputationPtr(out);
}

absl::StatusOr<const Instruction*> AppendSpecialized(const Instruction& original, Values operands,
                                                     Computation& out) {
  Instruction copy = original;
  copy.operands = std::move(operands);
  if (copy.opcode == Opcode::kFusion) {
    ASSIGN_OR_RETURN(copy.called[0], SpecializeFused(*original.called[0], copy.operands));
  }
  if (const absl::Status status = InferInPlace(copy, /*real_sizes=*/true); !status.ok()) {
    return At(original.Describe(), status);
  }
  return &out.Append(std::move(copy));
}

}  // namespace

Ints SizeOperands(const Instruction& instruction) {
  if (TakesSizes(instruction.opcode)) return Sequence(std::ssize(instruction.operands) - 1, 1);
  if (instruction.opcode != Opcode::kFusion) return {};
  const Computation& fused = *instruction.called[0];
  ValueMap<bool> is_size(fused);
  for (const Instruction& inner : fused.instructions()) {
    for (int64_t i : SizeOperands(inner)) is_size[inner.operands[i]] = true;
  }
  Ints sizes;
  for (int i = 0; i < std::ssize(fused.parameters); ++i) {
    if (is_size[fused.parameters[i]]) sizes.push_back(i);
  }
  return sizes;
}

absl::StatusOr<Kernel> PrepareForRealSizes(const Instruction& instruction, Operands operands) {
  const Ints sizes = SizeOperands(instruction);
  Computation scope;
  Values arguments;
  for (int i = 0; i < std::ssize(operands); ++i) {
    Instruction argument{.shapes = {operands[i]->shape()}};
    if (Contains(sizes, i)) {
      argument.opcode = Opcode::kConstant;
      argument.set_attrs({.literal = Tensor::Scalar(operands[i]->type(), operands[i]->at(0))});
    }
    arguments.push_back({&scope.Append(std::move(argument))});
  }
  ASSIGN_OR_RETURN(const Instruction* real, AppendSpecialized(instruction, arguments, scope));
  return At(instruction.Describe(), Prepare(*real));
}

}  // namespace tpusim
