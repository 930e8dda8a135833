#include "sim/estimate/tiling.h"

#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "ops/tensor/packed_bits.h"

namespace tpusim {
namespace {

constexpr int64_t kLanes = 128;
constexpr int64_t kSublanes = 8;
constexpr double kPaddingWorthAHint = 1.1;

int64_t DoubledToHold(int64_t start, int64_t size, int64_t most) {
  while (start < std::min(size, most)) start *= 2;
  return start;
}

// What the first tile makes of the sizes, from minor to major.
Ints TiledSizes(const Shape& shape, const Layout& layout) {
  const Ints& tile = layout.tiles[0];
  Ints sizes = Pick(shape.dims, layout.minor_to_major);
  sizes.resize(std::max(sizes.size(), tile.size()), 1);
  for (size_t i = 0; i < tile.size(); ++i) {
    sizes[i] = RoundUp(sizes[i], std::clamp<int64_t>(tile[tile.size() - 1 - i], 1, kMaxDimension));
  }
  return sizes;
}

Ints MinorToMajor(Ints major_to_minor) {
  std::ranges::reverse(major_to_minor);
  return major_to_minor;
}

int64_t ElementBits(const Shape& shape, const Layout& layout) {
  return layout.element_bits > 0 ? layout.element_bits : BitWidth(shape.type);
}

bool IsMuchLarger(int64_t bytes, int64_t other) {
  return static_cast<double>(bytes) > kPaddingWorthAHint * static_cast<double>(other);
}

}  // namespace

Layout WithDefaultTile(const Shape& shape, Layout layout, const Chip& chip) {
  if (!layout.tiles.empty()) return layout;
  const int64_t bits = ElementBits(shape, layout);
  const int64_t packing = std::max<int64_t>(32 / bits, 1);
  const int64_t rows = chip.min_tile_rows * packing;
  if (shape.rank() < 2) {
    layout.tiles = {{DoubledToHold(rows * kLanes, shape.elements(), kSublanes * kLanes)}};
  } else {
    layout.tiles = {{DoubledToHold(rows, shape.dims[layout.minor_to_major[1]], kSublanes), kLanes}};
  }
  if (packing > 1) layout.tiles.push_back({packing, 1});
  return layout;
}

Layout RowMajorLayout(const Shape& shape, const Chip& chip) {
  return WithDefaultTile(shape, {MinorToMajor(Sequence(shape.rank()))}, chip);
}

Layout SmallestLayout(const Shape& shape, const Chip& chip) {
  Layout smallest = RowMajorLayout(shape, chip);
  int64_t least = TiledBytes(shape, smallest);
  for (int64_t minor = shape.rank() - 1; minor >= 0; --minor) {
    for (int64_t second = shape.rank() - 1; second >= 0 && least > PackedBytes(shape); --second) {
      if (second == minor) continue;
      const Ints order = Join({Complement(shape.rank(), {second, minor}), {second, minor}});
      Layout layout = WithDefaultTile(shape, {MinorToMajor(order)}, chip);
      if (const int64_t bytes = TiledBytes(shape, layout); bytes < least) {
        least = bytes;
        smallest = std::move(layout);
      }
    }
  }
  return smallest;
}

const Layout* StatedLayout(Value value) {
  if (!value->origin || value.index >= std::ssize(value->origin->tiled_layouts)) return nullptr;
  const Layout& stated = value->origin->tiled_layouts[value.index];
  // Helper instructions share the origin of the one they serve, but not always its rank.
  const bool applies = !stated.tiles.empty() && std::ssize(stated.minor_to_major) == value.rank();
  return applies ? &stated : nullptr;
}

Layout LayoutOf(Value value, const Chip& chip) {
  const Layout* stated = StatedLayout(value);
  return stated != nullptr ? *stated : SmallestLayout(value.shape(), chip);
}

int64_t TiledBytes(const Shape& shape, const Layout& layout) {
  const int64_t elements = Product(TiledSizes(shape, layout));
  const int64_t bits = ElementBits(shape, layout);
  return bits % 8 == 0 ? Product({elements, bits / 8}) : Product({CeilDiv(elements, 8), bits});
}

std::string LayoutText(const Layout& layout) {
  std::string text = absl::StrCat("{", absl::StrJoin(layout.minor_to_major, ","), ":T");
  for (const Ints& tile : layout.tiles) absl::StrAppend(&text, "(", absl::StrJoin(tile, ","), ")");
  if (layout.element_bits > 0) absl::StrAppend(&text, "E(", layout.element_bits, ")");
  return text + "}";
}

std::string TilingHint(const Shape& shape, const Layout& layout, const Chip& chip) {
  const int64_t bytes = TiledBytes(shape, layout);
  if (shape.rank() < 2 || !IsMuchLarger(bytes, PackedBytes(shape))) return "";
  Layout smallest = SmallestLayout(shape, chip);
  smallest.element_bits = layout.element_bits;
  if (const int64_t least = TiledBytes(shape, smallest); IsMuchLarger(bytes, least)) {
    return absl::StrCat("the order {", absl::StrJoin(smallest.minor_to_major, ","), "} would take ",
                        ByteText(static_cast<double>(least)));
  }
  const Ints sizes = TiledSizes(shape, layout);
  std::vector<std::string> causes;
  for (int i = 0; i < 2; ++i) {
    const int64_t size = shape.dims[layout.minor_to_major[i]];
    if (sizes[i] > size) causes.push_back(absl::StrCat(size, " to ", sizes[i]));
  }
  if (causes.empty()) return "";
  return "tiles pad the size " + absl::StrJoin(causes, " and the size ");
}

}  // namespace tpusim
