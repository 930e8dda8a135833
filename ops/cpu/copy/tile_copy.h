// The bottom of the copy engine. It knows element widths, not types.
#pragma once

#include <cstddef>

#include "ops/tensor/view.h"

namespace tpusim {

// A rectangle of elements, with the strides of where it goes and where it comes from.
struct Tile {
  int64_t rows, columns;
  int64_t to_row, to_column;
  int64_t from_row, from_column;
};

void CopyTile(int width, const Tile& tile, std::byte* to, const std::byte* from);

inline void Fill(int width, int64_t count, std::byte* to, const std::byte* element) {
  CopyTile(width, {1, count, 0, 1, 0, 0}, to, element);
}

// Copies positions [first, first + count) of a view of rank >= 2 to consecutive elements.
void ReadView(int width, const View& view, int64_t first, int64_t count, std::byte* to,
              const std::byte* from);

// A copy between two views of the same sizes. Dimensions that lie together in both are merged, so
// [8,28,28,3] into the middle of [8,30,30,3] is 224 copies of 84 elements.
class BoxCopy {
 public:
  BoxCopy(int width, const View& to, const View& from);
  void operator()(std::byte* to, const std::byte* from) const;

 private:
  struct Axis {
    int64_t size, to, from;
  };
  void CopyFromAxis(size_t axis, std::byte* to, const std::byte* from) const;

  int width_;
  int64_t to_offset_, from_offset_;
  absl::InlinedVector<Axis, 6> outer_;
  Tile tile_{};
};

}  // namespace tpusim
