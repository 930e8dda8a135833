// Constants, casts, and the ops that work element by element.
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

absl::Status LowerConst(OpContext& c) {
  const auto value = c.Get<Tensor>("value");
  ASSIGN_OR_RETURN(Tensor converted, value.ConvertChecked(c.Get("dtype", value.type())));
  return c.Result(c.b.Constant(std::move(converted)));
}

absl::Status LowerCast(OpContext& c) {
  return c.Result(c.b.Convert(c.input(), c.Get<DType>("dtype")));
}

absl::Status LowerIdentity(OpContext& c) { return c.Result(c.input()); }

absl::Status LowerSquare(OpContext& c) {
  const Value x = c.input();
  return c.Result(c.b.Op(Opcode::kMultiply, {x, x}));
}

absl::Status LowerRelu(OpContext& c) {
  const Value x = c.input();
  return c.Result(c.b.Op(Opcode::kMaximum, {x, c.b.Like(x, 0.0)}));
}

template <Opcode kOpcode>
absl::Status LowerDirectly(OpContext& c) {
  ASSIGN_OR_RETURN(const Values inputs, c.InputsOfOneType());
  return c.Result(c.b.Op(kOpcode, c.b.BroadcastTogether(inputs)));
}

absl::Status LowerTruncateDiv(OpContext& c) {
  ASSIGN_OR_RETURN(const Values inputs, c.InputsOfOneType());
  const Value quotient = c.b.Op(Opcode::kDivide, c.b.BroadcastTogether(inputs));
  if (!IsFloat(inputs[0].type())) return c.Result(quotient);
  const Value negative = c.b.Compare(Direction::kLt, quotient, c.b.Like(quotient, 0.0));
  return c.Result(c.b.Op(Opcode::kSelect, {negative, c.b.Op(Opcode::kCeil, {quotient}),
                                           c.b.Op(Opcode::kFloor, {quotient})}));
}

template <Direction kDirection>
absl::Status LowerComparison(OpContext& c) {
  ASSIGN_OR_RETURN(const Values inputs, c.InputsOfOneType());
  const Values sides = c.b.BroadcastTogether(inputs);
  return c.Result(c.b.Compare(kDirection, sides[0], sides[1]));
}

absl::Status LowerSelect(OpContext& c) {
  ASSIGN_OR_RETURN(const Values choices, c.InputsOfOneType(1));
  const Value condition = c.input(0, DType::kPred);
  return c.Result(
      c.b.Op(Opcode::kSelect, c.b.BroadcastTogether({condition, choices[0], choices[1]})));
}

}  // namespace

NamedOpDefs NamedElementwiseOps() {
  using enum Accepts;
  using enum AttributeKind;
  return {
      {"Const", 0, kAnyType, {{"dtype", kType}, {"value", kTensor, kRequired}}, LowerConst},
      {"Cast", 1, kAnyType, {{"dtype", kType, kRequired}}, LowerCast},
      {"Identity", 1, kAnyType, {}, LowerIdentity},
      {"Neg", 1, kNumbers, {}, LowerDirectly<Opcode::kNegate>},
      {"Abs", 1, kNumbers, {}, LowerDirectly<Opcode::kAbs>},
      {"Square", 1, kNumbers, {}, LowerSquare},
      {"Relu", 1, kNumbers, {}, LowerRelu},
      {"Exp", 1, kFloats, {}, LowerDirectly<Opcode::kExp>},
      {"Log", 1, kFloats, {}, LowerDirectly<Opcode::kLog>},
      {"Sqrt", 1, kFloats, {}, LowerDirectly<Opcode::kSqrt>},
      {"Rsqrt", 1, kFloats, {}, LowerDirectly<Opcode::kRsqrt>},
      {"Tanh", 1, kFloats, {}, LowerDirectly<Opcode::kTanh>},
      {"Sigmoid", 1, kFloats, {}, LowerDirectly<Opcode::kLogistic>},
      {"Erf", 1, kFloats, {}, LowerDirectly<Opcode::kErf>},
      {"Floor", 1, kFloats, {}, LowerDirectly<Opcode::kFloor>},
      {"LogicalNot", 1, kPreds, {}, LowerDirectly<Opcode::kNot>},
      {"Add", 2, kNumbers, {}, LowerDirectly<Opcode::kAdd>},
      {"Sub", 2, kNumbers, {}, LowerDirectly<Opcode::kSubtract>},
      {"Mul", 2, kNumbers, {}, LowerDirectly<Opcode::kMultiply>},
      {"Div", 2, kNumbers, {}, LowerDirectly<Opcode::kDivide>},
      {"TruncateDiv", 2, kNumbers, {}, LowerTruncateDiv},
      {"Pow", 2, kNumbers, {}, LowerDirectly<Opcode::kPower>},
      {"Maximum", 2, kAnyType, {}, LowerDirectly<Opcode::kMaximum>},
      {"Minimum", 2, kAnyType, {}, LowerDirectly<Opcode::kMinimum>},
      {"LogicalAnd", 2, kPreds, {}, LowerDirectly<Opcode::kAnd>},
      {"LogicalOr", 2, kPreds, {}, LowerDirectly<Opcode::kOr>},
      {"Equal", 2, kAnyType, {}, LowerComparison<Direction::kEq>},
      {"NotEqual", 2, kAnyType, {}, LowerComparison<Direction::kNe>},
      {"Less", 2, kAnyType, {}, LowerComparison<Direction::kLt>},
      {"LessEqual", 2, kAnyType, {}, LowerComparison<Direction::kLe>},
      {"Greater", 2, kAnyType, {}, LowerComparison<Direction::kGt>},
      {"GreaterEqual", 2, kAnyType, {}, LowerComparison<Direction::kGe>},
      {"Select", 3, kAnyType, {}, LowerSelect},
  };
}

}  // namespace tpusim
