#include "ops/tensor/number.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace tpusim {
namespace {

template <class T>
bool ParseWhole(absl::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

// "1-2j", "(1-2j)" or "2j".
std::optional<Number> ParseComplex(absl::string_view text) {
  if (absl::ConsumePrefix(&text, "(") != absl::ConsumeSuffix(&text, ")")) return std::nullopt;
  if (!absl::ConsumeSuffix(&text, "j")) return std::nullopt;
  double first = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), first);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  if (text.empty()) return std::complex(0.0, first);
  double second = 0;
  const bool has_sign = absl::ConsumePrefix(&text, "+") != absl::StartsWith(text, "-");
  if (!has_sign || !ParseWhole(text, second)) return std::nullopt;
  return std::complex(first, second);
}

template <class T>
std::optional<T> ExactInteger(Number number) {
  const auto convert = [](auto value) {
    return std::in_range<T>(value) ? std::optional(static_cast<T>(value)) : std::nullopt;
  };
  if (const auto* value = std::get_if<int64_t>(&number)) return convert(*value);
  if (const auto* value = std::get_if<uint64_t>(&number)) return convert(*value);
  const double value = ToDouble(number);
  if (!(value >= static_cast<double>(std::numeric_limits<T>::min()) &&
        value < std::ldexp(1.0, std::numeric_limits<T>::digits) && value == std::trunc(value))) {
    return std::nullopt;
  }
  return static_cast<T>(value);
}

template <class T>
std::optional<T> CheckedFloat(double value) {
  constexpr TypeInfo kInfo = TypeInfo::Of<T>();
  if (kInfo.mantissa_bits == 0 && value == 0) return T();  // It has no zero, so its smallest.
  const T rounded = Narrow<T>(value);
  const double back = Widen(rounded);
  if (!std::isfinite(value)) {
    return (std::isnan(value) ? std::isnan(back) : back == value) ? std::optional(rounded)
                                                                  : std::nullopt;
  }
  // A type that saturates hides its overflow, which starts half a step above its largest number.
  const double half_step = std::ldexp(1.0, std::ilogb(kInfo.max) - kInfo.mantissa_bits - 1);
  const bool saturated = !kInfo.has_nan && std::abs(value) >= kInfo.max + half_step;
  return std::isfinite(back) && !saturated ? std::optional(rounded) : std::nullopt;
}

template <class T>
std::optional<T> Checked(Number number) {
  constexpr TypeInfo kInfo = TypeInfo::Of<T>();
  const std::complex<double> value = ToComplex(number);
  if (!ComplexElement<T> && value.imag() != 0) return std::nullopt;
  if constexpr (ComplexElement<T>) {
    const auto real = CheckedFloat<typename T::value_type>(value.real());
    const auto imaginary = CheckedFloat<typename T::value_type>(value.imag());
    return real && imaginary ? std::optional(T(*real, *imaginary)) : std::nullopt;
  } else if constexpr (kInfo.kind == TypeKind::kFloat) {
    return CheckedFloat<T>(value.real());
  } else if constexpr (kInfo.kind == TypeKind::kPred || NarrowInt<T>) {
    const std::optional<int32_t> whole = ExactInteger<int32_t>(number);
    if (!whole || *whole < kInfo.min || *whole > kInfo.max) return std::nullopt;
    return T(*whole);
  } else {
    return ExactInteger<T>(number);
  }
}

template <class T>
Number ToNumber(T element) {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return element;
  } else if constexpr (std::is_integral_v<ArithmeticType<T>>) {
    return int64_t{static_cast<ArithmeticType<T>>(element)};
  } else {
    return Widen(element);
  }
}

Number RangeEnd(DType type, bool highest) {
  const TypeInfo& info = InfoOf(type);
  if (info.has_infinity) return highest ? HUGE_VAL : -HUGE_VAL;
  const double end = highest ? info.max : info.min;
  if (IsFloat(type)) return end;
  if (type == DType::kU64) return highest ? std::numeric_limits<uint64_t>::max() : 0;
  return ToInt(end);
}

}  // namespace

std::complex<double> ToComplex(Number number) {
  return std::visit([](auto value) { return std::complex<double>(Widen(value)); }, number);
}

double ToDouble(Number number) { return ToComplex(number).real(); }

int64_t ToInt(Number number) {
  if (const auto* value = std::get_if<int64_t>(&number)) return *value;
  return ExactInteger<int64_t>(number).value_or(ToDouble(number) < 0
                                                    ? std::numeric_limits<int64_t>::min()
                                                    : std::numeric_limits<int64_t>::max());
}

std::optional<Number> ParseNumber(absl::string_view text) {
  if (text == "true" || text == "false") return int64_t{text == "true"};
  if (text == "-0") return -0.0;
  if (int64_t value = 0; ParseWhole(text, value)) return value;
  if (uint64_t value = 0; ParseWhole(text, value)) return value;
  if (double value = 0; ParseWhole(text, value)) return value;
  return ParseComplex(text);
}

std::string NumberText(Number number, DType type) {
  const double real = ToDouble(number);
  if (IsComplex(type) || std::holds_alternative<std::complex<double>>(number)) {
    const std::string imaginary = NumberText(ToComplex(number).imag(), PartType(type));
    return absl::StrCat(NumberText(real, PartType(type)), imaginary[0] == '-' ? "" : "+", imaginary,
                        "j");
  }
  if (type == DType::kPred) return real != 0 ? "true" : "false";
  if (std::isnan(real)) return "nan";
  std::array<char, 32> text{};
  const auto print = [&](auto value) {
    return std::string(text.data(), std::to_chars(text.begin(), text.end(), value).ptr);
  };
  if (IsFloat(type) && type != DType::kF64) return print(static_cast<float>(real));
  if (const auto* value = std::get_if<int64_t>(&number)) return print(*value);
  if (const auto* value = std::get_if<uint64_t>(&number)) return print(*value);
  return print(real);
}

Number Lowest(DType type) { return RangeEnd(type, /*highest=*/false); }

Number Highest(DType type) { return RangeEnd(type, /*highest=*/true); }

Number LoadNumber(DType type, const void* element) {
  return VisitType(type, [&]<class T>(T) { return ToNumber(*static_cast<const T*>(element)); });
}

absl::Status StoreNumber(Number number, DType type, void* element) {
  const bool stored = VisitType(type, [&]<class T>(T) {
    const std::optional<T> value = Checked<T>(number);
    if (value) *static_cast<T*>(element) = *value;
    return value.has_value();
  });
  REQUIRE(stored, TypeName(type), " cannot hold ", NumberText(number));
  return absl::OkStatus();
}

}  // namespace tpusim
