// The floats that C++ lacks. Each converts to and from `float`, and has the bits that ml_dtypes
// gives it. They round to nearest even, with no branches, so that loops over them vectorise.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace tpusim {

// How a float format spells what is not a finite number.
enum class NonFinite : uint8_t {
  kIeee,          // The top exponent holds the infinities and the NaNs.
  kAllOnes,       // "fn": no infinity. NaN is all ones, and an overflow becomes NaN.
  kNegativeZero,  // "fnuz": the same, but NaN takes the place of -0.
  kNone,          // Neither NaN nor infinity. An overflow saturates.
};

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  NonFinite non_finite = NonFinite::kIeee;
  bool is_signed = true;

  constexpr int bits() const { return int{is_signed} + exponent_bits + mantissa_bits; }

  // The bits of the largest finite number.
  constexpr uint32_t max_code() const {
    const uint32_t ones = (1U << (exponent_bits + mantissa_bits)) - 1;
    if (non_finite == NonFinite::kIeee) return ones - (1U << mantissa_bits);
    return non_finite == NonFinite::kAllOnes ? ones - 1 : ones;
  }
};

// The top half of an f32.
struct BFloat16 {
  static constexpr FloatFormat kFormat{8, 7, 127};

  uint16_t bits = 0;

  constexpr BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(static_cast<uint16_t>(Round(value) >> 16)) {}
  constexpr explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  // The bits of the nearest f32 that bf16 can hold.
  static constexpr uint32_t Round(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t nearest = wide + 0x7fff + ((wide >> 16) & 1);
    const uint32_t nan = (wide & 0x7f0000) == 0 ? wide | 0x400000 : wide;
    return (value != value ? nan : nearest) & 0xffff0000;
  }
};

// Any other float of up to 16 bits, in the low bits of one or two bytes. A format with no mantissa
// holds powers of two only, and no zero.
template <int kExponentBits, int kMantissaBits, int kBias, NonFinite kNonFinite = NonFinite::kIeee,
          bool kSigned = true>
struct SmallFloat {
  static constexpr FloatFormat kFormat{kExponentBits, kMantissaBits, kBias, kNonFinite, kSigned};

  std::conditional_t<(kFormat.bits() > 8), uint16_t, uint8_t> bits = 0;

  constexpr SmallFloat() = default;

  constexpr explicit SmallFloat(float value) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    const bool negative = magnitude != std::bit_cast<uint32_t>(value);
    const bool nan = magnitude > kF32Infinity;
    const uint32_t sign = negative ? kSign : 0;
    const uint32_t code = RoundMagnitude(magnitude);
    const bool overflows = code > kMax;
    uint32_t result = 0;
    if constexpr (!kSigned) {
      const bool too_low = magnitude == 0 ? kMantissaBits == 0 : negative;
      result = (overflows | too_low) ? kMax + 1 : code;
    } else if constexpr (kNonFinite == NonFinite::kIeee) {
      result = sign | (nan ? kMax + 1 + (1U << kMantissaBits >> 1) : overflows ? kMax + 1 : code);
    } else if constexpr (kNonFinite == NonFinite::kAllOnes) {
      result = sign | (overflows ? kMax + 1 : code);
    } else if constexpr (kNonFinite == NonFinite::kNegativeZero) {
      result = overflows ? kSign : code == 0 ? 0 : sign | code;
    } else {
      result = nan ? sign ^ kSign : sign | (overflows ? kMax : code);
    }
    bits = static_cast<decltype(bits)>(result);
  }

  constexpr explicit operator float() const {
    const uint32_t code = bits & ((1U << (kExponentBits + kMantissaBits)) - 1);
    const uint32_t sign = (bits & kSign) != 0 ? 0x80000000 : 0;
    uint32_t subnormal = kF32Half;
    if constexpr (kMantissaBits > 0) {
      subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(code)) *
                                          PowerOfTwo(1 - kBias - kMantissaBits));
    }
    uint32_t wide = code < 1U << kMantissaBits ? subnormal : (code << kDropped) + kBiasGap;
    if constexpr (kNonFinite == NonFinite::kIeee) {
      wide = code > kMax ? code << kDropped | kF32Infinity : wide;
    } else if constexpr (kNonFinite == NonFinite::kAllOnes) {
      wide = code > kMax ? kF32Infinity | kF32Half : wide;
    } else if constexpr (kNonFinite == NonFinite::kNegativeZero) {
      wide = bits == kSign ? kF32Infinity | kF32Half : wide;
    }
    return std::bit_cast<float>(sign | wide);
  }

 private:
  static constexpr uint32_t kF32Infinity = 0x7f800000;
  static constexpr uint32_t kF32Half = 0x400000;  // The top bit of the mantissa.
  static constexpr uint32_t kSign = kSigned ? 1U << (kExponentBits + kMantissaBits) : 0;
  static constexpr uint32_t kMax = kFormat.max_code();
  static constexpr uint32_t kBiasGap = (127 - kBias) << 23;
  static constexpr int kDropped = 23 - kMantissaBits;

  static constexpr float PowerOfTwo(int exponent) {
    return std::bit_cast<float>(static_cast<uint32_t>(127 + exponent) << 23);
  }

  // Above kMax for an overflow, an infinity or a NaN.
  static constexpr uint32_t RoundMagnitude(uint32_t magnitude) {
    if constexpr (kMantissaBits == 0) {
      return magnitude <= kF32Half ? 0 : (magnitude - kBiasGap + kF32Half) >> kDropped;
    } else {
      // Adding this leaves the last bit worth the spacing of subnormals.
      constexpr float kShift = PowerOfTwo(1 - kBias + kDropped);
      const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + kShift) -
                                 std::bit_cast<uint32_t>(kShift);
      const uint32_t half = (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1);
      const uint32_t normal = (magnitude - kBiasGap + half) >> kDropped;
      return magnitude < std::bit_cast<uint32_t>(PowerOfTwo(1 - kBias)) ? subnormal : normal;
    }
  }
};

using Half = SmallFloat<5, 10, 15>;

template <class T>
concept NarrowFloat = requires {
  T::kFormat;
};

// An f32 that rounds to any narrower float as `value` itself would. Rounding to nearest twice can
// break a tie that was none.
constexpr float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const double error = value < 0 ? value - nearest : nearest - value;
  const uint32_t truncated = std::bit_cast<uint32_t>(nearest) - (error > 0 ? 1 : 0);
  return std::bit_cast<float>(truncated | (((error > 0) | (error < 0)) ? 1 : 0));
}

}  // namespace tpusim
