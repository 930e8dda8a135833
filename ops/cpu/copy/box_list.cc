#include "ops/cpu/copy/box_list.h"

#include "ops/cpu/copy/interleave.h"

namespace tpusim {
namespace {

constexpr int64_t kPieceBytes = 32 << 10;
constexpr int64_t kPieceBytesPerBox = 8 << 10;  // Makes the cost of visiting a box small.
constexpr int64_t kTransposeRows = 64;
constexpr int64_t kShortRowBytes = 32;

// Long, equal runs keep each thread on the memory that it wrote the last time.
void ForEachPiece(int64_t pieces, Worker& worker, absl::FunctionRef<void(int64_t)> write) {
  constexpr int64_t kMinPiecesPerTask = 4;
  const int64_t per_task = std::max(kMinPiecesPerTask, CeilDiv(pieces, worker.available_threads()));
  worker.ParallelRanges(pieces, per_task, [&](int64_t first, int64_t count, Worker&) {
    for (int64_t i = first; i < first + count; ++i) write(i);
  });
}

}  // namespace

BoxList::BoxList(const Shape& result)
    : width_(ByteWidth(result.type)),
      layout_(View::Dense(result.rank() == 0 ? Dims{1} : result.dims)) {}

void BoxList::Add(int source, View from, IntSpan corner, IntSpan steps) {
  if (from.elements() == 0) return;
  Box box{source, std::move(from), ToDims(corner), ToDims(steps)};
  if (box.from.rank() == 0) box.from.Append(1, 1);
  box.corner.resize(layout_.rank(), 0);
  box.steps.resize(layout_.rank(), 1);
  for (int d = 0; d + 1 < layout_.rank(); ++d) {
    // A transpose needs many rows at a time to use the source's cache lines whole.
    if (box.from.strides[d] == 1 && std::abs(box.from.column_stride()) > 1) {
      min_piece_ =
          std::max(min_piece_, std::min(box.from.dims[d], kTransposeRows) * layout_.strides[d]);
    }
  }
  boxes_.push_back(std::move(box));
}

void BoxList::AddPadded(View from, absl::Span<const PadDim> padding, int64_t fill_offset) {
  const int rank = from.rank();
  Dims corner(rank);
  Dims steps(rank);
  for (int d = 0; d < rank; ++d) {
    // Negative padding cuts elements off.
    steps[d] = padding[d].interior + 1;
    const int64_t first = std::max<int64_t>(CeilDiv(-padding[d].low, steps[d]), 0);
    const int64_t limit =
        std::min(from.dims[d], CeilDiv(layout_.dims[d] - padding[d].low, steps[d]));
    from.Narrow(d, first, std::max<int64_t>(limit - first, 0));
    corner[d] = padding[d].low + first * steps[d];
  }
  const View fill{layout_.dims, Dims(layout_.rank(), 0), fill_offset};
  // Where short rows cannot be interleaved, filling all is cheaper than filling the ends of each.
  const bool ends_are_thin = rank > 1 && layout_.dims.back() * width_ <= kShortRowBytes &&
                             padding.back() != PadDim{} &&
                             std::ranges::count(padding, PadDim{}) < rank - 1;
  if (from.elements() == 0 || Product(steps) > 1 || ends_are_thin) {
    Add(1, fill, {});
  } else {
    ForEachBoxAround(layout_.dims, corner, from.dims,
                     [&](IntSpan at, IntSpan dims) { Add(1, fill.Cropped(dims), at); });
  }
  Add(0, std::move(from), corner, steps);
}

// The piece has one index, together `outer`, in the dimensions before `dim`, and [first, limit) in
// it.
void BoxList::WritePiece(int dim, int64_t outer, int64_t first, int64_t limit, std::byte* result,
                         absl::Span<std::byte* const> sources) const {
  Dims low(dim + 1, first);
  for (int d = dim - 1; d >= 0; --d) {
    low[d] = outer % layout_.dims[d];
    outer /= layout_.dims[d];
  }
  for (const Box& box : boxes_) {
    View from = box.from;
    View to = layout_;
    bool touches = true;
    for (int d = 0; d < layout_.rank() && touches; ++d) {
      int64_t begin = 0;
      int64_t end = from.dims[d];
      if (d <= dim) {
        begin = std::max(begin, CeilDiv(low[d] - box.corner[d], box.steps[d]));
        end = std::min(end, CeilDiv((d == dim ? limit : low[d] + 1) - box.corner[d], box.steps[d]));
      }
      touches = begin < end;
      from.Narrow(d, begin, end - begin);
      to.Narrow(d, box.corner[d] + begin * box.steps[d], end - begin, box.steps[d]);
    }
    if (touches) BoxCopy(width_, to, from)(result, sources[box.source]);
  }
}

// For boxes that all lie side by side along a short last dimension. False if they do not.
bool BoxList::Interleave(std::byte* result, absl::Span<std::byte* const> sources,
                         Worker& worker) const {
  constexpr int64_t kMinRows = 512;
  const int64_t length = layout_.dims.back();
  const int64_t rows = layout_.elements() / length;
  if (boxes_.size() < 2 || rows < kMinRows || length * width_ > kShortRowBytes) return false;
  std::vector<Interleaver::Part> parts;
  int64_t covered = 0;
  for (const Box& box : boxes_) {
    const View down = box.from.Select(Sequence(layout_.rank() - 1)).Merged(1);
    if (down.rank() > 1 || down.elements() != rows || Product(box.steps) > 1) return false;
    parts.push_back({box.corner.back(), box.from.dims.back(), down.strides[0],
                     box.from.dims.back() > 1 ? box.from.column_stride() : 0});
    covered += parts.back().count;
  }
  if (covered != length) return false;
  const std::optional<Interleaver> interleaver = Interleaver::Make(width_, length, parts);
  if (!interleaver) return false;
  const int64_t piece = kPieceBytes / 2 / (length * width_);
  ForEachPiece(CeilDiv(rows, piece), worker, [&](int64_t i) {
    absl::InlinedVector<const std::byte*, 4> from;
    for (size_t k = 0; k < parts.size(); ++k) {
      from.push_back(sources[boxes_[k].source] +
                     (boxes_[k].from.offset + i * piece * parts[k].from_row) * width_);
    }
    interleaver->Write(result + i * piece * length * width_, from,
                       std::min(piece, rows - i * piece));
  });
  return true;
}

void BoxList::PrepareCopies() {
  constexpr int64_t kSmallElements = 1024;
  if (layout_.elements() > kSmallElements) return;
  for (const Box& box : boxes_) {
    View to = layout_;
    for (int d = 0; d < to.rank(); ++d) to.Narrow(d, box.corner[d], box.from.dims[d], box.steps[d]);
    prepared_.emplace_back(width_, to, box.from);
  }
}

void BoxList::Write(std::byte* result, absl::Span<std::byte* const> sources, Worker& worker) const {
  for (size_t i = 0; i < prepared_.size(); ++i) prepared_[i](result, sources[boxes_[i].source]);
  if (prepared_.size() == boxes_.size() || Interleave(result, sources, worker)) return;
  const int64_t piece =
      std::max(min_piece_, (kPieceBytes + kPieceBytesPerBox * std::ssize(boxes_)) / width_);
  int dim = 0;
  while (layout_.strides[dim] > piece) ++dim;
  const int64_t size = layout_.dims[dim];
  const int64_t length = CeilDiv(size, CeilDiv(size, piece / layout_.strides[dim]));
  const int64_t across = CeilDiv(size, length);
  const int64_t pieces = Product(IntSpan(layout_.dims).first(dim)) * across;
  ForEachPiece(pieces, worker, [&](int64_t i) {
    const int64_t start = i % across * length;
    WritePiece(dim, i / across, start, std::min(size, start + length), result, sources);
  });
}

void ForEachBoxAround(IntSpan outer, IntSpan corner, IntSpan inner,
                      absl::FunctionRef<void(IntSpan corner, IntSpan dims)> visit) {
  Dims at(outer.size(), 0);
  Dims dims = ToDims(outer);
  for (size_t d = 0; d < corner.size(); ++d) {
    const int64_t low = std::clamp<int64_t>(corner[d], 0, outer[d]);
    const int64_t high = std::clamp(corner[d] + inner[d], low, outer[d]);
    dims[d] = low;
    visit(at, dims);
    at[d] = high;
    dims[d] = outer[d] - high;
    visit(at, dims);
    at[d] = low;
    dims[d] = high - low;
  }
}

Tensor Materialize(const Tensor& tensor, const View& view, Worker& worker) {
  Tensor result = worker.Allocate({tensor.type(), view.dims});
  const View merged = view.Merged(1);
  BoxList boxes({tensor.type(), merged.dims});
  boxes.Add(0, merged, {});
  boxes.Write(result.data(), {tensor.data()}, worker);
  return result;
}

Tensor Densify(const Tensor& tensor, const View& view, Worker& worker) {
  if (!view.IsContiguous()) return Materialize(tensor, view, worker);
  return tensor.Alias({tensor.type(), view.dims}, view.offset);
}

Tensor PadView(const Tensor& tensor, const View& view, absl::Span<const PadDim> padding,
               const Tensor& value, Worker& worker) {
  if (std::ranges::count(padding, PadDim{}) == view.rank()) return Densify(tensor, view, worker);
  Shape shape(tensor.type(), view.dims);
  for (int d = 0; d < view.rank(); ++d) {
    shape.dims[d] = std::max<int64_t>(PaddedSize(view.dims[d], padding[d]), 0);
  }
  Tensor result = worker.Allocate(shape);
  BoxList boxes(shape);
  boxes.AddPadded(view, padding);
  boxes.Write(result.data(), {tensor.data(), value.data()}, worker);
  return result;
}

Tensor Filled(IntSpan dims, const Tensor& value, Worker& worker) {
  return Materialize(value, View{}.Broadcast(dims, {}), worker);
}

Tensor Concatenate(absl::Span<const Tensor> parts, int64_t axis, Worker& worker) {
  Shape shape = parts[0].shape();
  shape.dims[axis] = 0;
  for (const Tensor& part : parts) shape.dims[axis] += part.dims()[axis];
  Tensor result = worker.Allocate(shape);
  View to = View::Dense(shape.dims);
  for (const Tensor& part : parts) {
    to.dims[axis] = part.dims()[axis];
    BoxCopy(part.width(), to, View::Dense(part.dims()))(result.data(), part.data());
    to.offset += to.dims[axis] * to.strides[axis];
  }
  return result;
}

}  // namespace tpusim
