// Ops that work on each element by itself.
#include "ops/defs/elementwise.h"

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

// The kinds of type that an op is defined on.
constexpr unsigned kPreds = 1;
constexpr unsigned kIntegers = 2;
constexpr unsigned kFloats = 4;
constexpr unsigned kComplexes = 8;
constexpr unsigned kReals = kIntegers | kFloats;
constexpr unsigned kInexact = kFloats | kComplexes;
constexpr unsigned kNumbers = kReals | kComplexes;

unsigned DomainOf(DType type) {
  if (IsComplex(type)) return kComplexes;
  return IsFloat(type) ? kFloats : IsInteger(type) ? kIntegers : kPreds;
}

absl::Status CheckSameType(const Inference& in, int first) {
  for (int i = first + 1; i < in.operand_count(); ++i) {
    REQUIRE(in.operand(i).type == in.operand(first).type, "the types ",
            TypeName(in.operand(first).type), " and ", TypeName(in.operand(i).type),
            " must be equal");
  }
  return absl::OkStatus();
}

template <unsigned kTypes>
absl::Status InferArithmetic(Inference& in) {
  RETURN_IF_ERROR(CheckSameType(in, 0));
  const DType type = in.operand(0).type;
  REQUIRE((kTypes & DomainOf(type)) != 0, OpcodeName(in.op.opcode), " is not defined on ",
          TypeName(type));
  REQUIRE(in.op.opcode != Opcode::kReducePrecision ||
              (in.attrs.exponent_bits >= 1 && in.attrs.mantissa_bits >= 0),
          "needs exponent_bits of at least 1 and mantissa_bits of at least 0");
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, in.operand_count()));
  switch (in.op.opcode) {
    case Opcode::kIsFinite:
      return in.Result(DType::kPred, result);
    case Opcode::kComplex:
      REQUIRE(type == LaneType(type), "the parts must be f32 or f64");
      return in.Result(ComplexType(type), result);
    case Opcode::kAbs:
    case Opcode::kImag:
    case Opcode::kReal:
      return in.Result(PartType(type), result);
    default:
      return in.Result(type, result);
  }
}

absl::Status InferCompare(Inference& in) {
  REQUIRE(!IsComplex(in.operand(0).type) || in.attrs.direction == Direction::kEq ||
              in.attrs.direction == Direction::kNe,
          "complex numbers have no order");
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
  REQUIRE(!IsComplex(in.operand(0).type), "complex numbers have no order");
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
  if (BitWidth(from) > BitWidth(declared.type)) {
    result.push_back({BitWidth(from) / BitWidth(declared.type)});
  } else if (BitWidth(from) < BitWidth(declared.type)) {
    REQUIRE(!result.empty(), "a scalar cannot become a wider type");
    RETURN_IF_ERROR(in.Tie(result.back(), {BitWidth(declared.type) / BitWidth(from)}).status());
    result.pop_back();
  }
  return in.Result(declared.type, result);
}

absl::Status InferMap(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, in.operand_count()));
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  std::vector<DType> types;
  for (Value operand : in.op.operands) types.push_back(operand.type());
  RETURN_IF_ERROR(in.CheckFunction(0, types, {declared.type}));
  return in.Result(declared.type, result);
}

DimMap BitcastDims(Value result) {
  const Ints kept = Sequence(std::min(result.rank(), result->operands[0].rank()));
  return DimMap().Link(0, kept, kept);
}

template <bool kTranscendental = false>
Cost OnePerElement(const Instruction& op) {
  return {static_cast<double>(op.shape().elements()), kTranscendental};
}

Cost MapCost(const Instruction& op) {
  return {static_cast<double>(op.shape().elements()) * TotalFlops(*op.called[0])};
}

template <unsigned kTypes>
OpDef Plain(Opcode opcode) {
  return {opcode, InferArithmetic<kTypes>, SameDims, OnePerElement<>, FusionRole::kLoop};
}

template <unsigned kTypes>
OpDef Transcendental(Opcode opcode) {
  return {opcode, InferArithmetic<kTypes>, SameDims, OnePerElement<true>, FusionRole::kLoop};
}

}  // namespace

