#include "ops/cpu/copy/tile_copy.h"

#include <cstring>

#include "ops/cpu/kernel/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/copy/tile_copy.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim {
namespace HWY_NAMESPACE {
namespace {

constexpr int64_t kWidestMove = 32;

// Calls `move.template operator()<kBytes>(row, at)` to cover `bytes` of each row. The last move
// overlaps the one before it, so a short row is two moves and no loop.
template <int kBytes = kWidestMove, class Move>
HWY_INLINE void CoverRows(int64_t rows, int64_t bytes, const Move& move) {
  if constexpr (kBytes > 1) {
    if (bytes < kBytes) return CoverRows<kBytes / 2>(rows, bytes, move);
  }
  if (bytes == kBytes) {
    for (int64_t row = 0; row < rows; ++row) move.template operator()<kBytes>(row, 0);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    move.template operator()<kBytes>(row, 0);
    if constexpr (kBytes == kWidestMove) {
      for (int64_t at = kBytes; at < bytes - kBytes; at += kBytes) {
        move.template operator()<kBytes>(row, at);
      }
    }
    move.template operator()<kBytes>(row, bytes - kBytes);
  }
}

template <int kBytes>
struct Chunk {
  typedef uint8_t Type __attribute__((vector_size(kBytes), aligned(1), may_alias));  // NOLINT
};

struct RowMove {
  std::byte* to;
  const std::byte* from;
  int64_t to_row, from_row;

  template <int kBytes>
  HWY_INLINE void operator()(int64_t row, int64_t at) const {
    using Bytes = typename Chunk<kBytes>::Type;
    *reinterpret_cast<Bytes*>(to + row * to_row + at) =
        *reinterpret_cast<const Bytes*>(from + row * from_row + at);
  }
};

void CopyRows(RowMove move, int64_t rows, int64_t bytes) {
  constexpr int64_t kWorthMemcpy = 1024;
  if (bytes < kWorthMemcpy) return CoverRows(rows, bytes, move);
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(move.to + row * move.to_row, move.from + row * move.from_row, bytes);
  }
}

template <class T>
struct RowFill {
  typedef T Pattern __attribute__((vector_size(kWidestMove)));  // NOLINT
  T* to;
  int64_t to_row;
  Pattern pattern;

  template <int kBytes>
  HWY_INLINE void operator()(int64_t row, int64_t at) const {
    std::byte* place = reinterpret_cast<std::byte*>(to + row * to_row) + at;
    if constexpr (kBytes == kWidestMove) {
      using Bytes = typename Chunk<kBytes>::Type;
      *reinterpret_cast<Bytes*>(place) = reinterpret_cast<Bytes>(pattern);
    } else {
      std::memcpy(place, &pattern, kBytes);
    }
  }
};

template <class T>
void FillRows(Tile tile, T* to, const T* from) {
  const int64_t rows_per_value = tile.from_row == 0 ? tile.rows : 1;
  for (int64_t row = 0; row < tile.rows; row += rows_per_value) {
    const RowFill<T> fill{to + row * tile.to_row, tile.to_row,
                          typename RowFill<T>::Pattern{} + from[row * tile.from_row]};
    CoverRows(rows_per_value, tile.columns * int64_t{sizeof(T)}, fill);
  }
}

// Strides that the compiler can see give vector code.
template <class T>
void CopyElements(Tile tile, T* to, const T* from) {
  for (int64_t row = 0; row < tile.rows; ++row, to += tile.to_row, from += tile.from_row) {
    if (tile.to_column == 1 && tile.from_column == -1) {
      for (int64_t c = 0; c < tile.columns; ++c) to[c] = from[-c];
    } else if (tile.to_column == 1 && tile.from_column == 2) {
      for (int64_t c = 0; c < tile.columns; ++c) to[c] = from[2 * c];
    } else {
#pragma GCC unroll 4
      for (int64_t c = 0; c < tile.columns; ++c)
        to[c * tile.to_column] = from[c * tile.from_column];
    }
  }
}

template <class T>
HWY_INLINE void Transpose4x4(T* to, int64_t to_row, const T* from, int64_t from_column) {
  typedef T Four __attribute__((vector_size(4 * sizeof(T)), aligned(1), may_alias));  // NOLINT
  const Four a = *reinterpret_cast<const Four*>(from);
  const Four b = *reinterpret_cast<const Four*>(from + from_column);
  const Four c = *reinterpret_cast<const Four*>(from + 2 * from_column);
  const Four d = *reinterpret_cast<const Four*>(from + 3 * from_column);
  const Four ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Four ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Four cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Four cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  *reinterpret_cast<Four*>(to) = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
  *reinterpret_cast<Four*>(to + to_row) = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
  *reinterpret_cast<Four*>(to + 2 * to_row) = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
  *reinterpret_cast<Four*>(to + 3 * to_row) = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

// Works in blocks whose cache lines are used up before they can be evicted. The last square of a
// row or column overlaps the one before it.
template <class T>
void Transpose(Tile tile, T* to, const T* from) {
  constexpr int64_t kBlockRows = 64;
  constexpr int64_t kBlockColumns = 16;
  for (int64_t r0 = 0; r0 < tile.rows; r0 += kBlockRows) {
    for (int64_t c0 = 0; c0 < tile.columns; c0 += kBlockColumns) {
      for (int64_t r = r0; r < std::min(tile.rows, r0 + kBlockRows); r += 4) {
        for (int64_t c = c0; c < std::min(tile.columns, c0 + kBlockColumns); c += 4) {
          const int64_t row = std::min(r, tile.rows - 4);
          const int64_t column = std::min(c, tile.columns - 4);
          Transpose4x4(to + row * tile.to_row + column, tile.to_row,
                       from + row + column * tile.from_column, tile.from_column);
        }
      }
    }
  }
}

template <class T>
void CopyTyped(const Tile& tile, std::byte* to_bytes, const std::byte* from_bytes) {
  auto* to = reinterpret_cast<T*>(to_bytes);
  const auto* from = reinterpret_cast<const T*>(from_bytes);
  if (tile.to_column == 1 && tile.from_column == 0) return FillRows(tile, to, from);
  if (tile.to_column == 1 && tile.from_row == 1 && tile.rows >= 4 && tile.columns >= 4) {
    return Transpose(tile, to, from);
  }
  if (tile.columns >= 8 || tile.rows <= tile.columns) return CopyElements(tile, to, from);
  CopyElements(
      {tile.columns, tile.rows, tile.to_column, tile.to_row, tile.from_column, tile.from_row}, to,
      from);
}

}  // namespace

void CopyTileOnTarget(int width, const Tile& tile, std::byte* to, const std::byte* from) {
  if (tile.to_column == 1 && tile.from_column == 1) {
    return CopyRows({to, from, tile.to_row * width, tile.from_row * width}, tile.rows,
                    tile.columns * width);
  }
  if (width == sizeof(std::complex<double>)) {
    const Tile parts{tile.rows,          tile.columns,      2 * tile.to_row,
                     2 * tile.to_column, 2 * tile.from_row, 2 * tile.from_column};
    for (int at : {0, width / 2}) CopyTyped<uint64_t>(parts, to + at, from + at);
    return;
  }
  VisitWidth(width, []<class T>(T) { return &CopyTyped<T>; })(tile, to, from);
}

}  // namespace HWY_NAMESPACE
}  // namespace tpusim
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(CopyTileOnTarget);

