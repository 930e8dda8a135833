// Ops that rearrange or pick elements.
#include "ops/base/text.h"
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

Value InsertDim(Builder& b, Value x, int64_t axis) {
  if (!b.ok()) return x;
  Sizes sizes = b.SizesOf(x);
  sizes.insert(sizes.begin() + axis, 1);
  return b.Reshape(x, sizes);
}

Value RemoveDims(Builder& b, Value x, IntSpan axes) {
  return b.Reshape(x, b.SizesOf(x, Complement(x.rank(), axes)));
}

absl::Status LowerExpandDims(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank() + 1, 0));
  return c.Result(InsertDim(c.b, x, axis));
}

absl::Status LowerSqueeze(OpContext& c) {
  Value x = c.input();
  ASSIGN_OR_RETURN(Ints axes, c.Axes("axis", x.rank()));
  if (!c.has("axis")) {
    REQUIRE(x.shape().is_static(), "needs an axis, or its rank would depend on the real sizes of ",
            x.shape().ToString());
    std::erase_if(axes, [&](int64_t d) { return x.dims()[d] != 1; });
  }
  for (int64_t d : axes) {
    x = c.RequireEqual(
        x, c.b.SizeOf(x, d), 1,
        absl::StrCat("dimension ", d, " has the size $0, and only 1 can be squeezed"));
  }
  return c.Result(RemoveDims(c.b, x, axes));
}

absl::Status LowerPack(OpContext& c) {
  ASSIGN_OR_RETURN(Values parts, c.InputsOfOneType());
  const Value first = parts[0];
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", first.rank() + 1, 0));
  for (int i = 0; i < std::ssize(parts); ++i) {
    REQUIRE(parts[i].rank() == first.rank(), "the inputs must have one shape, not ",
            first.shape().ToString(), " and ", parts[i].shape().ToString());
    for (int d = 0; d < first.rank(); ++d) {
      parts[i] = c.RequireEqual(parts[i], c.b.SizeOf(first, d), c.b.SizeOf(parts[i], d),
                                absl::StrCat("the inputs must have one shape, but dimension ", d,
                                             " is $0 in input 0 and $1 in input ", i));
    }
    parts[i] = InsertDim(c.b, parts[i], axis);
    RETURN_IF_ERROR(c.b.status());
  }
  return c.Result(c.b.Concatenate(std::move(parts), axis));
}

// Along a ragged axis, result i exists on the replicas whose real size is above i.
absl::Status LowerUnpack(OpContext& c) {
  Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank(), 0));
  const Size size = c.b.SizeOf(x, axis);
  if (c.has("num")) {
    x = c.RequireEqual(x, size, c.Get<int64_t>("num"), "num is $1, but the axis has the size $0");
  }
  const int64_t count = size.real ? c.wanted_results : std::min(c.wanted_results, size.bound);
  REQUIRE(count <= kMaxInstructions / 8, "cannot give ", count, " results");
  for (int64_t i = 0; i < count; ++i) {
    const Value checked = c.RequireAtLeast(
        x, size, i + 1, absl::StrCat("there is no result ", i, ": the axis has the size $0"));
    RETURN_IF_ERROR(c.Result(RemoveDims(c.b, c.b.Slice(checked, axis, i, i + 1), {axis})));
  }
  return absl::OkStatus();
}

absl::Status LowerConcat(OpContext& c) {
  ASSIGN_OR_RETURN(Values parts, c.InputsOfOneType());
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", parts[0].rank(), 0));
  return c.Result(c.b.Concatenate(std::move(parts), axis));
}

absl::Status LowerReverse(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(Ints axes, c.Axes("axis", x.rank()));
  return c.Result(c.b.Reverse(x, std::move(axes)));
}

absl::Status LowerTranspose(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(Ints order, c.Axes("perm", x.rank()));
  REQUIRE(std::ssize(order) == x.rank(), "perm ", ListText(order), " must list each dimension of ",
          x.shape().ToString());
  if (!c.has("perm")) std::ranges::reverse(order);
  return c.Result(c.b.Transpose(x, std::move(order)));
}

