// What each elementwise op does to one element, by XLA's rules: nothing traps and nothing is
// undefined. Ops that wrap round are used on unsigned types only. An op with a member is
// constructed with the width of the element's own type, which may be narrower than its lane.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ops/tensor/narrow_floats.h"

// X(opcode, functor, the lane types that it is compiled for). kBits serves signed and unsigned
// integers alike. Transcendental functions are listed in transcendental.cc.
#define TPUSIM_SCALAR_OPS(X)                            \
  X(kAbs, Abs, kFloats | kIntegers)                     \
  X(kAcosh, Acosh, kFloats)                             \
  X(kAdd, Add, kFloats | kBits)                         \
  X(kAnd, And, kBits)                                   \
  X(kAsinh, Asinh, kFloats)                             \
  X(kCeil, Ceil, kFloats)                               \
  X(kClz, CountLeadingZeros, kBits)                     \
  X(kCosh, Cosh, kFloats)                               \
  X(kDivide, Divide, kFloats | kIntegers)               \
  X(kFloor, Floor, kFloats)                             \
  X(kIsFinite, IsFinite, kFloats)                       \
  X(kMaximum, Maximum, kFloats | kIntegers)             \
  X(kMinimum, Minimum, kFloats | kIntegers)             \
  X(kMulhi, MultiplyHigh, kIntegers)                    \
  X(kMultiply, Multiply, kFloats | kBits)               \
  X(kNegate, Negate, kFloats | kBits)                   \
  X(kNot, Not, kBits)                                   \
  X(kOr, Or, kBits)                                     \
  X(kPopcnt, PopulationCount, kBits)                    \
  X(kPower, IntegerPower, kIntegers)                    \
  X(kReducePrecision, ReducePrecision, kFloats)         \
  X(kRemainder, Remainder, kFloats | kIntegers)         \
  X(kRoundAway, RoundAway, kFloats)                     \
  X(kRoundEven, RoundEven, kFloats)                     \
  X(kRsqrt, Rsqrt, kFloats)                             \
  X(kShiftLeft, ShiftLeft, kBits)                       \
  X(kShiftRightArithmetic, ShiftRightArithmetic, kBits) \
  X(kShiftRightLogical, ShiftRightLogical, kBits)       \
  X(kSign, Sign, kFloats | kIntegers)                   \
  X(kSinh, Sinh, kFloats)                               \
  X(kSqrt, Sqrt, kFloats)                               \
  X(kSubtract, Subtract, kFloats | kBits)               \
  X(kXor, Xor, kBits)

