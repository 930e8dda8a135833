// Ops that combine or order the elements along an axis.
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

// Gives `reduced`, which lacks the `axes` of x, in x's type and with `keep_dims` applied.
absl::Status ReductionResult(OpContext& c, Value x, IntSpan axes, Value reduced) {
  reduced = c.b.Convert(reduced, x.type());
  if (!c.Get<bool>("keep_dims")) return c.Result(reduced);
  Sizes sizes = c.b.SizesOf(x);
  for (int64_t d : axes) sizes[d] = 1;
  return c.Result(c.b.Reshape(reduced, sizes));
}

template <Opcode kOpcode>
absl::Status LowerReduction(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(const Ints axes, c.Axes("axis", x.rank()));
  return ReductionResult(c, x, axes, c.b.Reduce(kOpcode, c.b.Convert(x, SumType(x.type())), axes));
}

// As in TensorFlow, integers are added in 64 bits, and their mean over nothing is 0.
absl::Status LowerMean(OpContext& c) {
  Builder& b = c.b;
  const Value x = c.input();
  ASSIGN_OR_RETURN(const Ints axes, c.Axes("axis", x.rank()));
  const DType widest = IsSigned(x.type()) ? DType::kS64 : DType::kU64;
  const DType type = IsInexact(x.type()) ? SumType(x.type()) : widest;
  Value count = b.Scalar(type, 1.0);
  for (const Size& size : b.SizesOf(x, axes)) {
    count = b.Op(Opcode::kMultiply, {count, b.Convert(b.AsValue(size), type)});
  }
  if (IsInteger(type)) count = b.Op(Opcode::kMaximum, {count, b.Scalar(type, 1.0)});
  const Value sum = b.Reduce(Opcode::kAdd, b.Convert(x, type), axes);
  return ReductionResult(c, x, axes, b.Op(Opcode::kDivide, {sum, b.Splat(count, sum)}));
}

// Of two (value, index) pairs, keeps the larger value, or a NaN; of equals, the lower index.
absl::StatusOr<ComputationPtr> ArgMaxCombiner(DType type) {
  Builder b;
  const Values in{b.Parameter({type, {}}), b.Parameter({DType::kS32, {}}), b.Parameter({type, {}}),
                  b.Parameter({DType::kS32, {}})};
  const auto beats = [&](Value one, Value other) {
    const Value only_nan = b.Op(Opcode::kAnd, {b.Compare(Direction::kNe, one, one),
                                               b.Compare(Direction::kEq, other, other)});
    return b.Op(Opcode::kOr, {b.Compare(Direction::kGt, one, other), only_nan});
  };
  const Value earlier = b.Op(Opcode::kAnd, {b.Op(Opcode::kNot, {beats(in[2], in[0])}),
                                            b.Compare(Direction::kLt, in[1], in[3])});
  const Value keep = b.Op(Opcode::kOr, {beats(in[0], in[2]), earlier});
  return b.Finish({b.Select(keep, in[0], in[2]), b.Select(keep, in[1], in[3])});
}

absl::Status LowerArgMax(OpContext& c) {
  Builder& b = c.b;
  Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank(), 0));
  ASSIGN_OR_RETURN(ComputationPtr combiner, ArgMaxCombiner(x.type()));
  x = c.RequireAtLeast(x, b.SizeOf(x, axis), 1,
                       "the axis has the size $0, and so no largest element");
  Instruction reduce{
      Opcode::kReduce,
      {x, b.Iota(DType::kS32, b.SizesOf(x), axis), b.Scalar(x.type(), Lowest(x.type())), b.Int(0)}};
  reduce.set_attrs({.dimensions = {axis}});
  reduce.called = {std::move(combiner)};
  return c.Result(b.Add(std::move(reduce))[1]);
}

absl::Status LowerCumsum(OpContext& c) {
  Builder& b = c.b;
  const Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank(), 0));
  const bool reverse = c.Get<bool>("reverse");
  const DType type = SumType(x.type());
  Value sums = b.Cumsum(b.Convert(x, type), axis, reverse);
  if (c.Get<bool>("exclusive")) {
    std::vector<PadDim> shift(x.rank());
    shift[axis] = reverse ? PadDim{-1, 1} : PadDim{1, -1};
    sums = b.Reshape(b.Pad(sums, b.Scalar(type, 0.0), std::move(shift)), b.SizesOf(x));
  }
  return c.Result(b.Convert(sums, x.type()));
}

template <bool kLogarithm>
absl::Status LowerSoftmax(OpContext& c) {
  Builder& b = c.b;
  const Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank(), -1));
  const auto spread = [&](Value reduced) {
    return b.Broadcast(reduced, b.SizesOf(x), Complement(x.rank(), {axis}));
  };
  const Value wide = b.Convert(x, SumType(x.type()));
  const Value shifted =
      b.Op(Opcode::kSubtract, {wide, spread(b.Reduce(Opcode::kMaximum, wide, {axis}))});
  const Value powers = b.Op(Opcode::kExp, {shifted});
  const Value total = b.Reduce(Opcode::kAdd, powers, {axis});
  const Value result = kLogarithm
                           ? b.Op(Opcode::kSubtract, {shifted, spread(b.Op(Opcode::kLog, {total}))})
                           : b.Op(Opcode::kDivide, {powers, spread(total)});
  return c.Result(b.Convert(result, x.type()));
}

absl::Status LowerSort(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank(), -1));
  Builder comparator;
  const Values sides{comparator.Parameter({x.type(), {}}), comparator.Parameter({x.type(), {}})};
  const Direction direction = c.Get<bool>("descending") ? Direction::kGt : Direction::kLt;
  Instruction sort{Opcode::kSort, {x}};
  sort.set_attrs({.dimensions = {axis}});
  ASSIGN_OR_RETURN(sort.called.emplace_back(),
                   comparator.Finish({comparator.Compare(direction, sides[0], sides[1])}));
  return c.Result(c.b.Add(std::move(sort))[0]);
}

absl::Status LowerTopK(OpContext& c) {
  Instruction top{Opcode::kTopK, {c.input()}};
  top.set_attrs({.k = c.Get<int64_t>("k", 1)});
  c.results = c.b.Add(std::move(top));
  return c.b.status();
}

}  // namespace

NamedOpDefs NamedReductionOps() {
  using enum Accepts;
  using enum AttributeKind;
  const std::vector<AttributeSpec> reduction{{"axis", kInts}, {"keep_dims", kBool}};
  const AttributeSpec axis{"axis", kInt};
  return {
      {"Sum", 1, kNumbers, reduction, LowerReduction<Opcode::kAdd>},
      {"Prod", 1, kNumbers, reduction, LowerReduction<Opcode::kMultiply>},
      {"Max", 1, kAnyType, reduction, LowerReduction<Opcode::kMaximum>},
      {"Min", 1, kAnyType, reduction, LowerReduction<Opcode::kMinimum>},
      {"Mean", 1, kNumbers, reduction, LowerMean},
      {"ArgMax", 1, kAnyType, {axis}, LowerArgMax},
      {"Cumsum", 1, kNumbers, {axis, {"exclusive", kBool}, {"reverse", kBool}}, LowerCumsum},
      {"Softmax", 1, kFloats, {axis}, LowerSoftmax<false>},
      {"LogSoftmax", 1, kFloats, {axis}, LowerSoftmax<true>},
      {"Sort", 1, kAnyType, {axis, {"descending", kBool}}, LowerSort},
      {"TopK", 1, kAnyType, {{"k", kInt}}, LowerTopK},
  };
}

}  // namespace tpusim