absl::Status LowerSlice(OpContext& c) {
  Value x = c.input();
  ASSIGN_OR_RETURN(const Ints begin, c.ByDimension<Ints>("begin", x));
  ASSIGN_OR_RETURN(const Ints size, c.ByDimension<Ints>("size", x));
  std::vector<SliceDim> slice;
  for (int d = 0; d < std::ssize(begin); ++d) {
    REQUIRE(
        begin[d] >= 0 && size[d] >= -1 && begin[d] < kMaxDimension - std::max<int64_t>(size[d], 0),
        "begin ", begin[d], " and size ", size[d], " are no slice of dimension ", d);
    const Size whole = c.b.SizeOf(x, d);
    const int64_t reach = begin[d] + std::max<int64_t>(size[d], 0);
    x = c.RequireAtLeast(
        x, whole, reach,
        absl::StrCat("the slice reaches $1, but dimension ", d, " has the size $0"));
    slice.push_back({begin[d], size[d] < 0 ? std::max(whole.bound, reach) : reach});
  }
  x = c.b.Op(Opcode::kSlice, {x}, {.slice = std::move(slice)});
  // A stated size is the same on every replica.
  Sizes sizes;
  for (int d = 0; d < x.rank(); ++d) sizes.push_back(size[d] < 0 ? c.b.SizeOf(x, d) : size[d]);
  return c.Result(c.b.Reshape(x, sizes));
}

// x[begin:end] along a ragged dimension, where a negative index counts from the real end. Only the
// high end can be cut at run time, so the low one is cut in reverse.
Value CutAtRealEnds(Builder& b, Value x, int64_t dim, int64_t begin, int64_t end) {
  const Value size = b.SizeOf(x, dim).real;
  const auto position = [&](int64_t index) {
    if (index >= 0) return b.Op(Opcode::kMinimum, {size, b.Int(index)});
    return b.Op(Opcode::kMaximum, {b.Op(Opcode::kAdd, {size, b.Int(index)}), b.Int(0)});
  };
  const Value stop = position(end);
  x = b.SetSize(x, dim, stop);
  if (begin == 0) return x;
  const Value length =
      b.Op(Opcode::kMaximum, {b.Op(Opcode::kSubtract, {stop, position(begin)}), b.Int(0)});
  return b.Reverse(b.SetSize(b.Reverse(x, {dim}), dim, length), {dim});
}

// Python's x[begin:end:stride] along one dimension.
Value TakeRange(Builder& b, Value x, int64_t dim, int64_t begin, int64_t end, int64_t stride) {
  if (stride < 0) return TakeRange(b, b.Reverse(x, {dim}), dim, -1 - begin, -1 - end, -stride);
  if (!b.ok()) return x;
  if (x.shape().bounded(dim) && std::min(begin, end) < 0) {
    return TakeRange(b, CutAtRealEnds(b, x, dim, begin, end), dim, 0, kMaxDimension, stride);
  }
  const auto position = [size = x.dims()[dim]](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? size + index : index, 0, size);
  };
  std::vector<SliceDim> slice;
  for (int64_t size : x.dims()) slice.push_back({0, size});
  slice[dim] = {position(begin), std::max(position(begin), position(end)), stride};
  return b.Op(Opcode::kSlice, {x}, {.slice = std::move(slice)});
}

// x[index] along one dimension, which stays.
Value TakeIndex(OpContext& c, Value x, int64_t dim, int64_t index) {
  const int64_t from_its_end = index < 0 ? -1 - index : index;
  x = c.RequireAtLeast(
      x, c.b.SizeOf(x, dim), from_its_end + 1,
      absl::StrCat("the index ", index, " is outside dimension ", dim, ", whose size is $0"));
  if (index < 0) x = c.b.Reverse(x, {dim});
  return c.b.Slice(x, dim, from_its_end, from_its_end + 1);
}

