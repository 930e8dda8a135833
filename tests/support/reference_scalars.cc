#include "tests/support/reference_scalars.h"

#include <cmath>
#include <compare>
#include <stdexcept>

namespace tpusim::reference {
namespace {

using enum Opcode;

[[noreturn]] void Unsupported(Opcode opcode) {
  throw std::logic_error(absl::StrCat("the evaluator has no ", OpcodeName(opcode)));
}

// In 128 bits nothing overflows. The caller wraps the result round.
using Wide = __int128;
using Complex = std::complex<double>;

Wide Whole(Number integer) {
  if (const auto* value = std::get_if<uint64_t>(&integer)) return *value;
  return std::get<int64_t>(integer);
}

bool IsWhole(Number number) {
  return std::holds_alternative<int64_t>(number) || std::holds_alternative<uint64_t>(number);
}

long double Exactly(Number number) {
  return IsWhole(number) ? static_cast<long double>(Whole(number)) : ToDouble(number);
}

// Arithmetic reads and writes a subnormal f32 or f64 as zero. Those of f16 are normal in f32.
double Flushed(double value, DType type) {
  const double smallest =
      type == DType::kF64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return std::abs(value) < smallest ? std::copysign(0.0, value) : value;
}

Complex OnComplex(Opcode opcode, Complex a, Complex b) {
  // clang-format off
  switch (opcode) {
    case kAbs: return std::abs(a);
    case kAcos: return std::acos(a);
    case kAcosh: return std::acosh(a);
    case kAdd: return a + b;
    case kAsin: return std::asin(a);
    case kAsinh: return std::asinh(a);
    case kAtan: return std::atan(a);
    case kAtanh: return std::atanh(a);
    case kCos: return std::cos(a);
    case kCosh: return std::cosh(a);
    case kDivide: return a / b;
    case kExp: return std::exp(a);
    case kExp2: return std::pow(2.0, a);
    case kExpm1: return 2.0 * std::exp(a / 2.0) * std::sinh(a / 2.0);
    case kLog: return std::log(a);
    case kLog1p: return std::log(a + 1.0);
    case kLog2: return std::log(a) / std::log(2.0);
    case kLogistic: return 1.0 / (std::exp(-a) + 1.0);
    case kMultiply: return a * b;
    case kNegate: return -a;
    case kPower: return std::pow(a, b);
    case kRsqrt: return 1.0 / std::sqrt(a);
    case kSign: return a == 0.0 ? a : a / std::abs(a);
    case kSin: return std::sin(a);
    case kSinh: return std::sinh(a);
    case kSqrt: return std::sqrt(a);
    case kSubtract: return a - b;
    case kTan: return std::tan(a);
    case kTanh: return std::tanh(a);
    default: Unsupported(opcode);
  }
  // clang-format on
}

double OnFloats(Opcode opcode, double a, double b) {
  // clang-format off
  switch (opcode) {
    case kAbs: return std::abs(a);
    case kAcos: return std::acos(a);
    case kAcosh: return std::acosh(a);
    case kAdd: return a + b;
    case kAsin: return std::asin(a);
    case kAsinh: return std::asinh(a);
    case kAtan: return std::atan(a);
    case kAtan2: return std::atan2(a, b);
    case kAtanh: return std::atanh(a);
    case kCbrt: return std::cbrt(a);
    case kCeil: return std::ceil(a);
    case kCos: return std::cos(a);
    case kCosh: return std::cosh(a);
    case kDivide: return a / b;
    case kErf: return std::erf(a);
    case kExp: return std::exp(a);
    case kExp2: return std::exp2(a);
    case kExpm1: return std::expm1(a);
    case kFloor: return std::floor(a);
    case kIsFinite: return std::isfinite(a) ? 1 : 0;
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kLog2: return std::log2(a);
    case kLogistic: return 1 / (1 + std::exp(-a));
    case kMaximum: return std::isunordered(a, b) ? a + b : std::is_lt(std::strong_order(a, b)) ? b : a;
    case kMinimum: return std::isunordered(a, b) ? a + b : std::is_lt(std::strong_order(a, b)) ? a : b;
    case kMultiply: return a * b;
    case kNegate: return -a;
    case kPower: return std::pow(a, b);
    case kRemainder: return std::fmod(a, b);
    case kRoundAway: return std::round(a);
    case kRoundEven: return std::nearbyint(a);
    case kRsqrt: return 1 / std::sqrt(a);
    case kSign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case kSin: return std::sin(a);
    case kSinh: return std::sinh(a);
    case kSqrt: return std::sqrt(a);
    case kSubtract: return a - b;
    case kTan: return std::tan(a);
    case kTanh: return std::tanh(a);
    default: Unsupported(opcode);
  }
  // clang-format on
}

Wide Power(Wide base, Wide exponent) {
  if (exponent < 0) return base == 1 ? 1 : base == -1 ? 1 - 2 * (exponent & 1) : 0;
  if (exponent == 0) return 1;
  const auto half = static_cast<uint64_t>(Power(base, exponent / 2));
  const uint64_t wrapped = half * half * (exponent % 2 == 0 ? 1 : static_cast<uint64_t>(base));
  return wrapped;
}

Wide OnIntegers(Opcode opcode, DType type, Wide a, Wide b) {
  const int width = type == DType::kPred ? 1 : BitWidth(type);
  const Wide range = Wide{1} << width;
  const auto as_unsigned = static_cast<uint64_t>(a & (range - 1));
  const Wide as_signed = as_unsigned >= range / 2 ? as_unsigned - range : as_unsigned;
  const bool shifts_out = b < 0 || b >= width;
  // clang-format off
  switch (opcode) {
    case kAbs: return a < 0 ? -a : a;
    case kAdd: return a + b;
    case kAnd: return a & b;
    case kClz: return width - static_cast<int>(std::bit_width(as_unsigned));
    case kDivide: return b == 0 ? -1 : a / b;
    case kMaximum: return std::max(a, b);
    case kMinimum: return std::min(a, b);
    case kMultiply: return static_cast<uint64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case kMulhi: return IsSigned(type) ? a * b >> width : static_cast<Wide>(static_cast<__uint128_t>(a) * static_cast<__uint128_t>(b) >> width);
    case kNegate: return -a;
    case kNot: return range - 1 - as_unsigned;
    case kOr: return a | b;
    case kPopcnt: return std::popcount(as_unsigned);
    case kPower: return Power(a, b);
    case kRemainder: return b == 0 ? a : a % b;
    case kShiftLeft: return shifts_out ? 0 : as_unsigned << b;
    case kShiftRightArithmetic: return as_signed >> (shifts_out ? width - 1 : b);
    case kShiftRightLogical: return shifts_out ? 0 : as_unsigned >> b;
    case kSign: return a > 0 ? 1 : a < 0 ? -1 : 0;
    case kSubtract: return a - b;
    case kXor: return a ^ b;
    default: Unsupported(opcode);
  }
  // clang-format on
}

bool Holds(const Attributes& attrs, Number a, Number b) {
  if (std::holds_alternative<Complex>(a)) return (a == b) == (attrs.direction == Direction::kEq);
  const std::partial_ordering order = attrs.total_order && std::holds_alternative<double>(a)
                                          ? std::strong_order(ToDouble(a), ToDouble(b))
                                          : Exactly(a) <=> Exactly(b);
  const std::array by_direction{std::is_eq(order),   std::is_neq(order), std::is_lt(order),
                                std::is_lteq(order), std::is_gt(order),  std::is_gteq(order)};
  return by_direction[static_cast<int>(attrs.direction)];
}

Number Arithmetic(Opcode opcode, DType type, Number a, Number b) {
  if (IsComplex(type)) return OnComplex(opcode, ToComplex(a), ToComplex(b));
  if (IsFloat(type))
    return OnFloats(opcode, Flushed(ToDouble(a), type), Flushed(ToDouble(b), type));
  return static_cast<uint64_t>(OnIntegers(opcode, type, Whole(a), Whole(b)));
}

}  // namespace

Number Cast(Number number, DType type) {
  if (IsComplex(type)) {
    return Complex(ToDouble(Cast(IsWhole(number) ? number : ToDouble(number), PartType(type))),
                   ToDouble(Cast(ToComplex(number).imag(), PartType(type))));
  }
  const long double exact = Exactly(number);
  if (type == DType::kPred) return uint64_t{exact != 0};
  if (type == DType::kF64) return Flushed(static_cast<double>(exact), type);
  if (IsFloat(type)) {
    // XLA takes an integer to a narrow float by way of f32.
    const double value =
        Flushed(IsWhole(number) ? static_cast<float>(exact) : ToDouble(number), type);
    return VisitRealType(type, [&]<class T>(T) { return Widen(Narrow<T>(value)); });
  }
  const Wide range = Wide{1} << BitWidth(type);
  const Wide lowest = IsSigned(type) ? -range / 2 : 0;
  Wide whole = 0;
  if (IsWhole(number)) {
    whole = lowest + ((Whole(number) - lowest) & (range - 1));
  } else if (!std::isnan(exact)) {
    whole = static_cast<Wide>(std::clamp<long double>(exact, lowest, lowest + range - 1));
  }
  return IsSigned(type) ? Number(static_cast<int64_t>(whole)) : static_cast<uint64_t>(whole);
}

Number ApplyElementwise(const Instruction& op, absl::Span<const Number> in) {
  const DType type = op.shape().type;
  switch (op.opcode) {
    case kConvert:
      return Cast(in[0], type);
    case kComplex:
      return Complex(ToDouble(in[0]), ToDouble(in[1]));
    case kReal:
      return ToDouble(in[0]);
    case kImag:
      return ToComplex(in[0]).imag();
    case kCompare:
      return uint64_t{Holds(op.attrs(), in[0], in[1])};
    case kSelect:
      return Whole(in[0]) != 0 ? in[1] : in[2];
    case kClamp:
      return Cast(
          Arithmetic(kMinimum, type, Cast(Arithmetic(kMaximum, type, in[0], in[1]), type), in[2]),
          type);
    default:
      return Cast(Arithmetic(op.opcode, op.operands[0].type(), in.front(), in.back()), type);
  }
}

Numbers CallOnScalars(const Computation& function, const Numbers& arguments) {
  Numbers by_id(function.size());
  for (size_t i = 0; i < arguments.size(); ++i) by_id[function.parameters[i]->id] = arguments[i];
  for (const Instruction& op : function.instructions()) {
    absl::InlinedVector<Number, 3> in;
    for (Value operand : op.operands) in.push_back(by_id[operand->id]);
    if (op.opcode == kConstant) {
      by_id[op.id] = Cast(op.attrs().literal.at(0), op.shape().type);
    } else if (op.opcode != kParameter) {
      by_id[op.id] = ApplyElementwise(op, in);
    }
  }
  Numbers results;
  for (Value result : function.results) results.push_back(by_id[result->id]);
  return results;
}

}  // namespace tpusim::reference
