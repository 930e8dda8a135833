// The inverse functions and tanh follow Kahan, "Branch cuts for complex elementary functions", and
// the quotient follows Smith. None of them squares a number that may be large.
#include "runtime/passes/complex_arithmetic.h"

#include <cmath>
#include <numbers>

namespace tpusim {
namespace {

using enum Opcode;

// A real array, on which C++ arithmetic writes instructions.
struct Real {
  Builder* b;
  Value value;

  Real Like(double number) const { return {b, b->Like(value, number)}; }
};

Real Apply(Opcode opcode, Real x) { return {x.b, x.b->Op(opcode, {x.value})}; }
Real Apply(Opcode opcode, Real x, Real y) { return {x.b, x.b->Op(opcode, {x.value, y.value})}; }
Real Abs(Real x) { return Apply(kAbs, x); }
Real operator-(Real x) { return Apply(kNegate, x); }
Real operator+(Real x, Real y) { return Apply(kAdd, x, y); }
Real operator-(Real x, Real y) { return Apply(kSubtract, x, y); }
Real operator*(Real x, Real y) { return Apply(kMultiply, x, y); }
Real operator/(Real x, Real y) { return Apply(kDivide, x, y); }
Real operator+(Real x, double y) { return x + x.Like(y); }
Real operator*(Real x, double y) { return x * x.Like(y); }

Real Test(Direction direction, Real x, Real y) {
  return {x.b, x.b->Compare(direction, x.value, y.value)};
}
Real Less(Real x, Real y) { return Test(Direction::kLt, x, y); }
Real Equals(Real x, double y) { return Test(Direction::kEq, x, x.Like(y)); }
Real If(Real test, Real x, Real y) { return {x.b, x.b->Select(test.value, x.value, y.value)}; }

// `size` with the sign of x, which may be that of -0.
Real WithSignOf(Real x, Real size) {
  const Value negative = x.b->Op(kCompare, {x.value, x.Like(0).value},
                                 {.direction = Direction::kLt, .total_order = true});
  return If({x.b, negative}, -size, size);
}

// x y, where a y of zero wins over an infinite x.
Real Scale(Real x, Real y) { return If(Equals(y, 0), If(Less(x, x.Like(0)), -y, y), x * y); }

struct Complex {
  Real x, y;
};

Complex operator-(Complex z) { return {-z.x, -z.y}; }
Complex operator+(Complex z, Complex w) { return {z.x + w.x, z.y + w.y}; }
Complex operator-(Complex z, Complex w) { return {z.x - w.x, z.y - w.y}; }
Complex operator+(Complex z, double w) { return {z.x + w, z.y}; }
Complex operator*(Complex z, double w) { return {z.x * w, z.y * w}; }
Complex operator*(Complex z, Complex w) { return {z.x * w.x - z.y * w.y, z.x * w.y + z.y * w.x}; }
Complex TimesI(Complex z) { return {-z.y, z.x}; }
Complex OverI(Complex z) { return {z.y, -z.x}; }
Complex RealLike(Complex z, double x) { return {z.x.Like(x), z.x.Like(0)}; }
Complex If(Real test, Complex z, Complex w) { return {If(test, z.x, w.x), If(test, z.y, w.y)}; }
Real IsZero(Complex z) { return Apply(kAnd, Equals(z.x, 0), Equals(z.y, 0)); }

Real IsInfinite(Complex z) {
  return Apply(kOr, Equals(Abs(z.x), HUGE_VAL), Equals(Abs(z.y), HUGE_VAL));
}

Complex operator/(Complex z, Complex w) {
  // Both are turned by a quarter where that makes the divisor's real part the larger.
  const Real turns = Less(Abs(w.x), Abs(w.y));
  const Complex above = If(turns, OverI(z), z);
  const Complex below = If(turns, OverI(w), w);
  const Real ratio = If(IsZero(w), w.x.Like(0), below.y / below.x);
  const Real size = below.x + below.y * ratio;
  return {(above.x + Scale(above.y, ratio)) / size, (above.y - Scale(above.x, ratio)) / size};
}

// |z| is larger * sqrt(1 + ratio_squared).
struct Magnitude {
  Real larger, ratio_squared;
};

Magnitude MagnitudeOf(Complex z) {
  const Real larger = Apply(kMaximum, Abs(z.x), Abs(z.y));
  const Real ratio = Apply(kMinimum, Abs(z.x), Abs(z.y)) / larger;
  return {If(IsInfinite(z), larger.Like(HUGE_VAL), larger),
          If(Test(Direction::kEq, ratio, ratio), ratio * ratio, ratio.Like(0))};
}

Real Abs(Complex z) {
  const auto [larger, ratio_squared] = MagnitudeOf(z);
  return larger * Apply(kSqrt, ratio_squared + 1);
}

Complex Polar(Real size, Real angle) {
  return {size * Apply(kCos, angle), Scale(size, Apply(kSin, angle))};
}

Complex Exp(Complex z) { return Polar(Apply(kExp, z.x), z.y); }

Complex Expm1(Complex z) {
  const Real half_sine = Apply(kSin, z.y * 0.5);
  return {Apply(kExpm1, z.x) * Apply(kCos, z.y) - half_sine * half_sine * 2, Exp(z).y};
}

Complex Log(Complex z) {
  const auto [larger, ratio_squared] = MagnitudeOf(z);
  return {Apply(kLog, larger) + Apply(kLog1p, ratio_squared) * 0.5, Apply(kAtan2, z.y, z.x)};
}

Complex Log1p(Complex z) {
  const Complex plain = Log(z + 1);
  const Real near_zero = Apply(kLog1p, z.x * (z.x + 2) + z.y * z.y) * 0.5;
  return {If(Less(Abs(z.x) + Abs(z.y), z.x.Like(0.5)), near_zero, plain.x), plain.y};
}

Complex Sqrt(Complex z) {
  const Real larger = Apply(kSqrt, Abs(z.x) * 0.5 + Abs(z * 0.5));
  const Real smaller = If(Equals(larger, 0), larger, Abs(z.y) / (larger * 2));
  const Complex root = If(Less(z.x, z.x.Like(0)), {smaller, larger}, Complex{larger, smaller});
  const Complex size = If(Equals(Abs(z.y), HUGE_VAL), {Abs(z.y), Abs(z.y)}, root);
  return {size.x, WithSignOf(z.y, size.y)};
}

Complex Power(Complex z, Complex w) {
  const Real vanishes = Apply(kAnd, IsZero(z), Less(w.x.Like(0), w.x));
  return If(IsZero(w), RealLike(z, 1), If(vanishes, RealLike(z, 0), Exp(w * Log(z))));
}

Complex Sinh(Complex z) {
  return {Apply(kSinh, z.x) * Apply(kCos, z.y), Scale(Apply(kCosh, z.x), Apply(kSin, z.y))};
}

Complex Cosh(Complex z) {
  return {Apply(kCosh, z.x) * Apply(kCos, z.y), Scale(Apply(kSinh, z.x), Apply(kSin, z.y))};
}

Complex Tanh(Complex z) {
  constexpr double kSaturated = 20;
  const Real tangent = Apply(kTan, z.y);
  const Real secant_squared = tangent * tangent + 1;
  const Real sinh = Apply(kSinh, z.x);
  const Real below = secant_squared * sinh * sinh + 1;
  const Real real = secant_squared * Apply(kCosh, z.x) * sinh / below;
  return {If(Less(z.x.Like(kSaturated), Abs(z.x)), Apply(kSign, z.x), real), tangent / below};
}

Complex Asin(Complex z) {
  const Complex p = Sqrt(-z + 1);
  const Complex q = Sqrt(z + 1);
  return {Apply(kAtan2, z.x, p.x * q.x - p.y * q.y), Apply(kAsinh, p.x * q.y - p.y * q.x)};
}

Complex Acos(Complex z) { return {Apply(kAtan2, Sqrt(-z + 1).x, Sqrt(z + 1).x) * 2, -Asin(z).y}; }

Complex Acosh(Complex z) {
  const Complex angle = Acos(z);
  return {Abs(angle.y), WithSignOf(z.y, angle.x)};
}

Complex Atanh(Complex z) { return (Log1p(z) - Log1p(-z)) * 0.5; }

// A unary op's operand is both z and w.
std::optional<Complex> Evaluate(Opcode opcode, Complex z, Complex w) {
  // clang-format off
  switch (opcode) {
    case kAbs:      return Complex{Abs(z), z.y};
    case kAcos:     return Acos(z);
    case kAcosh:    return Acosh(z);
    case kAdd:      return z + w;
    case kAsin:     return Asin(z);
    case kAsinh:    return OverI(Asin(TimesI(z)));
    case kAtan:     return OverI(Atanh(TimesI(z)));
    case kAtan2:    return OverI(Log((w + TimesI(z)) / Sqrt(w * w + z * z)));
    case kAtanh:    return Atanh(z);
    case kCos:      return Cosh(TimesI(z));
    case kCosh:     return Cosh(z);
    case kDivide:   return z / w;
    case kExp:      return Exp(z);
    case kExp2:     return Polar(Apply(kExp2, z.x), z.y * std::numbers::ln2);
    case kExpm1:    return Expm1(z);
    case kLog:      return Log(z);
    case kLog1p:    return Log1p(z);
    case kLog2:     return Log(z) * std::numbers::log2e;
    case kLogistic: return RealLike(z, 1) / (Exp(-z) + 1);
    case kMultiply: return z * w;
    case kNegate:   return -z;
    case kPower:    return Power(z, w);
    case kRsqrt:    return RealLike(z, 1) / Sqrt(z);
    case kSign:     return If(IsZero(z), z, {z.x / Abs(z), z.y / Abs(z)});
    case kSin:      return OverI(Sinh(TimesI(z)));
    case kSinh:     return Sinh(z);
    case kSqrt:     return Sqrt(z);
    case kSubtract: return z - w;
    case kTan:      return OverI(Tanh(TimesI(z)));
    case kTanh:     return Tanh(z);
    default:        return std::nullopt;
  }
  // clang-format on
}

}  // namespace

ComplexParts ComplexArithmetic(Opcode opcode, absl::Span<const ComplexParts> operands, Builder& b) {
  const auto wrap = [&](ComplexParts z) { return Complex{{&b, z.real}, {&b, z.imaginary}}; };
  if (const auto result = Evaluate(opcode, wrap(operands.front()), wrap(operands.back())))
    return {result->x.value, result->y.value};
  const Value failed = b.Fail(Invalid(OpcodeName(opcode), " is not defined on complex numbers"));
  return {failed, failed};
}

}  // namespace tpusim
