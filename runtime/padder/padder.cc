#include "runtime/padder/padder.h"

#include <bit>

#include "ops/base/limit.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

// The region's sizes, were all its rows as long as this one.
Dims RowDims(const RealRegion& region, int64_t row) {
  Dims dims = region.dims;
  for (const RealRegion::RowLengths& ragged : region.per_row) {
    dims[ragged.dim] = row < std::ssize(ragged.lengths) ? ragged.lengths[row] : 0;
  }
  return dims;
}

bool IsLeft(uint32_t left, size_t d) { return (left >> d & 1) != 0; }

absl::InlinedVector<PadDim, 6> PaddingOf(IntSpan real, IntSpan padded, uint32_t left = 0) {
  absl::InlinedVector<PadDim, 6> padding(real.size());
  for (size_t d = 0; d < real.size(); ++d) {
    (IsLeft(left, d) ? padding[d].low : padding[d].high) = padded[d] - real[d];
  }
  return padding;
}

// The corner of a buffer in which data of `dims` lies.
View Corner(View buffer, IntSpan dims, uint32_t left) {
  for (int d = 0; d < buffer.rank(); ++d) {
    buffer.Narrow(d, IsLeft(left, d) ? buffer.dims[d] - dims[d] : 0, dims[d]);
  }
  return buffer;
}

// Copies the region row by row. `from_left` and `to_left` say where it lies on either side.
void CopyRows(const Tensor& from, const View& view, uint32_t from_left, const RealRegion& region,
              const Tensor& to, uint32_t to_left) {
  const View layout = View::Dense(to.dims());
  for (int64_t row = 0; row < region.dims[0]; ++row) {
    const Dims dims = RowDims(region, row);
    if (Product(dims) == 0) continue;
    const auto row_of = [&](const View& buffer, uint32_t left) {
      return Corner(buffer, dims, left).Narrow(0, row, 1);
    };
    BoxCopy(to.width(), row_of(layout, to_left), row_of(view, from_left))(to.data(), from.data());
  }
}

}  // namespace

absl::StatusOr<int64_t> PadPolicy::PaddedSize(int64_t largest) const {
  if (kind == Kind::kNone) return largest;
  int64_t padded = RoundUp(largest, multiple);
  if (kind == Kind::kPowerOfTwo) {
    padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(largest)));
  } else if (kind == Kind::kBuckets) {
    const auto bucket = std::ranges::lower_bound(buckets, largest);
    REQUIRE(bucket != buckets.end(), "the real size ", largest, " is above the ",
            buckets.size() == 1 ? "bound" : "largest bucket", " of ", buckets.back());
    padded = *bucket;
  }
  REQUIRE_LIMIT(padded <= kMaxDimension, "the padded size ", padded, " is above the limit of ",
                kMaxDimension);
  return std::max(padded, kMinPaddedSize);
}

std::vector<PaddingMapEntry> PaddingMapOf(absl::Span<const Shape> arguments) {
  std::vector<PaddingMapEntry> map;
  const int64_t count = std::ssize(arguments);
  for (int64_t i = 0; i < count; ++i) {
    for (int d = 0; d < arguments[i].rank(); ++d) {
      if (arguments[i].bounded(d)) map.push_back({i, d, count + std::ssize(map)});
    }
  }
  return map;
}

int64_t RealRegion::elements() const {
  if (per_row.empty()) return Product(dims);
  int64_t total = 0;
  for (int64_t row = 0; row < dims[0]; ++row) {
    total += Product(IntSpan(RowDims(*this, row)).subspan(1));
  }
  return total;
}

Tensor PadRegion(const Tensor& data, const View& view, const RealRegion& region, IntSpan dims,
                 const Tensor& pad_value, Worker& worker) {
  if (Product(region.dims) == 0) return Filled(dims, pad_value, worker);
  if (region.per_row.empty()) {
    return PadView(data, view.Cropped(region.dims), PaddingOf(region.dims, dims, region.left),
                   pad_value, worker);
  }
  Tensor padded = Filled(dims, pad_value, worker);
  CopyRows(data, view, 0, region, padded, region.left);
  return padded;
}

Tensor CutRegion(const Tensor& padded, const View& view, const RealRegion& region, Worker& worker) {
  if (region.per_row.empty() && Product(region.dims) > 0) {
    return Densify(padded, Corner(view, region.dims, region.left), worker);
  }
  Tensor cut = Filled(region.dims, Tensor::Scalar(padded.type(), int64_t{0}), worker);
  if (!region.per_row.empty()) CopyRows(padded, view, region.left, region, cut, 0);
  return cut;
}

Tensor PadAndStack(absl::Span<const Tensor> parts, IntSpan dims, const Tensor& pad_value,
                   Worker& worker) {
  const Shape one(pad_value.type(), dims);
  Tensor stack = worker.Allocate({one.type, Join({{std::ssize(parts)}, dims})});
  if (one.elements() == 0) return stack;
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    BoxList boxes(one);
    boxes.AddPadded(View::Dense(parts[i].dims()), PaddingOf(parts[i].dims(), dims));
    boxes.Write(stack.element(i * one.elements()), {parts[i].data(), pad_value.data()}, worker);
  }
  return stack;
}

}  // namespace tpusim
