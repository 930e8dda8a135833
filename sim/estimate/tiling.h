// How arrays lie in a TPU's memory. The two minor dimensions are rounded up to a tile, usually of
// 8 x 128 elements, so f32[128,3] in row-major order takes as much as f32[128,128].
#pragma once

#include <string>

#include "ops/ir/module.h"
#include "sim/hardware/slice.h"

namespace tpusim {

// The layout as it is if it has tiles; otherwise with the chip's default tile for its order.
Layout WithDefaultTile(const Shape& shape, Layout layout, const Chip& chip);

Layout RowMajorLayout(const Shape& shape, const Chip& chip);

// The dimension order that pads least, row-major on a tie.
Layout SmallestLayout(const Shape& shape, const Chip& chip);

// Null unless the program gives the value's tiles.
const Layout* StatedLayout(Value value);

// The stated layout, or else the smallest.
Layout LayoutOf(Value value, const Chip& chip);

// For a layout with tiles. Saturates.
int64_t TiledBytes(const Shape& shape, const Layout& layout);

// "{1,0:T(8,128)(2,1)}".
std::string LayoutText(const Layout& layout);

// Which other order or size would pad less. Empty where there is little to gain.
std::string TilingHint(const Shape& shape, const Layout& layout, const Chip& chip);

}  // namespace tpusim
