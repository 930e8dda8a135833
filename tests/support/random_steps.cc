// The steps of a random program that run on one core and call only scalar functions.
#include "ops/defs/elementwise.h"
#include "tests/support/program_writer.h"

namespace tpusim {

using enum Opcode;

Values ProgramWriter::Arithmetic(Value x) {
  Value y = Operand(x.type(), b_.SizesOf(x));
  if (random_.OneIn(2)) std::swap(x, y);
  if (x.type() == DType::kPred) return {b_.Op(random_.Of({kAnd, kOr, kXor}), {x, y})};
  if (IsComplex(x.type()))
    return {b_.Op(random_.Of({kAdd, kSubtract, kMultiply}), {Tame(x), Tame(y)})};
  if (IsInteger(x.type()) && random_.OneIn(2)) {
    return {b_.Op(random_.Of({kAnd, kOr, kXor, kShiftLeft, kShiftRightLogical,
                              kShiftRightArithmetic, kRemainder, kPower}),
                  {x, y})};
  }
  const Opcode opcode = random_.Of({kAdd, kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum});
  // The sign of a sum's zero is not pinned down, and dividing by one would show it.
  if (opcode == kDivide && IsFloat(x.type())) y = b_.Op(kAbs, {y});
  return {b_.Op(opcode, {x, y})};
}

Values ProgramWriter::Unary(Value x) {
  x = Ordered(x);
  if (x.type() == DType::kPred) return {b_.Op(kNot, {x})};
  if (IsInteger(x.type()))
    return {b_.Op(random_.Of({kNegate, kAbs, kNot, kSign, kClz, kPopcnt}), {x})};
  if (!random_.OneIn(3)) {
    return {b_.Op(
        random_.Of({kNegate, kAbs, kSign, kFloor, kCeil, kRoundAway, kRoundEven, kSqrt, kIsFinite}),
        {x})};
  }
  // Rounding hides the last bits, in which two right implementations differ.
  const Value smooth =
      b_.Op(random_.Of({kExp, kTanh, kLogistic, kSin, kErf}), {b_.Convert(Tame(x), DType::kF32)});
  return {b_.Op(kRoundEven, {b_.Op(kMultiply, {smooth, b_.Like(smooth, 10.0)})})};
}

Values ProgramWriter::Choose(Value x) {
  const Sizes sizes = b_.SizesOf(x);
  const Value y = Operand(x.type(), sizes);
  const bool ordered = !IsComplex(x.type());
  if (ordered && random_.OneIn(5)) return {b_.Op(kClamp, {Operand(x.type(), {}), x, y})};
  if (random_.OneIn(5)) return {b_.Select(Operand(DType::kPred, {}), x, y)};
  const Value test = b_.Compare(static_cast<Direction>(random_.Below(ordered ? 6 : 2)), x, y);
  return {test, b_.Select(test, x, Operand(x.type(), sizes))};
}

Values ProgramWriter::Convert(Value x) {
  if (x.rank() > 0 && random_.OneIn(5)) return {b_.AsValue(b_.SizeOf(x, random_.Below(x.rank())))};
  const Value converted = b_.Convert(x, kAllTypes[random_.Below(kAllTypes.size())]);
  const bool lacks_sign = IsFloat(converted.type()) && InfoOf(converted.type()).min == 0;
  return {lacks_sign ? b_.Convert(converted, DType::kF32) : converted};
}

// Makes complex numbers, from parts or by a transform whose last bits are rounded away.
Values ProgramWriter::Complex(Value x) {
  if (!IsComplex(x.type())) x = b_.Convert(x, random_.Of({DType::kF32, DType::kF64}));
  if (x.rank() == 0 || x.shape().bounded(x.rank() - 1) || x.dims().back() > 40 ||
      random_.OneIn(2)) {
    x = Ordered(x);
    return {b_.Op(kComplex, {x, Operand(x.type(), b_.SizesOf(x))})};
  }
  const Value spectrum = b_.Op(kFft, {Tame(x)},
                               {.sizes = {x.dims().back()},
                                .fft_type = IsComplex(x.type()) ? FftType::kFft : FftType::kRfft});
  const auto rounded = [&](Opcode part) {
    const Value value = b_.Op(part, {spectrum});
    return b_.Op(kFloor, {b_.Op(kAdd, {value, b_.Like(value, 0.3)})});
  };
  return {b_.Op(kComplex, {rounded(kReal), rounded(kImag)})};
}

Values ProgramWriter::View(Value x) {
  if (random_.OneIn(3)) return {b_.Transpose(x, random_.Permutation(x.rank()))};
  if (random_.OneIn(3)) return {b_.Reverse(x, random_.Subset(x.rank()))};
  std::vector<SliceDim> slice;
  for (int64_t size : x.dims()) {
    const int64_t start = random_.Below(size / 2 + 1);
    const int64_t limit = size - random_.Below((size - start) / 2 + 1);
    slice.push_back(random_.OneIn(2) ? SliceDim{0, size}
                                     : SliceDim{start, limit, random_.Of({1, 1, 2, 3})});
  }
  return {b_.Op(kSlice, {x}, {.slice = slice})};
}

// Joins two dimensions, splits one or adds one of size 1, once or twice.
Values ProgramWriter::Reshape(Value x) {
  Sizes sizes = b_.SizesOf(x);
  for (int64_t changes = random_.Between(1, 2); changes > 0; --changes) {
    const int64_t d = random_.Below(std::ssize(sizes) + 1);
    const int64_t factor = random_.Of({2, 2, 3, 4});
    if (d < std::ssize(sizes) && !sizes[d].real && sizes[d].bound % factor == 0) {
      sizes[d].bound /= factor;
      sizes.insert(sizes.begin() + d + random_.Below(2), factor);
    } else if (d + 1 < std::ssize(sizes)) {
      sizes[d] = b_.ProductOf({sizes[d], sizes[d + 1]});
      sizes.erase(sizes.begin() + d + 1);
    } else {
      sizes.insert(sizes.begin() + d, 1);
    }
  }
  return {b_.Reshape(x, sizes)};
}

Values ProgramWriter::Broadcast(Value x) {
  Sizes sizes = b_.SizesOf(x);
  const int64_t d = random_.Below(x.rank() + 1);
  sizes.insert(sizes.begin() + d, AnySize(2 + setting_.max_elements / Bulk(x)));
  return {b_.Broadcast(x, sizes, Complement(x.rank() + 1, {d}))};
}

Values ProgramWriter::Pad(Value x) {
  std::vector<PadDim> padding(x.rank());
  for (int64_t d : random_.Subset(x.rank())) {
    const int64_t min = x.shape().bounded(d) ? 0 : -std::min<int64_t>(x.dims()[d] / 2, 2);
    padding[d] = {random_.Between(min, 2), random_.Between(min, 2), random_.Of({0, 0, 0, 0, 1, 2})};
  }
  return {b_.Pad(x, random_.OneIn(2) ? b_.Scalar(x.type(), 0.0) : Operand(x.type(), {}), padding)};
}

Values ProgramWriter::Concatenate(Value x) {
  if (x.rank() == 0) return {};
  const int64_t axis = random_.Below(x.rank());
  Values parts{x};
  for (int64_t more = random_.Between(1, 2); more > 0; --more) {
    Sizes sizes = b_.SizesOf(x);
    if (random_.OneIn(2)) sizes[axis] = AnySize(x.dims()[axis] + 1);
    parts.insert(parts.begin() + random_.Below(2), Operand(x.type(), sizes));
  }
  return {b_.Concatenate(parts, axis)};
}

// Often followed by the broadcast and the arithmetic of a softmax.
Values ProgramWriter::Reduce(Value x) {
  const Opcode combiner = AnyCombiner(x.type());
  if (combiner == kAdd) x = random_.OneIn(2) && IsInexact(x.type()) ? Tame(x) : Summable(x);
  const Ints axes = random_.Subset(x.rank());
  const bool any_start = combiner == kMaximum && random_.OneIn(2);
  const Value start =
      any_start ? Operand(x.type(), {}) : b_.Constant(IdentityOf(combiner, x.type()));
  const Value total =
      Apply(kReduce, {x, start}, {.dimensions = axes}, {b_.Combiner(combiner, x.type())})[0];
  if (IsComplex(x.type()) || random_.OneIn(2)) return {total};
  return {total,
          b_.Op(kMinimum, {x, b_.Broadcast(total, b_.SizesOf(x), Complement(x.rank(), axes))})};
}

Values ProgramWriter::ArgMax(Value x) {
  if (x.rank() == 0) return {};
  x = Tame(Ordered(x));
  Builder f;
  const Values in{f.Parameter({x.type(), {}}), f.Parameter({DType::kS32, {}}),
                  f.Parameter({x.type(), {}}), f.Parameter({DType::kS32, {}})};
  const Value tie = f.Op(
      kAnd, {f.Compare(Direction::kEq, in[0], in[2]), f.Compare(Direction::kLt, in[1], in[3])});
  const Value keep = f.Op(kOr, {f.Op(kOr, {f.Compare(Direction::kGt, in[0], in[2]),
                                           f.Compare(Direction::kNe, in[0], in[0])}),
                                tie});
  const ComputationPtr combiner =
      Finished(f, {f.Select(keep, in[0], in[2]), f.Select(keep, in[1], in[3])});
  const int64_t axis = random_.Below(x.rank());
  const Value positions = b_.Iota(DType::kS32, b_.SizesOf(x), axis);
  return Apply(kReduce, {x, positions, b_.Scalar(x.type(), Lowest(x.type())), b_.Int(0)},
               {.dimensions = random_.OneIn(2) ? Ints{axis} : random_.Subset(x.rank())},
               {combiner});
}

WindowDim ProgramWriter::AnyWindow(bool dilates_base) {
  WindowDim window{.size = random_.Between(1, 3),
                   .stride = random_.Of({1, 1, 2, 3}),
                   .dilation = random_.Of({1, 1, 1, 2})};
  if (random_.OneIn(4)) {
    window.same = 1;
  } else if (random_.OneIn(2)) {
    window.low = random_.Between(-1, 2);
    window.high = random_.Between(-1, 2);
    window.base_dilation = dilates_base ? random_.Of({1, 1, 2}) : 1;
  }
  return window;
}

// Pooling, its gradient, or a scan.
Values ProgramWriter::Window(Value x) {
  if (x.rank() == 0) return {};
  const Opcode opcode = random_.OneIn(3) && x.type() != DType::kPred ? kAdd : kMaximum;
  x = opcode == kAdd ? Tame(x) : Ordered(x);
  const int64_t axis = random_.Below(x.rank());
  const bool scans = random_.OneIn(3) && x.dims()[axis] * Bulk(x) < 1'000'000;
  const bool scatters = !scans && opcode == kAdd && !IsComplex(x.type()) && random_.OneIn(2);
  std::vector<WindowDim> window(x.rank());
  if (scans) {
    window[axis].size = std::max<int64_t>(x.dims()[axis], 1);
    (random_.OneIn(2) ? window[axis].low : window[axis].high) = window[axis].size - 1;
  } else {
    for (int64_t d : {axis, random_.Below(x.rank())}) window[d] = AnyWindow(!scatters);
  }
  const Value start = b_.Constant(IdentityOf(opcode, x.type()));
  const ComputationPtr combiner = b_.Combiner(opcode, x.type());
  const Value pooled = Apply(kReduceWindow, {x, start}, {.window = window}, {combiner})[0];
  if (!scatters) return {pooled};
  Builder f;
  const Values in{f.Parameter({x.type(), {}}), f.Parameter({x.type(), {}})};
  return Apply(kSelectAndScatter, {x, pooled, start}, {.window = window},
               {Finished(f, {f.Compare(Direction::kGe, in[0], in[1])}), combiner});
}

// Compares the first `keys` arrays in turn, in the form that JAX writes or in one that hides it.
ComputationPtr ProgramWriter::Comparator(ValueSpan arrays, int keys) {
  Builder f;
  std::vector<Values> sides;
  for (Value array : arrays)
    sides.push_back({f.Parameter({array.type(), {}}), f.Parameter({array.type(), {}})});
  Value less;
  for (int k = keys - 1; k >= 0; --k) {
    const Value here =
        f.Compare(random_.Of({Direction::kLt, Direction::kGt}), sides[k][0], sides[k][1]);
    const Value equal = f.Compare(Direction::kEq, sides[k][0], sides[k][1]);
    less = less ? f.Op(kOr, {here, f.Op(kAnd, {equal, less})}) : here;
  }
  return Finished(f, {random_.OneIn(4) ? f.Op(kAnd, {less, less}) : less});
}

Values ProgramWriter::Sort(Value x) {
  if (x.rank() == 0 || Bulk(x) > 20'000) return {};
  x = Tame(Ordered(x));
  if (!x.shape().bounded(x.rank() - 1) && random_.OneIn(3)) {
    const Value keys = IsFloat(x.type()) ? b_.Op(kAbs, {x}) : x;
    return Apply(kTopK, {keys},
                 {.k = random_.Between(0, x.dims().back()), .largest = random_.OneIn(2)});
  }
  Values arrays{x};
  if (random_.OneIn(2)) arrays.push_back(Tame(Operand(AnyType(), b_.SizesOf(x))));
  const auto keys = static_cast<int>(
      random_.Between(1, IsComplex(arrays.back().type()) ? 1 : std::ssize(arrays)));
  return Apply(kSort, arrays, {.dimensions = {random_.Below(x.rank())}},
               {Comparator(arrays, keys)});
}

Values ProgramWriter::Dot(Value x) {
  if (x.type() == DType::kPred) return {};
  x = Tame(x);
  const Sizes x_sizes = b_.SizesOf(x);
  Attributes attrs{.precision = random_.Of({Precision::kDefault, Precision::kDefault,
                                            Precision::kHigh, Precision::kHighest})};
  for (int64_t d : random_.Permutation(x.rank())) {
    if (const int64_t role = random_.Below(5); role < 3)
      (role == 0 ? attrs.lhs_batch : attrs.lhs_contracting).push_back(d);
  }
  const Ints shared = Join({attrs.lhs_batch, attrs.lhs_contracting});
  Sizes sizes = AnySizes(random_.Between(0, 2),
                         std::min<int64_t>(setting_.max_elements / 8, 2 + 1'000'000 / Bulk(x)));
  const Ints places = random_.Permutation(std::ssize(shared) + std::ssize(sizes));
  for (size_t i = shared.size(); i-- > 0;) sizes.insert(sizes.begin(), x_sizes[shared[i]]);
  Sizes y_sizes = sizes;
  for (size_t i = 0; i < sizes.size(); ++i) y_sizes[places[i]] = sizes[i];
  attrs.rhs_batch = Pick(places, Sequence(std::ssize(attrs.lhs_batch)));
  attrs.rhs_contracting =
      Pick(places, Sequence(std::ssize(attrs.lhs_contracting), std::ssize(attrs.lhs_batch)));
  Value y = Tame(Operand(x.type(), y_sizes));
  if (random_.OneIn(2)) {
    std::swap(x, y);
    std::swap(attrs.lhs_batch, attrs.rhs_batch);
    std::swap(attrs.lhs_contracting, attrs.rhs_contracting);
  }
  return {
      b_.Op(kDot, {x, y}, attrs, {Shape(random_.OneIn(2) ? x.type() : LaneType(x.type()), {})})};
}

Values ProgramWriter::Convolution(Value x) {
  if (x.rank() < 2 || x.rank() > 5 || x.type() == DType::kPred || Bulk(x) > 20'000) return {};
  const auto labels = [&] { return random_.Permutation(x.rank()); };
  Attributes attrs{.input_labels = labels(), .kernel_labels = labels(), .output_labels = labels()};
  const Size batch = b_.SizeOf(x, attrs.input_labels[0]);
  Size features = b_.SizeOf(x, attrs.input_labels[1]);
  const int64_t groups = random_.Of({1, 2, 2, 3});
  if (!features.real && features.bound % groups == 0) {
    attrs.feature_groups = groups;
    features.bound /= groups;
  } else if (!batch.real && batch.bound % groups == 0) {
    attrs.batch_groups = groups;
  }
  Sizes kernel(x.rank(), 1);
  kernel[attrs.kernel_labels[0]] =
      attrs.feature_groups * attrs.batch_groups * random_.Between(1, 3);
  kernel[attrs.kernel_labels[1]] = features;
  for (int d = 2; d < x.rank(); ++d) {
    WindowDim& window = attrs.window.emplace_back(AnyWindow(true));
    window.reversed = random_.Of({0, 0, 0, 1});
    kernel[attrs.kernel_labels[d]] = window.size;
  }
  const Values operands{Tame(x), Tame(Operand(x.type(), kernel))};
  return {b_.Op(kConvolution, operands, attrs, {Shape(x.type(), {})})};
}

Values ProgramWriter::DynamicSlice(Value x) {
  Sizes sizes = b_.SizesOf(x);
  Attributes attrs;
  Values starts;
  for (Size& size : sizes) {
    if (!size.real && size.bound > 0 && random_.OneIn(2)) size = random_.Between(1, size.bound);
    attrs.sizes.push_back(size.bound);
    starts.push_back(AnyIndex({}));
  }
  const bool updates = random_.OneIn(2);
  if (updates) starts.insert(starts.begin(), Operand(x.type(), sizes));
  starts.insert(starts.begin(), x);
  return updates ? Apply(kDynamicUpdateSlice, starts, {}) : Apply(kDynamicSlice, starts, attrs);
}

// A scatter's updates have the shape of the gather with the same attributes.
Values ProgramWriter::GatherOrScatter(Value x) {
  Attributes attrs{.sizes = Join({x.dims()})};
  Sizes positions = AnySizes(random_.Between(0, 2),
                             std::min<int64_t>(setting_.max_elements / 8, 2 + 200'000 / Bulk(x)));
  for (int d = 0; d < x.rank(); ++d) {
    if (random_.OneIn(5)) {
      attrs.operand_batch.push_back(d);
      attrs.index_batch.push_back(std::ssize(positions));
      positions.push_back(b_.SizeOf(x, d));
      attrs.sizes[d] = std::min<int64_t>(x.dims()[d], 1);
    } else if (!x.shape().bounded(d) && x.dims()[d] > 0 && !random_.OneIn(3)) {
      attrs.index_map.insert(
          attrs.index_map.begin() + random_.Below(std::ssize(attrs.index_map) + 1), d);
      attrs.sizes[d] = random_.OneIn(2) ? 1 : random_.Between(1, x.dims()[d]);
      if (attrs.sizes[d] == 1 && !random_.OneIn(4)) attrs.collapsed_dims.push_back(d);
    }
  }
  const int64_t windows =
      x.rank() - std::ssize(attrs.collapsed_dims) - std::ssize(attrs.operand_batch);
  attrs.window_dims = Pick(random_.Permutation(windows + std::ssize(positions)), Sequence(windows));
  std::ranges::sort(attrs.window_dims);
  attrs.index_vector_dim = std::ssize(positions);
  if (attrs.index_map.size() != 1 || random_.OneIn(2)) {
    attrs.index_vector_dim = random_.Below(std::ssize(positions) + 1);
    positions.insert(positions.begin() + attrs.index_vector_dim, std::ssize(attrs.index_map));
    for (int64_t& d : attrs.index_batch) d += d >= attrs.index_vector_dim ? 1 : 0;
  }
  const Value indices = AnyIndex(positions);
  const Value gathered = b_.Op(kGather, {x, indices}, attrs);
  if (random_.OneIn(2)) return {gathered};
  const Opcode combiner = AnyCombiner(x.type());
  if (combiner == kAdd) x = Summable(x);
  attrs.sizes.clear();
  const Value updates = Tame(Operand(x.type(), b_.SizesOf(gathered)));
  return Apply(kScatter, {x, indices, updates}, attrs, {b_.Combiner(combiner, x.type())});
}

}  // namespace tpusim
