// Shape rules of elementwise ops. Their kernels are loops: a lone op is a fusion of one.
#include "ops/cpu/loop/element_function.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

bool IsDefinedOn(Opcode opcode, DType type) {
  if (opcode == Opcode::kLogistic) return IsFloat(type);
  if (type == DType::kPred) {
    const Opcode logical = LogicalOpcode(opcode);
    return logical == Opcode::kAnd || logical == Opcode::kOr || logical == Opcode::kXor ||
           logical == Opcode::kNot;
  }
  return FindLaneOp(opcode, LaneType(type)) != nullptr;
}

absl::Status CheckSameType(const Inference& in, int first) {
  for (int i = first + 1; i < in.operand_count(); ++i) {
    REQUIRE(in.operand(i).type == in.operand(first).type, "the types ",
            TypeName(in.operand(first).type), " and ", TypeName(in.operand(i).type),
            " must be equal");
  }
  return absl::OkStatus();
}

absl::Status InferArithmetic(Inference& in) {
  RETURN_IF_ERROR(CheckSameType(in, 0));
  const DType type = in.operand(0).type;
  REQUIRE(IsDefinedOn(in.op.opcode, type), OpcodeName(in.op.opcode), " is not defined on ",
          TypeName(type));
  REQUIRE(in.op.opcode != Opcode::kReducePrecision ||
              (in.attrs.exponent_bits >= 1 && in.attrs.mantissa_bits >= 0),
          "needs exponent_bits of at least 1 and mantissa_bits of at least 0");
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, in.operand_count()));
  return in.Result(in.op.opcode == Opcode::kIsFinite ? DType::kPred : type, result);
}

absl::Status InferCompare(Inference& in) {
  RETURN_IF_ERROR(CheckSameType(in, 0));
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, 2));
  return in.Result(DType::kPred, result);
}

absl::Status InferConvert(Inference& in) {
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  return in.Result(declared.type, in.extents(0));
}

// A select's condition and a clamp's limits may be scalars; the compiler broadcasts them.
absl::Status InferSelect(Inference& in) {
  REQUIRE(in.operand(0).type == DType::kPred, "the condition must be pred");
  RETURN_IF_ERROR(CheckSameType(in, 1));
  const int first = in.operand(0).rank() == 0 ? 1 : 0;
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(first, 3 - first));
  return in.Result(in.operand(1).type, result);
}

absl::Status InferClamp(Inference& in) {
  RETURN_IF_ERROR(CheckSameType(in, 0));
  const int first = in.operand(0).rank() == 0 ? 1 : 0;
  const int last = in.operand(2).rank() == 0 ? 1 : 2;
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(first, last - first + 1));
  return in.Result(in.operand(1).type, result);
}

// A wider type becomes a last dimension of narrower ones, and the other way round.
absl::Status InferBitcastConvert(Inference& in) {
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  const DType from = in.operand(0).type;
  REQUIRE(from == declared.type || (from != DType::kPred && declared.type != DType::kPred),
          "pred has no bits to cast");
  Extents result = in.extents(0);
  if (ByteWidth(from) > ByteWidth(declared.type)) {
    result.push_back({ByteWidth(from) / ByteWidth(declared.type)});
  } else if (ByteWidth(from) < ByteWidth(declared.type)) {
    REQUIRE(!result.empty(), "a scalar cannot become a wider type");
    RETURN_IF_ERROR(in.Tie(result.back(), {ByteWidth(declared.type) / ByteWidth(from)}).status());
    result.pop_back();
  }
  return in.Result(declared.type, result);
}

absl::StatusOr<Kernel> PrepareBitcastConvert(const Instruction& op) {
  if (ByteWidth(op.shape().type) <= ByteWidth(op.operand_shape(0).type)) {
    return Kernel{.storage = Kernel::Storage::kAlias};
  }
  // The operand need not be aligned for the wider type.
  return Kernel{[](const KernelCall& call) {
    std::ranges::copy(call.operand(0).bytes(), call.result().data<char>());
  }};
}

absl::Status InferMap(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, in.operand_count()));
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  std::vector<DType> types;
  for (Value operand : in.op.operands) types.push_back(operand.type());
  RETURN_IF_ERROR(in.CheckFunction(0, types, {declared.type}));
  return in.Result(declared.type, result);
}

absl::StatusOr<Kernel> PrepareMap(const Instruction& op) {
  ASSIGN_OR_RETURN(const ElementFunction function, ElementFunction::Compile(*op.called[0]));
  return Kernel{[function](const KernelCall& call) {
    function.ApplyAll(DataOf(call.operands), call.results, call.worker);
  }};
}

}  // namespace

OpDefs ElementwiseOps() {
  OpDefs defs;
#define TPUSIM_ARITHMETIC(enumerator, name, arity, op_class) \
  if (OpClass::op_class == OpClass::kElementwise)            \
    defs.push_back({Opcode::enumerator, InferArithmetic});
  TPUSIM_OPCODES(TPUSIM_ARITHMETIC)
  // Later entries replace earlier ones.
  defs.insert(defs.end(), {
                              {Opcode::kBitcastConvert, InferBitcastConvert, PrepareBitcastConvert},
                              {Opcode::kClamp, InferClamp},
                              {Opcode::kCompare, InferCompare},
                              {Opcode::kConvert, InferConvert},
                              {Opcode::kMap, InferMap, PrepareMap},
                              {Opcode::kSelect, InferSelect},
                          });
  return defs;
}

}  // namespace tpusim