// Entry i of the lists, with bit i of the masks, is one of the subscripts in x[1:, ..., None, -1].
absl::Status LowerStridedSlice(OpContext& c) {
  Value x = c.input();
  const auto begin = c.Get<Ints>("begin");
  const auto end = c.Get<Ints>("end");
  const auto strides = c.Get<Ints>("strides", Ints(begin.size(), 1));
  REQUIRE(begin.size() == end.size() && begin.size() == strides.size() && begin.size() <= kMaxRank,
          "begin, end and strides must have one length, of at most ", kMaxRank);
  REQUIRE(!Contains(strides, 0), "a stride cannot be 0");
  const auto is = [&](const char* mask, int i) { return (c.Get<int64_t>(mask) >> i & 1) != 0; };
  const auto near = [](int64_t index) { return std::clamp(index, -kMaxDimension, kMaxDimension); };
  int64_t unnamed = x.rank();
  for (int i = 0; i < std::ssize(begin); ++i) {
    if (!is("ellipsis_mask", i) && !is("new_axis_mask", i)) --unnamed;
  }
  REQUIRE(unnamed >= 0, "there are too many subscripts for ", x.shape().ToString());

  Sizes sizes;
  int64_t dim = 0;
  for (int i = 0; i < std::ssize(begin) && c.b.ok(); ++i) {
    if (is("ellipsis_mask", i)) {
      for (; unnamed > 0; --unnamed) sizes.push_back(c.b.SizeOf(x, dim++));
    } else if (is("new_axis_mask", i)) {
      sizes.emplace_back(1);
    } else if (is("shrink_axis_mask", i)) {
      x = TakeIndex(c, x, dim++, near(begin[i]));
    } else {
      const bool forward = strides[i] > 0;
      const int64_t first = forward ? 0 : -1;
      const int64_t beyond = forward ? kMaxDimension : -1 - kMaxDimension;
      x = TakeRange(c.b, x, dim, is("begin_mask", i) ? first : near(begin[i]),
                    is("end_mask", i) ? beyond : near(end[i]), near(strides[i]));
      if (c.b.ok()) sizes.push_back(c.b.SizeOf(x, dim++));
    }
  }
  while (dim < x.rank()) sizes.push_back(c.b.SizeOf(x, dim++));
  return c.Result(c.b.Reshape(x, sizes));
}

// What -1 stands for. Fixed factors cancel first, so that [n, 7, 7] as [-1, 49] is still n long.
Size RemainingSize(Builder& b, Value x, int64_t others) {
  Sizes factors;
  for (const Size& size : b.SizesOf(x)) {
    const int64_t common = size.real ? 1 : std::gcd(size.bound, others);
    factors.emplace_back(size.bound / common, size.real);
    others /= common;
  }
  const Size all = b.ProductOf(factors);
  if (!all.real || others == 1) return {all.bound / others, all.real};
  return {all.bound / others,
          b.Op(Opcode::kDivide, {all.real, b.Int(std::min(others, kMaxDimension))})};
}

absl::Status LowerReshape(OpContext& c) {
  const Value x = c.input();
  const auto shape = c.Get<Ints>("shape");
  Ints stated = shape;
  const auto open = std::erase(stated, -1);
  REQUIRE(open <= 1 && std::ranges::all_of(stated, [](int64_t size) { return size >= 0; }),
          "shape ", ListText(shape), " may hold one -1, and no other negative size");
  Sizes sizes = FixedSizes(shape);
  if (open == 1) {
    REQUIRE(Product(stated) > 0, "shape ", ListText(shape),
            " leaves the -1 open, since it has a 0");
    sizes[IndexOf(shape, -1)] = RemainingSize(c.b, x, Product(stated));
  }
  return c.Result(c.b.Reshape(x, sizes));
}

// [2, 3] tiled by [4, 1] is a broadcast to [4, 2, 3], read as [8, 3].
absl::Status LowerTile(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(const Ints multiples, c.ByDimension<Ints>("multiples", x));
  Sizes spread;
  Sizes tiled;
  Ints mapping;
  for (int d = 0; d < x.rank(); ++d) {
    REQUIRE(multiples[d] >= 0 && multiples[d] <= kMaxDimension, "multiples must be from 0 to ",
            kMaxDimension, ", not ", multiples[d]);
    const Size size = c.b.SizeOf(x, d);
    if (multiples[d] != 1) spread.emplace_back(multiples[d]);
    mapping.push_back(std::ssize(spread));
    spread.push_back(size);
    tiled.push_back(c.b.ProductOf({multiples[d], size}));
  }
  return c.Result(c.b.Reshape(c.b.Broadcast(x, spread, mapping), tiled));
}

absl::Status LowerDimSize(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", x.rank(), 0));
  return c.Result(c.b.AsValue(c.b.SizeOf(x, axis)));
}

