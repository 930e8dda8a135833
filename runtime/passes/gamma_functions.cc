// Stirling's series is as good as f64 from 10 on. So -2.5 is first reflected to 3.5, and that is
// moved up by gamma(3.5) = gamma(13.5) / (3.5 x 4.5 x ... x 12.5).
#include "runtime/passes/gamma_functions.h"

#include <cmath>
#include <numbers>

namespace tpusim {
namespace {

constexpr int kShift = 10;

class GammaSeries {
 public:
  GammaSeries(Value x, Builder& b)
      : b_(b),
        x_(x),
        is_reflected_(b.Compare(Direction::kLt, x, b.Like(x, 0.5))),
        z_(b.Select(is_reflected_, Minus(Splat(1), x), x)),
        is_shifted_(b.Compare(Direction::kLt, z_, Splat(kShift))),
        w_(b.Select(is_shifted_, Plus(z_, Splat(kShift)), z_)),
        angle_(Times(Minus(x, b.Op(Opcode::kRoundEven, {x})), Splat(std::numbers::pi))) {}

  Value LogGamma() {
    Value product = z_;
    for (int i = 1; i < kShift; ++i) product = Times(product, Plus(z_, Splat(i)));
    const Value tail =
        Series({1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360});
    Value y = Plus(Times(Minus(w_, Splat(0.5)), Minus(Log(w_), Splat(1))),
                   Plus(Over(tail, w_), Splat((std::log(2 * std::numbers::pi) - 1) / 2)));
    y = b_.Select(is_shifted_, Minus(y, Log(product)), y);
    const Value sine = b_.Op(Opcode::kAbs, {b_.Op(Opcode::kSin, {angle_})});
    const Value reflected = Minus(Minus(Splat(std::log(std::numbers::pi)), Log(sine)), y);
    return b_.Select(b_.Op(Opcode::kAnd, {is_reflected_, b_.Op(Opcode::kIsFinite, {x_})}),
                     reflected, y);
  }

  Value Digamma() {
    Value sum = Splat(0);
    for (int i = 0; i < kShift; ++i) sum = Plus(sum, Over(Splat(1), Plus(z_, Splat(i))));
    const Value tail = Series({1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760});
    Value y = Minus(Log(w_), Over(Plus(Splat(0.5), Over(tail, w_)), w_));
    y = b_.Select(is_shifted_, Minus(y, sum), y);
    const Value reflected = Minus(y, Over(Splat(std::numbers::pi), b_.Op(Opcode::kTan, {angle_})));
    const Value is_pole = b_.Op(Opcode::kAnd, {b_.Compare(Direction::kLt, x_, Splat(0)),
                                               b_.Compare(Direction::kEq, angle_, Splat(0))});
    return b_.Select(is_pole, Splat(std::nan("")), b_.Select(is_reflected_, reflected, y));
  }

 private:
  Value Splat(double value) { return b_.Like(x_, value); }
  Value Plus(Value a, Value c) { return b_.Op(Opcode::kAdd, {a, c}); }
  Value Minus(Value a, Value c) { return b_.Op(Opcode::kSubtract, {a, c}); }
  Value Times(Value a, Value c) { return b_.Op(Opcode::kMultiply, {a, c}); }
  Value Over(Value a, Value c) { return b_.Op(Opcode::kDivide, {a, c}); }
  Value Log(Value a) { return b_.Op(Opcode::kLog, {a}); }

  // c0 + c1 / w^2 + c2 / w^4 + ...
  Value Series(absl::Span<const double> coefficients) {
    if (coefficients.empty()) return Splat(0);
    return Plus(Splat(coefficients[0]), Over(Series(coefficients.subspan(1)), Times(w_, w_)));
  }

  Builder& b_;
  const Value x_, is_reflected_, z_, is_shifted_, w_, angle_;
};

}  // namespace

Value LogGamma(Value x, Builder& b) { return GammaSeries(x, b).LogGamma(); }

Value Digamma(Value x, Builder& b) { return GammaSeries(x, b).Digamma(); }

}  // namespace tpusim
