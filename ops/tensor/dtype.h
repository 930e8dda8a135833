// The one table of element types. All else that is known of a type follows from its C++ type.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <type_traits>

#include "ops/base/status.h"
#include "ops/tensor/narrow_floats.h"
#include "ops/tensor/narrow_ints.h"

namespace tpusim {

// X(enumerator, XLA's name, NumPy's name, C++ type). A SmallFloat takes its exponent bits, mantissa
// bits and bias.
// clang-format off
#define TPUSIM_DTYPES(X)                                                                                   \
  X(kPred,          "pred",          "bool",               bool)                                           \
  X(kS2,            "s2",            "int2",               SmallInt<2, true>)                              \
  X(kS4,            "s4",            "int4",               SmallInt<4, true>)                              \
  X(kS8,            "s8",            "int8",               int8_t)                                         \
  X(kS16,           "s16",           "int16",              int16_t)                                        \
  X(kS32,           "s32",           "int32",              int32_t)                                        \
  X(kS64,           "s64",           "int64",              int64_t)                                        \
  X(kU2,            "u2",            "uint2",              SmallInt<2, false>)                             \
  X(kU4,            "u4",            "uint4",              SmallInt<4, false>)                             \
  X(kU8,            "u8",            "uint8",              uint8_t)                                        \
  X(kU16,           "u16",           "uint16",             uint16_t)                                       \
  X(kU32,           "u32",           "uint32",             uint32_t)                                       \
  X(kU64,           "u64",           "uint64",             uint64_t)                                       \
  X(kF4E2M1FN,      "f4e2m1fn",      "float4_e2m1fn",      SmallFloat<2, 1, 1, NonFinite::kNone>)          \
  X(kF8E3M4,        "f8e3m4",        "float8_e3m4",        SmallFloat<3, 4, 3>)                            \
  X(kF8E4M3,        "f8e4m3",        "float8_e4m3",        SmallFloat<4, 3, 7>)                            \
  X(kF8E4M3FN,      "f8e4m3fn",      "float8_e4m3fn",      SmallFloat<4, 3, 7, NonFinite::kAllOnes>)       \
  X(kF8E4M3FNUZ,    "f8e4m3fnuz",    "float8_e4m3fnuz",    SmallFloat<4, 3, 8, NonFinite::kNegativeZero>)  \
  X(kF8E4M3B11FNUZ, "f8e4m3b11fnuz", "float8_e4m3b11fnuz", SmallFloat<4, 3, 11, NonFinite::kNegativeZero>) \
  X(kF8E5M2,        "f8e5m2",        "float8_e5m2",        SmallFloat<5, 2, 15>)                           \
  X(kF8E5M2FNUZ,    "f8e5m2fnuz",    "float8_e5m2fnuz",    SmallFloat<5, 2, 16, NonFinite::kNegativeZero>) \
  X(kF8E5M3FNU,     "f8e5m3fnu",     "float8_e5m3fnu",     SmallFloat<5, 3, 15, NonFinite::kAllOnes, false>)  \
  X(kF8E8M0FNU,     "f8e8m0fnu",     "float8_e8m0fnu",     SmallFloat<8, 0, 127, NonFinite::kAllOnes, false>) \
  X(kF16,           "f16",           "float16",            Half)                                           \
  X(kBF16,          "bf16",          "bfloat16",           BFloat16)                                       \
  X(kF32,           "f32",           "float32",            float)                                          \
  X(kF64,           "f64",           "float64",            double)                                         \
  X(kC64,           "c64",           "complex64",          std::complex<float>)                            \
  X(kC128,          "c128",          "complex128",         std::complex<double>)
// clang-format on

enum class DType : uint8_t {
#define TPUSIM_ENUMERATOR(enumerator, ...) enumerator,
  TPUSIM_DTYPES(TPUSIM_ENUMERATOR)
#undef TPUSIM_ENUMERATOR
};

inline constexpr std::array kAllTypes = {
#define TPUSIM_ENUMERATOR(enumerator, ...) DType::enumerator,
    TPUSIM_DTYPES(TPUSIM_ENUMERATOR)
#undef TPUSIM_ENUMERATOR
};

template <class T>
concept ComplexElement = std::is_same_v<T, std::complex<typename T::value_type>>;

// The C++ type that an element converts to for arithmetic: `float`, `int32_t`, or its own.
template <class T>
using ArithmeticType =
    std::conditional_t<NarrowFloat<T>, float, std::conditional_t<NarrowInt<T>, int32_t, T>>;

enum class TypeKind : uint8_t { kPred, kSigned, kUnsigned, kFloat, kComplex };

// For a complex type, all but the sizes describe each of its two parts.
struct TypeInfo {
  TypeKind kind;
  int bytes;        // On the host, where no element is smaller than a byte.
  int bits;         // On a TPU, and to `bitcast-convert`.
  double min, max;  // The finite range. That of 64-bit integers is rounded.
  int mantissa_bits = 0;
  bool has_infinity = false;
  bool has_nan = false;