absl::StatusOr<Value> Indices(const OpContext& c, int input) {
  const Value indices = c.input(input, DType::kS32);
  REQUIRE(IsInteger(indices.type()), "the indices must be integers, not ",
          TypeName(indices.type()));
  return indices;
}

// HLO would clamp an index that TensorFlow refuses.
Value RequireInRange(Builder& b, Value indices, const Size& size) {
  const Value wide = b.Convert(indices, DType::kS64);
  const Value limit = b.Convert(b.AsValue(size), DType::kS64);
  const Value inside = b.Op(Opcode::kAnd, {b.Compare(Direction::kGe, wide, b.Like(wide, 0.0)),
                                           b.Compare(Direction::kLt, wide, b.Splat(limit, wide))});
  const Ints all = Sequence(indices.rank());
  const Value culprit =
      b.Reduce(Opcode::kMaximum, b.Select(inside, b.Like(wide, Lowest(DType::kS64)), wide), all);
  return b.Assert(indices, b.Reduce(Opcode::kAnd, inside, all),
                  "the index $0 is outside the axis, whose size is $1", {culprit, limit});
}

absl::Status LowerGather(OpContext& c) {
  const Value params = c.input();
  ASSIGN_OR_RETURN(const Value indices, Indices(c, 1));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", params.rank(), 0));
  const Value checked = RequireInRange(c.b, indices, c.b.SizeOf(params, axis));
  return c.Result(c.b.Take(params, checked, axis));
}

absl::Status LowerOneHot(OpContext& c) {
  ASSIGN_OR_RETURN(const Value indices, Indices(c, 0));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis("axis", indices.rank() + 1, -1));
  const auto depth = c.Get<int64_t>("depth");
  REQUIRE(depth >= 0, "depth is ", depth, ", but cannot be negative");
  Sizes sizes = c.b.SizesOf(indices);
  sizes.insert(sizes.begin() + axis, depth);
  const DType type = LaneType(indices.type());
  const Value spread =
      c.b.Broadcast(c.b.Convert(indices, type), sizes, Complement(std::ssize(sizes), {axis}));
  const Value hot = c.b.Compare(Direction::kEq, spread, c.b.Iota(type, sizes, axis));
  return c.Result(c.b.Convert(hot, DType::kF32));
}

}  // namespace

NamedOpDefs NamedShapeOps() {
  using enum Accepts;
  using enum AttributeKind;
  const AttributeSpec axis{"axis", kInt};
  return {
      {"Pack", kAnyArity, kAnyType, {axis}, LowerPack},
      {"Unpack", 1, kAnyType, {axis, {"num", kInt}}, LowerUnpack},
      {"Concat", kAnyArity, kAnyType, {axis}, LowerConcat},
      {"ExpandDims", 1, kAnyType, {axis}, LowerExpandDims},
      {"Squeeze", 1, kAnyType, {{"axis", kInts}}, LowerSqueeze},
      {"Reverse", 1, kAnyType, {{"axis", kInts, kRequired}}, LowerReverse},
      {"Slice", 1, kAnyType, {{"begin", kInts, kRequired}, {"size", kInts, kRequired}}, LowerSlice},
      {"StridedSlice",
       1,
       kAnyType,
       {{"begin", kInts, kRequired},
        {"end", kInts, kRequired},
        {"strides", kInts},
        {"begin_mask", kInt},
        {"end_mask", kInt},
        {"ellipsis_mask", kInt},
        {"new_axis_mask", kInt},
        {"shrink_axis_mask", kInt}},
       LowerStridedSlice},
      {"Reshape", 1, kAnyType, {{"shape", kInts, kRequired}}, LowerReshape},
      {"Transpose", 1, kAnyType, {{"perm", kInts}}, LowerTranspose},
      {"Tile", 1, kAnyType, {{"multiples", kInts, kRequired}}, LowerTile},
      {"Gather", 2, kAnyType, {axis}, LowerGather},
      {"OneHot", 1, kAnyType, {axis, {"depth", kInt, kRequired}}, LowerOneHot},
      {"DimSize", 1, kAnyType, {axis}, LowerDimSize},
  };
}

}  // namespace tpusim
