#include "ops/tensor/packed_bits.h"

namespace tpusim {

int64_t PackedBytes(const Shape& shape) {
  const int bits = BitWidth(shape.type);
  return bits < 8 ? CeilDiv(shape.elements(), 8 / bits) : shape.bytes();
}

void PackBits(const Tensor& from, std::byte* packed) {
  const int bits = BitWidth(from.type());
  if (bits >= 8) {
    std::copy_n(from.data(), from.shape().bytes(), packed);
    return;
  }
  const std::byte mask = ~(std::byte{0xff} << bits);
  std::fill_n(packed, PackedBytes(from.shape()), std::byte{});
  for (int64_t i = 0, count = from.elements(); i < count; ++i)
    packed[i * bits / 8] |= (from.data()[i] & mask) << (i * bits % 8);
}

void UnpackBits(const std::byte* packed, const Tensor& to) {
  const int bits = BitWidth(to.type());
  if (bits >= 8) {
    std::copy_n(packed, to.shape().bytes(), to.data());
    return;
  }
  const std::byte mask = ~(std::byte{0xff} << bits);
  std::byte* out = to.data();
  for (int64_t i = 0, count = to.elements(); i < count; ++i)
    out[i] = packed[i * bits / 8] >> (i * bits % 8) & mask;
}

}  // namespace tpusim
