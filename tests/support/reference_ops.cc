#include "tests/support/reference_ops.h"

#include <compare>

#include "ops/builder/builder.h"

namespace tpusim::reference {
namespace {

using enum Opcode;

Index Select(const Index& index, IntSpan dims) {
  Index some;
  for (int64_t d : dims) some.push_back(index[d]);
  return some;
}

void Place(Index& index, IntSpan dims, IntSpan values) {
  for (size_t i = 0; i < dims.size(); ++i) index[dims[i]] = values[i];
}

Numbers ElementsAt(absl::Span<const Array> arrays, const Index& index) {
  Numbers elements;
  for (const Array& array : arrays)
    elements.push_back(array.dims.empty() ? array.data[0] : array[index]);
  return elements;
}

// Folds `updates` into the elements of `totals` at `index`.
void Accumulate(const Computation& combiner, Arrays& totals, const Index& index,
                const Numbers& updates) {
  Numbers arguments = ElementsAt(totals, index);
  arguments.insert(arguments.end(), updates.begin(), updates.end());
  const Numbers combined = CallOnScalars(combiner, arguments);
  for (size_t i = 0; i < totals.size(); ++i) totals[i][index] = combined[i];
}

Arrays FilledWith(absl::Span<const Array> scalars, const Dims& dims) {
  Arrays filled;
  for (const Array& scalar : scalars)
    filled.push_back({dims, Numbers(Product(dims), scalar.data[0])});
  return filled;
}

Array Elementwise(const Instruction& op, const Arrays& in) {
  const Dims& dims = in[op.opcode == kSelect || op.opcode == kClamp ? 1 : 0].dims;
  for (const Array& operand : in)
    Check(operand.dims.empty() || operand.dims == dims, "elementwise sizes");
  return Array::Generate(dims, [&](const Index& i) {
    const Numbers elements = ElementsAt(in, i);
    return op.opcode == kMap ? CallOnScalars(*op.called[0], elements)[0]
                             : ApplyElementwise(op, elements);
  });
}

// The result's sizes, for an op whose operands after the first hold them.
Dims StatedSizes(const Instruction& op, const Arrays& in) {
  Dims dims = op.shape().dims;
  for (size_t d = 0; d + 1 < in.size(); ++d) dims[d] = ToInt(in[d + 1].data[0]);
  return dims;
}

Array Broadcast(const Instruction& op, const Arrays& in) {
  const Array& x = in[0];
  const Ints& mapping = op.attrs().dimensions;
  Dims dims = StatedSizes(op, in);
  for (int d = 0; d < std::ssize(mapping); ++d) {
    if (op.opcode == kBroadcast && op.operand_shape(0).bounded(d)) dims[mapping[d]] = x.dims[d];
    Check(x.dims[d] == 1 || x.dims[d] == dims[mapping[d]], "broadcast sizes");
  }
  return Array::Generate(dims, [&](const Index& i) {
    Index from = Select(i, mapping);
    for (size_t d = 0; d < from.size(); ++d) from[d] %= x.dims[d];
    return x[from];
  });
}

Array Reshape(const Instruction& op, const Arrays& in) {
  const Dims dims = StatedSizes(op, in);
  Check(Product(dims) == Product(in[0].dims), "reshape sizes");
  return {dims, in[0].data};
}

Array Transpose(const Array& x, const Ints& order) {
  const Ints inverse = InversePermutation(order);
  return Array::Generate(Select(x.dims, order),
                         [&](const Index& i) { return x[Select(i, inverse)]; });
}

Array Reverse(const Array& x, const Ints& axes) {
  return Array::Generate(x.dims, [&](Index i) {
    for (int64_t d : axes) i[d] = x.dims[d] - 1 - i[d];
    return x[i];
  });
}

Array Slice(const Array& x, const std::vector<SliceDim>& slice) {
  Dims dims(slice.size(), 0);
  for (size_t d = 0; d < slice.size(); ++d) {
    for (int64_t at = slice[d].start; at < std::min(slice[d].limit, x.dims[d]);
         at += slice[d].stride)
      ++dims[d];
  }
  return Array::Generate(dims, [&](Index i) {
    for (size_t d = 0; d < slice.size(); ++d) i[d] = slice[d].start + i[d] * slice[d].stride;
    return x[i];
  });
}

int64_t SizeWith(int64_t size, const PadDim& pad) {
  return pad.low + size + std::max<int64_t>(size - 1, 0) * pad.interior + pad.high;
}

// Where an index of the padded array falls in x, if it does.
std::optional<Index> Unpadded(const Array& x, absl::Span<const PadDim> padding, Index index) {
  for (size_t d = 0; d < padding.size(); ++d) {
    index[d] -= padding[d].low;
    if (index[d] % (padding[d].interior + 1) != 0) return std::nullopt;
    index[d] /= padding[d].interior + 1;
  }
  return x.Holds(index) ? std::optional(index) : std::nullopt;
}

Array Pad(const Array& x, Number value, absl::Span<const PadDim> padding) {
  Dims dims;
  for (size_t d = 0; d < padding.size(); ++d) dims.push_back(SizeWith(x.dims[d], padding[d]));
  Check(std::ranges::all_of(dims, [](int64_t size) { return size >= 0; }), "pad sizes");
  return Array::Generate(dims, [&](const Index& i) {
    const std::optional<Index> from = Unpadded(x, padding, i);
    return from ? x[*from] : value;
  });
}

Array SetDimensionSize(const Instruction& op, const Arrays& in) {
  const int64_t d = op.attrs().dimensions[0];
  const int64_t size = ToInt(in[1].data[0]);
  Check(size >= 0 && size <= op.shape().dims[d], "a size beyond its bound");
  std::vector<PadDim> padding(in[0].dims.size());
  padding[d].high = size - in[0].dims[d];
  return Pad(in[0], Cast(0.0, op.shape().type), padding);
}

// A slice as long as a bounded dimension is the whole of it.
Dims SliceSizes(const Instruction& op, const Array& x) {
  Dims sizes = ToDims(op.attrs().sizes);
  for (int d = 0; d < std::ssize(sizes); ++d) {
    const bool dropped =
        Contains(op.attrs().collapsed_dims, d) || Contains(op.attrs().operand_batch, d);
    if (!dropped && op.operand_shape(0).bounded(d) && sizes[d] >= op.operand_shape(0).dims[d])
      sizes[d] = x.dims[d];
  }
  return sizes;
}

// `start` + `within`, with the start moved so that the whole slice lies in x.
Index Clamped(const Array& x, const Dims& slice, IntSpan start, Index within) {
  for (size_t d = 0; d < within.size(); ++d) {
    Check(slice[d] <= x.dims[d], "a slice that does not fit");
    within[d] += std::clamp<int64_t>(start[d], 0, x.dims[d] - slice[d]);
  }
  return within;
}

Ints Starts(const Arrays& in, size_t first) {
  Ints starts;
  for (size_t i = first; i < in.size(); ++i) starts.push_back(ToInt(in[i].data[0]));
  return starts;
}

Array DynamicSlice(const Instruction& op, const Arrays& in) {
  const Dims slice = SliceSizes(op, in[0]);
  const Ints starts = Starts(in, 1);
  Clamped(in[0], slice, starts, slice);  // Also an empty slice must fit.
  return Array::Generate(slice,
                         [&](const Index& i) { return in[0][Clamped(in[0], slice, starts, i)]; });
}

Array DynamicUpdateSlice(const Arrays& in) {
  Array x = in[0];
  const Ints starts = Starts(in, 2);
  Clamped(x, in[1].dims, starts, in[1].dims);
  ForEachIndex(in[1].dims,
               [&](const Index& i) { x[Clamped(x, in[1].dims, starts, i)] = in[1][i]; });
  return x;
}

// Takes an index of a gather's result, or of a scatter's updates, to the operand.
class Indexer {
 public:
  Indexer(const Attributes& attrs, int64_t operand_rank, const Array& indices)
      : windows(Complement(operand_rank, Join({attrs.collapsed_dims, attrs.operand_batch}))),
        index_dims(Complement(std::ssize(indices.dims), {attrs.index_vector_dim})),
        positions(Complement(std::ssize(windows) + std::ssize(index_dims), attrs.window_dims)),
        attrs_(attrs),
        rank_(operand_rank),
        indices_(indices) {}