Opcode LogicalOpcode(Opcode opcode) {
  if (opcode == Opcode::kAdd || opcode == Opcode::kMaximum) return Opcode::kOr;
  if (opcode == Opcode::kMultiply || opcode == Opcode::kMinimum) return Opcode::kAnd;
  return opcode;
}

Tensor IdentityOf(Opcode opcode, DType type) {
  switch (opcode) {
    case Opcode::kMultiply:
      return Tensor::Scalar(type, 1.0);
    case Opcode::kMaximum:
      return Tensor::Scalar(type, Lowest(type));
    case Opcode::kMinimum:
      return Tensor::Scalar(type, Highest(type));
    case Opcode::kAnd:
      return Tensor::Scalar(type, IsSigned(type) ? Number(-1.0) : Highest(type));
    default:
      return Tensor::Scalar(type, 0.0);
  }
}

OpDefs ElementwiseOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      Plain<kNumbers>(kAbs),
      Transcendental<kInexact>(kAcos),
      Transcendental<kInexact>(kAcosh),
      Plain<kPreds | kNumbers>(kAdd),
      Plain<kPreds | kIntegers>(kAnd),
      Transcendental<kInexact>(kAsin),
      Transcendental<kInexact>(kAsinh),
      Transcendental<kInexact>(kAtan),
      Transcendental<kInexact>(kAtan2),
      Transcendental<kInexact>(kAtanh),
      Transcendental<kFloats>(kCbrt),
      Plain<kFloats>(kCeil),
      Plain<kIntegers>(kClz),
      Plain<kFloats>(kComplex),
      Transcendental<kInexact>(kCos),
      Transcendental<kInexact>(kCosh),
      Transcendental<kNumbers>(kDivide),
      Transcendental<kFloats>(kErf),
      Transcendental<kInexact>(kExp),
      Transcendental<kInexact>(kExp2),
      Transcendental<kInexact>(kExpm1),
      Plain<kFloats>(kFloor),
      Plain<kFloats>(kFma),
      Plain<kComplexes>(kImag),
      Plain<kFloats>(kIsFinite),
      Transcendental<kInexact>(kLog),
      Transcendental<kInexact>(kLog1p),
      Transcendental<kInexact>(kLog2),
      Transcendental<kInexact>(kLogistic),
      Plain<kPreds | kReals>(kMaximum),
      Plain<kPreds | kReals>(kMinimum),
      Plain<kIntegers>(kMulhi),
      Plain<kPreds | kNumbers>(kMultiply),
      Plain<kNumbers>(kNegate),
      Plain<kPreds | kIntegers>(kNot),
      Plain<kPreds | kIntegers>(kOr),
      Plain<kIntegers>(kPopcnt),
      Transcendental<kNumbers>(kPower),
      Plain<kComplexes>(kReal),
      Transcendental<kReals>(kRemainder),
      Plain<kFloats>(kRoundAway),
      Plain<kFloats>(kRoundEven),
      Transcendental<kInexact>(kRsqrt),
      Plain<kIntegers>(kShiftLeft),
      Plain<kIntegers>(kShiftRightArithmetic),
      Plain<kIntegers>(kShiftRightLogical),
      Plain<kNumbers>(kSign),
      Transcendental<kInexact>(kSin),
      Transcendental<kInexact>(kSinh),
      Transcendental<kInexact>(kSqrt),
      Plain<kNumbers>(kSubtract),
      Transcendental<kInexact>(kTan),
      Transcendental<kInexact>(kTanh),
      Plain<kPreds | kIntegers>(kXor),
      {kBitcastConvert, InferBitcastConvert, BitcastDims, NoArithmetic, kCheap},
      {kClamp, InferClamp, SameDims, OnePerElement<>, kLoop},
      {kCompare, InferCompare, SameDims, OnePerElement<>, kLoop, "direction type? order?"},
      {kConvert, InferConvert, SameDims, OnePerElement<>, kLoop},
      {kMap, InferMap, SameDims, MapCost, kLoop, "dimensions? to_apply"},
      {kReducePrecision, InferArithmetic<kFloats>, SameDims, OnePerElement<>, kLoop,
       "exponent_bits mantissa_bits"},
      {kSelect, InferSelect, SameDims, OnePerElement<>, kLoop},
  };
}

}  // namespace tpusim
