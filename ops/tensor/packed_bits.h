// A tensor gives each element a byte at least. A TPU and some files pack smaller elements together,
// the first in the lowest bits: s4 {1, 2} is the byte 0x21.
#pragma once

#include "ops/tensor/tensor.h"

namespace tpusim {

// The size when packed, without any tiles.
int64_t PackedBytes(const Shape& shape);

// Both take a tensor of any type.
void PackBits(const Tensor& from, std::byte* packed);
void UnpackBits(const std::byte* packed, const Tensor& to);

}  // namespace tpusim