  Index Start(const Index& i) const {
    Index at(indices_.dims.size(), 0);
    Place(at, index_dims, Select(i, positions));
    Index start(rank_, 0);
    Place(start, attrs_.operand_batch, Select(at, attrs_.index_batch));
    for (int64_t k = 0; k < std::ssize(attrs_.index_map); ++k) {
      if (attrs_.index_vector_dim < std::ssize(at)) at[attrs_.index_vector_dim] = k;
      start[attrs_.index_map[k]] = ToInt(indices_[at]);
    }
    return start;
  }

  Index Within(const Index& i) const {
    Index within(rank_, 0);
    Place(within, windows, Select(i, attrs_.window_dims));
    return within;
  }

  const Ints windows, index_dims, positions;

 private:
  const Attributes& attrs_;
  int64_t rank_;
  const Array& indices_;
};

Array Gather(const Instruction& op, const Array& x, const Array& indices) {
  const Indexer indexer(op.attrs(), std::ssize(x.dims), indices);
  const Dims slice = SliceSizes(op, x);
  for (int64_t d : indexer.windows) Check(slice[d] <= x.dims[d], "a slice that does not fit");
  Dims dims(op.shape().rank());
  Place(dims, indexer.positions, Select(indices.dims, indexer.index_dims));
  Place(dims, op.attrs().window_dims, Select(slice, indexer.windows));
  return Array::Generate(dims, [&](const Index& i) {
    return x[Clamped(x, slice, indexer.Start(i), indexer.Within(i))];
  });
}

// A window that reaches outside the operand is left out whole.
Arrays Scatter(const Instruction& op, const Arrays& in) {
  const auto count = std::ssize(op.shapes);
  Arrays totals(in.begin(), in.begin() + count);
  const absl::Span<const Array> updates = absl::MakeSpan(in).subspan(count + 1);
  const Indexer indexer(op.attrs(), std::ssize(in[0].dims), in[count]);
  Dims window(in[0].dims.size(), 1);
  Place(window, indexer.windows, Select(updates[0].dims, op.attrs().window_dims));
  for (int64_t d : indexer.windows) Check(window[d] <= in[0].dims[d], "a window that does not fit");
  ForEachIndex(updates[0].dims, [&](const Index& i) {
    const Index start = indexer.Start(i);
    Index to = indexer.Within(i);
    for (size_t d = 0; d < to.size(); ++d) {
      if (start[d] < 0 || start[d] > in[0].dims[d] - window[d]) return;
      to[d] += start[d];
    }
    Accumulate(*op.called[0], totals, to, ElementsAt(updates, i));
  });
  return totals;
}

// A reduction that adds narrow floats does so in f32, and rounds once.
Arrays InWideSums(const Instruction& op, absl::Span<const Array> in,
                  Arrays (*reduce)(const Instruction&, absl::Span<const Array>)) {
  const DType type = op.shape().type;
  if (!IsFloat(type) || op.called.back()->root().opcode != kAdd || op.shapes.size() > 1)
    return reduce(op, in);
  Instruction wide = op;
  wide.called.back() = Builder().Combiner(kAdd, LaneType(type));
  Arrays totals = reduce(wide, in);
  for (Number& total : totals[0].data) total = Cast(total, type);
  return totals;
}

Arrays Reduce(const Instruction& op, absl::Span<const Array> in) {
  const size_t count = op.shapes.size();
  const Ints kept = Complement(std::ssize(in[0].dims), op.attrs().dimensions);
  Arrays totals = FilledWith(in.subspan(count), Select(in[0].dims, kept));
  ForEachIndex(in[0].dims, [&](const Index& i) {
    Accumulate(*op.called[0], totals, Select(i, kept), ElementsAt(in.first(count), i));
  });
  return totals;
}

// Windows that slide over some dimensions of an array.
struct Sliding {
  Sliding(const Dims& dims, std::vector<WindowDim> dims_of_window)
      : window(std::move(dims_of_window)) {
    for (size_t d = 0; d < dims.size(); ++d) {
      const WindowDim& w = window[d];
      const int64_t reach = (w.size - 1) * w.dilation + 1;
      padding.push_back({w.low, w.high, w.base_dilation - 1});
      if (w.same != 0) {
        const int64_t rest = dims[d] % w.stride;
        const int64_t total = std::max<int64_t>(reach - (rest == 0 ? w.stride : rest), 0);
        padding[d] = {total / 2, total - total / 2};
      }
      const int64_t room = SizeWith(dims[d], padding[d]) - reach;
      counts.push_back(room < 0 ? 0 : room / w.stride + 1);
      sizes.push_back(w.size);
    }
  }

