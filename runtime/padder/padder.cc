#include "runtime/padder/padder.h"

#include <bit>

#include "ops/base/limit.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

// The sizes of one row, with a dimension 0 of 1.
Dims RowDims(const RealRegion& region, int64_t row) {
  Dims dims = region.dims;
  dims[0] = 1;
  for (const RealRegion::RowLengths& ragged : region.per_row) {
    dims[ragged.dim] = row < std::ssize(ragged.lengths) ? ragged.lengths[row] : 0;
  }
  return dims;
}

absl::InlinedVector<PadDim, 6> HighPadding(IntSpan real, IntSpan padded) {
  absl::InlinedVector<PadDim, 6> padding(real.size());
  for (size_t d = 0; d < real.size(); ++d) padding[d].high = padded[d] - real[d];
  return padding;
}

}  // namespace

absl::StatusOr<int64_t> PadPolicy::PaddedSize(int64_t largest) const {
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
  for (int64_t row = 0; row < dims[0]; ++row) total += Product(RowDims(*this, row));
  return total;
}

void CopyRegion(const Tensor& from, const View& view, const RealRegion& region, const Tensor& to) {
  const View layout = View::Dense(to.dims());
  const auto copy = [&](IntSpan dims, int64_t row) {
    if (Product(dims) == 0) return;
    View source = view.Cropped(dims);
    View target = layout.Cropped(dims);
    if (row > 0) {
      source.offset += row * source.strides[0];
      target.offset += row * target.strides[0];
    }
    BoxCopy(to.width(), target, source)(to.data(), from.data());
  };
  if (region.per_row.empty()) return copy(region.dims, 0);
  for (int64_t row = 0; row < region.dims[0]; ++row) copy(RowDims(region, row), row);
}

Tensor PadRegion(const Tensor& data, const View& view, const RealRegion& region, IntSpan dims,
                 const Tensor& pad_value, Worker& worker) {
  if (!region.per_row.empty() || Product(region.dims) == 0) {
    Tensor padded = Filled(dims, pad_value, worker);
    CopyRegion(data, view, region, padded);
    return padded;
  }
  return PadView(data, view.Cropped(region.dims), HighPadding(region.dims, dims), pad_value,
                 worker);
}

Tensor PadAndStack(absl::Span<const Tensor> parts, IntSpan dims, const Tensor& pad_value,
                   Worker& worker) {
  const Shape one(pad_value.type(), dims);
  Tensor stack = worker.Allocate({one.type, Join({{std::ssize(parts)}, dims})});
  if (one.elements() == 0) return stack;
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    BoxList boxes(one);
    boxes.AddPadded(View::Dense(parts[i].dims()), HighPadding(parts[i].dims(), dims));
    boxes.Write(stack.element(i * one.elements()), {parts[i].data(), pad_value.data()}, worker);
  }
  return stack;
}

}  // namespace tpusim
