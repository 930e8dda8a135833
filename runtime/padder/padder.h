// The host's part before each step, after TensorFlow's `_pad_all_input`. Replicas that hold
// [1,2,3], [4] and [] all get an f32[3], and after it an s32[] with their real size: 3, 1 and 0.
#pragma once

#include <vector>

#include "ops/cpu/kernel/kernel.h"
#include "ops/tensor/view.h"

namespace tpusim {

// XLA cannot tell a dynamic dimension of bound 1 from a broadcast.
inline constexpr int64_t kMinPaddedSize = 2;

// How the largest real size of a dimension becomes its padded size.
struct PadPolicy {
  enum class Kind : uint8_t { kMultiple, kPowerOfTwo, kBuckets, kNone };
  Kind kind = Kind::kMultiple;
  int64_t multiple = 1;  // 1 pads to the largest size itself.
  Ints buckets;          // Ascending. A fixed bound is a single bucket.

  absl::StatusOr<int64_t> PaddedSize(int64_t largest) const;
};

// Argument `padding_arg_index` holds the real size of dimension `shape_index` of `arg_index`.
struct PaddingMapEntry {
  int64_t arg_index = 0;
  int64_t shape_index = 0;
  int64_t padding_arg_index = 0;
  bool operator==(const PaddingMapEntry&) const = default;
};

// An entry for each bounded dimension of the arguments.
std::vector<PaddingMapEntry> PaddingMapOf(absl::Span<const Shape> arguments);

// The part of a buffer that is data: a low corner, in which rows may end earlier still.
struct RealRegion {
  struct RowLengths {
    int dim = 0;
    IntSpan lengths;  // Of `dim`, for each index of dimension 0. Further rows are empty.
  };
  Dims dims;
  absl::InlinedVector<RowLengths, 1> per_row;

  // A bit for each axis that is padded on the left: in a padded buffer, its data lies at the end.
  uint32_t left = 0;

  int64_t elements() const;
};

// A tensor of `dims` with that region of a view of `data`, and the scalar `pad_value` elsewhere.
// What is dense and needs no padding is not copied.
Tensor PadRegion(const Tensor& data, const View& view, const RealRegion& region, IntSpan dims,
                 const Tensor& pad_value, Worker& worker);

// The reverse: that region of a view of `padded`, with zeros after the shorter rows.
Tensor CutRegion(const Tensor& padded, const View& view, const RealRegion& region, Worker& worker);

// Tensors of one type and rank, each padded to `dims`, along a new dimension 0.
Tensor PadAndStack(absl::Span<const Tensor> parts, IntSpan dims, const Tensor& pad_value,
                   Worker& worker);

}  // namespace tpusim
