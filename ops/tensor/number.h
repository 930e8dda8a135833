#pragma once

#include <complex>
#include <optional>
#include <string>
#include <variant>

#include "ops/tensor/dtype.h"

namespace tpusim {

// One element of any type, held without loss.
using Number = std::variant<int64_t, uint64_t, double, std::complex<double>>;

// An element as a double, or as two if it is complex.
template <class T>
auto Widen(T element) {
  if constexpr (ComplexElement<T>) {
    return std::complex<double>(element);
  } else {
    return static_cast<double>(static_cast<ArithmeticType<T>>(element));
  }
}

// The other way, as C++ casts: floats are rounded, once, and an integer must be in range.
template <class T>
T Narrow(double value) {
  if constexpr (NarrowFloat<T>) {
    return T(RoundToOdd(value));
  } else {
    return T(static_cast<ArithmeticType<T>>(value));
  }
}

// These two take the real part of a complex number, as `convert` does.
double ToDouble(Number number);
int64_t ToInt(Number number);  // Saturates.

std::complex<double> ToComplex(Number number);

inline bool IsFiniteNumber(std::complex<double> value) {
  return std::isfinite(value.real()) && std::isfinite(value.imag());
}

// Reads "12", "-1.5e3", "inf", "nan", "true" and "false", and "1-2j" as Python does.
std::optional<Number> ParseNumber(absl::string_view text);

// The shortest text that reads back exactly in `type`.
std::string NumberText(Number number, DType type = DType::kF64);

// The ends of a type's range, which are infinite where it has infinities.
Number Lowest(DType type);
Number Highest(DType type);

Number LoadNumber(DType type, const void* element);

// Floats are rounded. A value beyond the type's range, a fraction in an integer, or an imaginary
// part in a real type is an error.
absl::Status StoreNumber(Number number, DType type, void* element);

}  // namespace tpusim