  // Element `tap` of window `i`, unless that is padding.
  std::optional<Index> Locate(const Array& x, Index i, const Index& tap) const {
    for (size_t d = 0; d < i.size(); ++d)
      i[d] = i[d] * window[d].stride + tap[d] * window[d].dilation;
    return Unpadded(x, padding, i);
  }

  std::vector<WindowDim> window;
  std::vector<PadDim> padding;
  Dims counts, sizes;
};

Arrays ReduceWindow(const Instruction& op, absl::Span<const Array> in) {
  const size_t count = op.shapes.size();
  const Sliding sliding(in[0].dims, op.attrs().window);
  Arrays totals = FilledWith(in.subspan(count), sliding.counts);
  ForEachIndex(sliding.counts, [&](const Index& i) {
    ForEachIndex(sliding.sizes, [&](const Index& tap) {
      const std::optional<Index> from = sliding.Locate(in[0], i, tap);
      if (from) Accumulate(*op.called[0], totals, i, ElementsAt(in.first(count), *from));
    });
  });
  return totals;
}

Arrays SelectAndScatter(const Instruction& op, absl::Span<const Array> in) {
  const Array& x = in[0];
  const Array& source = in[1];
  const Sliding sliding(x.dims, op.attrs().window);
  Check(sliding.counts == source.dims, "select-and-scatter sizes");
  Arrays totals = FilledWith(in.subspan(2), x.dims);
  ForEachIndex(sliding.counts, [&](const Index& i) {
    std::optional<Index> chosen;
    ForEachIndex(sliding.sizes, [&](const Index& tap) {
      const std::optional<Index> next = sliding.Locate(x, i, tap);
      if (next && (!chosen || ToInt(CallOnScalars(*op.called[0], {x[*chosen], x[*next]})[0]) == 0))
        chosen = next;
    });
    if (chosen) Accumulate(*op.called[1], totals, *chosen, {source[i]});
  });
  return totals;
}

// Sorts stably along an axis. `less` compares the elements at two indices.
Arrays SortBy(const Arrays& in, int64_t axis,
              absl::FunctionRef<bool(const Index&, const Index&)> less) {
  Arrays sorted = in;
  Dims rows = in[0].dims;
  rows[axis] = 1;
  ForEachIndex(rows, [&](const Index& first) {
    std::vector<Index> row(in[0].dims[axis], first);
    for (int64_t k = 0; k < std::ssize(row); ++k) row[k][axis] = k;
    std::vector<Index> order = row;
    std::stable_sort(order.begin(), order.end(), less);
    for (size_t a = 0; a < in.size(); ++a) {
      for (size_t k = 0; k < row.size(); ++k) sorted[a][row[k]] = in[a][order[k]];
    }
  });
  return sorted;
}

Arrays Sort(const Instruction& op, const Arrays& in) {
  return SortBy(in, op.attrs().dimensions[0], [&](const Index& a, const Index& b) {
    Numbers pairs;
    for (const Array& array : in) pairs.insert(pairs.end(), {array[a], array[b]});
    return ToInt(CallOnScalars(*op.called[0], pairs)[0]) != 0;
  });
}

Arrays TopK(const Attributes& attrs, const Array& x) {
  Check(attrs.k <= x.dims.back(), "k above the size");
  const Array positions = Array::Generate(x.dims, [](const Index& i) { return i.back(); });
  Arrays sorted =
      SortBy({x, positions}, std::ssize(x.dims) - 1, [&](const Index& i, const Index& j) {
        const Number a = x[attrs.largest ? j : i];
        const Number b = x[attrs.largest ? i : j];
        return std::holds_alternative<double>(a)
                   ? std::is_lt(std::strong_order(ToDouble(a), ToDouble(b)))
                   : ToInt(a) < ToInt(b) || (std::holds_alternative<uint64_t>(a) &&
                                             std::get<uint64_t>(a) < std::get<uint64_t>(b));
      });
  Dims dims = x.dims;
  dims.back() = attrs.k;
  for (Array& array : sorted)
    array = Array::Generate(dims, [&](const Index& i) { return array[i]; });
  return sorted;
}

// Whether a dot multiplies by a single row or column, at the bounds of its sizes.
bool HasVector(const Instruction& op) {
  if (op.opcode != kDot) return false;
  const Attributes& attrs = op.attrs();
  const auto others = [&](int side, const Ints& batch, const Ints& contracted) {
    const Dims& dims = op.operand_shape(side).dims;
    return Product(Select(dims, Complement(std::ssize(dims), Join({batch, contracted}))));
  };
  return others(0, attrs.lhs_batch, attrs.lhs_contracting) == 1 ||
         others(1, attrs.rhs_batch, attrs.rhs_contracting) == 1 ||
         Product(Select(op.operand_shape(0).dims, attrs.lhs_contracting)) == 1;
}

// The running total of a dot or a convolution: floats in double, integers wrapping round.
class ProductSum {
 public:
  ProductSum(const Instruction& op, bool round_products)
      : type_(op.shape().type),
        precision_(round_products && PartType(op.operands[0].type()) == DType::kF32 &&
                           !HasVector(op)
                       ? op.attrs().precision
                       : Precision::kHighest) {}