  template <class T>
  static constexpr TypeInfo Of() {
    using enum TypeKind;
    constexpr int kBytes = sizeof(T);
    if constexpr (ComplexElement<T>) {
      TypeInfo info = Of<typename T::value_type>();
      info.kind = kComplex;
      info.bytes = kBytes;
      info.bits = 8 * kBytes;
      return info;
    } else if constexpr (NarrowFloat<T>) {
      constexpr FloatFormat kFormat = T::kFormat;
      T largest;
      largest.bits = kFormat.max_code();
      const double max = static_cast<float>(largest);
      return {kFloat,
              kBytes,
              kFormat.bits(),
              kFormat.is_signed ? -max : 0,
              max,
              kFormat.mantissa_bits,
              kFormat.non_finite == NonFinite::kIeee,
              kFormat.non_finite != NonFinite::kNone};
    } else if constexpr (NarrowInt<T>) {
      const int min = T::kSigned ? -(1 << (T::kBits - 1)) : 0;
      return {T::kSigned ? kSigned : kUnsigned, kBytes, T::kBits, 1.0 * min,
              min + (1 << T::kBits) - 1.0};
    } else {
      using Limits = std::numeric_limits<T>;
      const TypeKind integer = std::is_same_v<T, bool> ? kPred
                               : Limits::is_signed     ? kSigned
                                                       : kUnsigned;
      return {Limits::is_integer ? integer : kFloat,
              kBytes,
              8 * kBytes,
              static_cast<double>(Limits::lowest()),
              static_cast<double>(Limits::max()),
              Limits::is_integer ? 0 : Limits::digits - 1,
              Limits::has_infinity,
              Limits::has_quiet_NaN};
    }
  }
};

inline constexpr std::array kTypeInfos = {
#define TPUSIM_INFO(enumerator, xla_name, numpy_name, ...) TypeInfo::Of<__VA_ARGS__>(),
    TPUSIM_DTYPES(TPUSIM_INFO)
#undef TPUSIM_INFO
};

constexpr const TypeInfo& InfoOf(DType type) { return kTypeInfos[static_cast<int>(type)]; }

constexpr int ByteWidth(DType type) { return InfoOf(type).bytes; }
constexpr int BitWidth(DType type) { return InfoOf(type).bits; }
constexpr bool IsFloat(DType type) { return InfoOf(type).kind == TypeKind::kFloat; }
constexpr bool IsComplex(DType type) { return InfoOf(type).kind == TypeKind::kComplex; }
constexpr bool IsInexact(DType type) { return IsFloat(type) || IsComplex(type); }
constexpr bool IsSigned(DType type) { return InfoOf(type).kind == TypeKind::kSigned; }
constexpr bool IsInteger(DType type) {
  return IsSigned(type) || InfoOf(type).kind == TypeKind::kUnsigned;
}

// The type of a complex number's parts. Any other type is its own.
constexpr DType PartType(DType type) {
  return type == DType::kC64 ? DType::kF32 : type == DType::kC128 ? DType::kF64 : type;
}

// The complex type that holds a float's values.
constexpr DType ComplexType(DType type) {
  return PartType(type) == DType::kF64 ? DType::kC128 : DType::kC64;
}

// The type that arithmetic is done in: narrow types are widened to 32 bits.
constexpr DType LaneType(DType type) {
  if (ByteWidth(type) >= 4) return type;
  if (IsFloat(type)) return DType::kF32;
  return IsSigned(type) ? DType::kS32 : DType::kU32;
}

// Calls `visitor(T{})` with the C++ type that stores `type`.
template <class Visitor>
constexpr decltype(auto) VisitType(DType type, Visitor&& visitor) {
  switch (type) {
#define TPUSIM_CASE(enumerator, xla_name, numpy_name, ...) \
  case DType::enumerator:                                  \
    return visitor(__VA_ARGS__{});
    TPUSIM_DTYPES(TPUSIM_CASE)
#undef TPUSIM_CASE
  }
  __builtin_unreachable();
}

// The same for a type that is known not to be complex.
template <class Visitor>
constexpr decltype(auto) VisitRealType(DType type, Visitor&& visitor) {
  return VisitType(type, [&]<class T>(T) -> decltype(auto) {
    if (ComplexElement<T>) std::abort();
    return visitor(std::conditional_t<ComplexElement<T>, float, T>{});
  });
}

// Calls `visitor(T{})` with the unsigned type of 1, 2, 4 or 8 bytes: moving data needs no more.
template <class Visitor>
constexpr decltype(auto) VisitWidth(int width, Visitor&& visitor) {
  if (width == 4) return visitor(uint32_t{});
  if (width == 1) return visitor(uint8_t{});
  if (width == 2) return visitor(uint16_t{});
  if (width == 8) return visitor(uint64_t{});
  std::abort();
}

absl::string_view TypeName(DType type);
absl::string_view NumpyTypeName(DType type);

// Takes XLA's names and NumPy's.
absl::StatusOr<DType> ParseType(absl::string_view name);

}  // namespace tpusim