namespace tpusim::scalar {

template <class T>
inline constexpr int kBits = 8 * sizeof(T);

template <class T>
using UnsignedLike = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
T ZeroExtend(T x, int bits) {
  return x << (kBits<T> - bits) >> (kBits<T> - bits);
}

template <class T>
auto SignExtend(T x, int bits) {
  return static_cast<std::make_signed_t<T>>(x << (kBits<T> - bits)) >> (kBits<T> - bits);
}

#define TPUSIM_UNARY(Name, expression) \
  struct Name {                        \
    template <class T>                 \
    auto operator()(T a) const {       \
      return expression;               \
    }                                  \
  }
#define TPUSIM_BINARY(Name, expression) \
  struct Name {                         \
    template <class T>                  \
    auto operator()(T a, T b) const {   \
      return expression;                \
    }                                   \
  }

TPUSIM_BINARY(Add, a + b);
TPUSIM_BINARY(Subtract, a - b);
TPUSIM_BINARY(Multiply, a* b);
TPUSIM_BINARY(And, a& b);
TPUSIM_BINARY(Or, a | b);
TPUSIM_BINARY(Xor, a ^ b);
TPUSIM_BINARY(ShiftLeft, b < kBits<T> ? a << (b & (kBits<T> - 1)) : T{0});
TPUSIM_BINARY(Equal, uint32_t{a == b});
TPUSIM_BINARY(NotEqual, uint32_t{a != b});
TPUSIM_BINARY(Less, uint32_t{a < b});
TPUSIM_BINARY(LessEqual, uint32_t{a <= b});
TPUSIM_UNARY(Negate, -a);
TPUSIM_UNARY(Not, ~a);
TPUSIM_UNARY(Floor, std::floor(a));
TPUSIM_UNARY(Ceil, std::ceil(a));
TPUSIM_UNARY(RoundEven, std::nearbyint(a));
TPUSIM_UNARY(RoundAway, std::round(a));
TPUSIM_UNARY(Sqrt, std::sqrt(a));
TPUSIM_UNARY(Rsqrt, 1 / std::sqrt(a));
TPUSIM_UNARY(IsFinite, uint32_t{std::abs(a) < std::numeric_limits<T>::infinity()});
// SLEEF's overflow early for these four.
TPUSIM_UNARY(Sinh, std::sinh(a));
TPUSIM_UNARY(Cosh, std::cosh(a));
TPUSIM_UNARY(Asinh, std::asinh(a));
TPUSIM_UNARY(Acosh, std::acosh(a));
TPUSIM_UNARY(RoundToOddFloat, RoundToOdd(a));

#undef TPUSIM_UNARY
#undef TPUSIM_BINARY

// NaN wins, and -0 is below 0. So a maximum is negative if both operands are, and a minimum if
// either is. A subnormal compares equal to zero, and is flushed here.
template <bool kIsMaximum>
struct Extremum {
  template <class T>
  T operator()(T a, T b) const {
    const T chosen = ((kIsMaximum ? a > b : a < b) | (a != a)) ? a : b;  // NOLINT: a is NaN.
    if constexpr (std::is_integral_v<T>) {
      return chosen;
    } else {
      const auto x = std::bit_cast<UnsignedLike<T>>(a);
      const auto y = std::bit_cast<UnsignedLike<T>>(b);
      const auto sign = (kIsMaximum ? x & y : x | y) & std::bit_cast<UnsignedLike<T>>(T{-0.0});
      return chosen == 0 ? std::bit_cast<T>(sign) : chosen;
    }
  }
};

using Maximum = Extremum<true>;
using Minimum = Extremum<false>;

// It works on bits, so it must flush subnormals itself.
struct RoundToBFloat16 {
  float operator()(float a) const {
    const auto bits = std::bit_cast<uint32_t>(a);
    return std::bit_cast<float>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : BFloat16::Round(a));
  }
};

template <class Inner, class Outer, bool kInnerIsSecond>
struct Pair {
  float operator()(float a, float b, float c) const {
    return kInnerIsSecond ? Outer()(c, Inner()(a, b)) : Outer()(Inner()(a, b), c);
  }
};

template <class Op>
struct InBFloat16 {
  float operator()(float a, float b) const { return RoundToBFloat16()(Op()(a, b)); }
};

struct NarrowToBFloat16 {
  uint16_t operator()(float a) const { return std::bit_cast<uint32_t>(RoundToBFloat16()(a)) >> 16; }
};

struct XorRotated {
  int bits;
  uint32_t operator()(uint32_t a, uint32_t b) const { return a ^ std::rotl(b, bits); }
};

struct Abs {
  template <class T>
  T operator()(T a) const {
    if constexpr (std::is_floating_point_v<T>) {
      return std::abs(a);
    } else {
      return static_cast<T>(a > 0 ? UnsignedLike<T>(a) : -UnsignedLike<T>(a));
    }
  }
};

struct Sign {
  template <class T>
  T operator()(T a) const {
    // The product keeps a NaN and the sign of a zero.
    return a > 0 ? T{1} : a < T{} ? static_cast<T>(-1) : a * T{};
  }
};

template <class T>
bool DivisionOverflows(T a, T b) {
  return std::is_signed_v<T> && ((a == std::numeric_limits<T>::min()) & (b == static_cast<T>(-1)));
}

struct Divide {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      // Doubles give the exact quotient of 32-bit integers, and can be divided in vectors.
      using Wide = std::conditional_t<sizeof(T) == 4, double, T>;
      const T divisor = ((b == 0) | DivisionOverflows(a, b)) ? T{1} : b;
      const auto quotient = static_cast<T>(static_cast<Wide>(a) / static_cast<Wide>(divisor));
      return b == 0 ? static_cast<T>(-1) : quotient;
    } else {
      return a / b;
    }
  }
};

struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(UnsignedLike<T>(a) - UnsignedLike<T>(Divide()(a, b)) * b);
    } else {
      return std::fmod(a, b);
    }
  }
};