void CopyTile(int width, const Tile& tile, std::byte* to, const std::byte* from) {
  if (tile.rows > 0 && tile.columns > 0)
    HWY_DYNAMIC_DISPATCH(CopyTileOnTarget)(width, tile, to, from);
}

void ReadView(int width, const View& view, int64_t first, int64_t count, std::byte* to,
              const std::byte* from) {
  view.ForEachTile(first, count, [&](int64_t offset, int64_t done, int64_t rows, int64_t columns) {
    CopyTile(width, {rows, columns, columns, 1, view.row_stride(), view.column_stride()},
             to + done * width, from + offset * width);
  });
}

BoxCopy::BoxCopy(int width, const View& to, const View& from)
    : width_(width), to_offset_(to.offset), from_offset_(from.offset) {
  for (int d = 0; d < to.rank(); ++d) {
    const Axis axis{to.dims[d], to.strides[d], from.strides[d]};
    if (axis.size == 1) continue;
    if (!outer_.empty() && outer_.back().to == axis.to * axis.size &&
        outer_.back().from == axis.from * axis.size) {
      outer_.back() = {outer_.back().size * axis.size, axis.to, axis.from};
    } else {
      outer_.push_back(axis);
    }
  }
  while (outer_.size() < 2) outer_.insert(outer_.begin(), Axis{1, 1, 1});
  const Axis columns = outer_.back();
  outer_.pop_back();
  // A transpose pairs the destination's fastest dimension with the source's.
  auto* rows = std::ranges::find(outer_, 1, &Axis::from);
  if (rows == outer_.end() || std::abs(columns.from) <= 1) rows = &outer_.back();
  tile_ = {rows->size, columns.size, rows->to, columns.to, rows->from, columns.from};
  outer_.erase(rows);
}

void BoxCopy::operator()(std::byte* to, const std::byte* from) const {
  if (tile_.rows == 0 || tile_.columns == 0) return;
  CopyFromAxis(0, to + to_offset_ * width_, from + from_offset_ * width_);
}

void BoxCopy::CopyFromAxis(size_t axis, std::byte* to, const std::byte* from) const {
  if (axis == outer_.size()) return CopyTile(width_, tile_, to, from);
  const Axis step = outer_[axis];
  for (int64_t i = 0; i < step.size; ++i) {
    CopyFromAxis(axis + 1, to + i * step.to * width_, from + i * step.from * width_);
  }
}

}  // namespace tpusim
#endif