  void Add(Number a, Number b) {
    if (!IsInexact(type_)) {
      whole_ += std::get<uint64_t>(Cast(a, DType::kU64)) * std::get<uint64_t>(Cast(b, DType::kU64));
    } else if (!IsComplex(type_)) {
      sum_ += Times(ToDouble(a), ToDouble(b));
    } else {
      const std::complex<double> z = ToComplex(a);
      const std::complex<double> w = ToComplex(b);
      sum_ += std::complex(Times(z.real(), w.real()) - Times(z.imag(), w.imag()),
                           Times(z.real(), w.imag()) + Times(z.imag(), w.real()));
    }
  }

  Number total() const { return IsInexact(type_) ? Cast(sum_, type_) : Cast(whole_, type_); }

 private:
  double Times(double a, double b) const {
    if (precision_ == Precision::kHighest) return a * b;
    const auto top = [](double x) { return ToDouble(Cast(x, DType::kBF16)); };
    const double first_pass = top(a) * top(b);
    if (precision_ == Precision::kDefault || !std::isfinite(first_pass)) return first_pass;
    return first_pass + top(a) * top(b - top(b)) + top(a - top(a)) * top(b);
  }

  DType type_;
  Precision precision_;
  std::complex<double> sum_;
  uint64_t whole_ = 0;
};

Array Dot(const Attributes& attrs, const Array& lhs, const Array& rhs, const ProductSum& zero) {
  const Ints left_shared = Join({attrs.lhs_batch, attrs.lhs_contracting});
  const Ints right_shared = Join({attrs.rhs_batch, attrs.rhs_contracting});
  Check(Select(lhs.dims, left_shared) == Select(rhs.dims, right_shared), "dot sizes");
  const Ints left_kept = Join({attrs.lhs_batch, Complement(std::ssize(lhs.dims), left_shared)});
  const Ints right_free = Complement(std::ssize(rhs.dims), right_shared);
  const Ints dims = Join({Select(lhs.dims, left_kept), Select(rhs.dims, right_free)});
  return Array::Generate(dims, [&](const Index& i) {
    Index left(lhs.dims.size());
    Index right(rhs.dims.size());
    Place(left, left_kept, i);
    Place(right, attrs.rhs_batch, i);
    Place(right, right_free, IntSpan(i).last(right_free.size()));
    ProductSum sum = zero;
    ForEachIndex(Select(lhs.dims, attrs.lhs_contracting), [&](const Index& k) {
      Place(left, attrs.lhs_contracting, k);
      Place(right, attrs.rhs_contracting, k);
      sum.Add(lhs[left], rhs[right]);
    });
    return sum.total();
  });
}

Array Convolution(const Attributes& attrs, const Arrays& in, const ProductSum& zero) {
  const Array x = Transpose(in[0], attrs.input_labels);        // Batch, feature, spatial.
  const Array kernel = Transpose(in[1], attrs.kernel_labels);  // Out, in, spatial.
  Check(x.dims[1] == kernel.dims[1] * attrs.feature_groups, "convolution features");
  std::vector<WindowDim> window(2);
  window.insert(window.end(), attrs.window.begin(), attrs.window.end());
  for (size_t d = 2; d < window.size(); ++d) window[d].size = kernel.dims[d];
  const Sliding sliding(x.dims, window);
  Dims dims = sliding.counts;
  dims[0] = x.dims[0] / attrs.batch_groups;
  dims[1] = kernel.dims[0];
  Dims taps = kernel.dims;
  taps[0] = 1;
  const Array result = Array::Generate(dims, [&](const Index& i) {
    Index start = i;
    start[0] += i[1] / (dims[1] / attrs.batch_groups) * dims[0];
    start[1] = i[1] / (dims[1] / attrs.feature_groups) * kernel.dims[1];
    ProductSum sum = zero;
    ForEachIndex(taps, [&](const Index& tap) {
      Index weight = tap;
      weight[0] = i[1];
      for (size_t d = 2; d < tap.size(); ++d) {
        if (window[d].reversed != 0) weight[d] = taps[d] - 1 - tap[d];
      }
      const std::optional<Index> from = sliding.Locate(x, start, tap);
      sum.Add(from ? x[*from] : Number(), kernel[weight]);
    });
    return sum.total();
  });
  return Transpose(result, InversePermutation(attrs.output_labels));
}

}  // namespace

void Check(bool condition, const char* what) {
  if (!condition) throw Mismatch(what);
}

void ForEachIndex(IntSpan dims, absl::FunctionRef<void(const Index&)> visit) {
  Index index(dims.size(), 0);
  for (int64_t left = Product(dims); left > 0; --left) {
    visit(index);
    for (size_t d = dims.size(); d-- > 0 && ++index[d] == dims[d];) index[d] = 0;
  }
}

Array Array::Generate(IntSpan dims, absl::FunctionRef<Number(const Index&)> element) {
  Array array{ToDims(dims)};
  array.data.reserve(Product(dims));
  ForEachIndex(dims, [&](const Index& i) { array.data.push_back(element(i)); });
  return array;
}

bool Array::Holds(const Index& index) const {
  return std::ranges::equal(index, dims,
                            [](int64_t i, int64_t size) { return i >= 0 && i < size; });
}

int64_t Array::Position(const Index& index) const {
  Check(Holds(index), "an index out of range");
  int64_t position = 0;
  for (size_t d = 0; d < dims.size(); ++d) position = position * dims[d] + index[d];
  return position;
}

Array Concatenate(const Arrays& parts, int64_t axis) {
  Dims dims = parts[0].dims;
  const Ints others = Complement(std::ssize(dims), {axis});
  dims[axis] = 0;
  for (const Array& part : parts) {
    Check(Select(part.dims, others) == Select(dims, others), "concatenate sizes");
    dims[axis] += part.dims[axis];
  }
  return Array::Generate(dims, [&](Index i) {
    auto part = parts.begin();
    for (; i[axis] >= part->dims[axis]; ++part) i[axis] -= part->dims[axis];
    return (*part)[i];
  });
}

Arrays EvaluateOp(const Instruction& op, const Arrays& in, bool round_products) {
  const Attributes& attrs = op.attrs();
  // clang-format off
  switch (op.opcode) {
    case kAssert: Check(ToInt(in[1].data[0]) != 0, "a failed assert"); return {in[0]};
    case kBroadcast: case kDynamicBroadcast: return {Broadcast(op, in)};
    case kConcatenate: return {Concatenate(in, attrs.dimensions[0])};
    case kConvolution: return {Convolution(attrs, in, {op, round_products})};
    case kCopy: case kOptBarrier: return in;
    case kDot: return {Dot(attrs, in[0], in[1], {op, round_products})};
    case kDynamicSlice: return {DynamicSlice(op, in)};
    case kDynamicUpdateSlice: return {DynamicUpdateSlice(in)};
    case kFft: return {Fft(op, in[0])};
    case kGather: return {Gather(op, in[0], in[1])};
    case kGetDimensionSize: return {{{}, {in[0].dims[attrs.dimensions[0]]}}};
    case kPad: return {Pad(in[0], in[1].data[0], attrs.padding)};
    case kReduce: return InWideSums(op, in, Reduce);
    case kReduceWindow: return InWideSums(op, in, ReduceWindow);
    case kReshape: case kDynamicReshape: return {Reshape(op, in)};
    case kReverse: return {Reverse(in[0], attrs.dimensions)};
    case kScatter: return Scatter(op, in);
    case kSelectAndScatter: return InWideSums(op, in, SelectAndScatter);
    case kSetDimensionSize: return {SetDimensionSize(op, in)};
    case kSlice: return {Slice(in[0], attrs.slice)};
    case kSort: return Sort(op, in);
    case kTopK: return TopK(attrs, in[0]);
    case kTranspose: return {Transpose(in[0], attrs.dimensions)};
    // clang-format on
    case kIota:
      return {Array::Generate(op.shape().dims, [&](const Index& i) {
        return Cast(i[attrs.dimensions[0]], op.shape().type);
      })};
    default:
      return {Elementwise(op, in)};
  }
}

}  // namespace tpusim::reference