struct IntegerPower {
  template <class T>
  T operator()(T base, T exponent) const {
    if (exponent < T{} && base != 1 && base != static_cast<T>(-1)) return 0;
    UnsignedLike<T> result = 1;
    UnsignedLike<T> square = base;
    for (UnsignedLike<T> rest = exponent; rest != 0; rest >>= 1, square *= square) {
      if ((rest & 1) != 0) result *= square;
    }
    return static_cast<T>(result);
  }
};

// The upper half of the whole product.
struct MultiplyHigh {
  int bits;
  template <class T>
  T operator()(T a, T b) const {
    using Signed = std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>;
    using Unsigned = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
    using Wide = std::conditional_t<std::is_signed_v<T>, Signed, Unsigned>;
    return static_cast<T>(Wide{a} * b >> bits);
  }
};

struct Fma {
  template <class T>
  T operator()(T a, T b, T c) const {
    return std::fma(a, b, c);
  }
};

struct ShiftRightLogical {
  int bits;
  template <class T>
  T operator()(T a, T b) const {
    return b < kBits<T> ? ZeroExtend(a, bits) >> (b & (kBits<T> - 1)) : T{0};
  }
};

struct ShiftRightArithmetic {
  int bits;
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(SignExtend(a, bits) >> (b < kBits<T> ? b : kBits<T> - 1));
  }
};

struct CountLeadingZeros {
  int bits;
  template <class T>
  T operator()(T a) const {
    return std::countl_zero(ZeroExtend(a, bits)) - (kBits<T> - bits);
  }
};

struct PopulationCount {
  int bits;
  template <class T>
  T operator()(T a) const {
    return std::popcount(ZeroExtend(a, bits));
  }
};

struct Select {
  template <class T>
  T operator()(uint32_t condition, T on_true, T on_false) const {
    return condition != 0 ? on_true : on_false;
  }
};

// A float's bits as a signed integer that orders -NaN < -inf < -0 < 0 < inf < NaN.
struct TotalOrderKey {
  template <class T>
  T operator()(T bits) const {
    return bits < 0 ? bits ^ std::numeric_limits<T>::max() : bits;
  }
};

// Floats saturate when they become integers, and NaN becomes 0.
template <class To>
struct Convert {
  template <class From>
  To operator()(From a) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      const bool too_high = a >= static_cast<From>(Limits::max());
      const bool in_range = (a > static_cast<From>(Limits::min())) & !too_high;
      const To clamped = too_high ? Limits::max() : std::isnan(a) ? To{0} : Limits::min();
      return in_range ? static_cast<To>(in_range ? a : From{0}) : clamped;
    } else {
      return static_cast<To>(a);
    }
  }
};

// Rounds to nearest even in a format of fewer bits, which has no subnormals.
struct ReducePrecision {
  int format;  // 256 * exponent bits + mantissa bits

  template <class T>
  T operator()(T a) const {
    using Bits = UnsignedLike<T>;
    constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
    constexpr int kExponent = kBits<T> - 1 - kMantissa;
    constexpr Bits kSign = Bits{1} << (kBits<T> - 1);
    constexpr Bits kInfinity = ((Bits{1} << kExponent) - 1) << kMantissa;
    constexpr Bits kBias = (Bits{1} << (kExponent - 1)) - 1;
    const int dropped = kMantissa - (format % 256 < kMantissa ? format % 256 : kMantissa);
    const Bits below = (Bits{1} << dropped) - 1;
    auto bits = std::bit_cast<Bits>(a);
    bits = (bits + (below >> 1) + (bits >> dropped & below & 1)) & ~below;
    const bool narrows = format / 256 < kExponent;
    const Bits bias = (Bits{1} << ((narrows ? format / 256 : kExponent) - 1)) - 1;
    const Bits exponent = (bits & kInfinity) >> kMantissa;
    bits = (narrows & (exponent > kBias + bias)) ? (bits & kSign) | kInfinity : bits;
    bits = (narrows & (exponent <= kBias - bias)) ? bits & kSign : bits;
    return std::isnan(a) ? a : std::bit_cast<T>(bits);
  }
};

}  // namespace tpusim::scalar
