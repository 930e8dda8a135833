#pragma once

#include <cstdint>

namespace tpusim {

// An integer in the low bits of a byte, as ml_dtypes stores it. It wraps round.
template <int kWidth, bool kIsSigned>
struct SmallInt {
  static constexpr int kBits = kWidth;
  static constexpr bool kSigned = kIsSigned;

  uint8_t bits = 0;

  constexpr SmallInt() = default;
  constexpr explicit SmallInt(int32_t value) : bits(static_cast<uint8_t>(value & kMask)) {}
  constexpr explicit operator int32_t() const { return ((bits & kMask) ^ kSign) - kSign; }

 private:
  static constexpr int32_t kMask = (1 << kBits) - 1;
  static constexpr int32_t kSign = kSigned ? 1 << (kBits - 1) : 0;
};

template <class T>
concept NarrowInt = requires {
  T::kBits;
};

}  // namespace tpusim
