// `rng` draws from a state that HLO does not show. This pass makes the state a value, and passes it
// from one draw to the next, through loops and branches:
//
//   a = f32[8] rng(0, 1)        state = {key, 0, the core's number}
//   b = f32[8] rng(0, 1)   =>   (state, bits) = rng-bit-generator(state), a = a function of bits
//                               (state, bits) = rng-bit-generator(state), b = ...
//
// The key is a new last parameter. So the draws differ by key, core and iteration, and not by
// thread.
#include <numbers>

#include "ops/builder/builder.h"
#include "runtime/passes/passes.h"

namespace tpusim {
namespace {

using enum Opcode;

const Shape& StateShape() {
  static const Shape shape(DType::kU64, {3});
  return shape;
}

class RngExpander {
 public:
  absl::StatusOr<ComputationPtr> ExpandEntry(const Computation& entry) {
    const Values arguments = b_.ParametersLike(entry);
    Values words{b_.Parameter({DType::kU64, {}}), b_.Scalar(DType::kU64, 0.0),
                 b_.Convert(b_.Op(kCoreId, {}), DType::kU64)};
    for (Value& word : words) word = b_.Reshape(word, {1});
    state_ = b_.Concatenate(words, 0);
    return b_.Finish(Rebuild(entry, arguments));
  }

 private:
  // The state is the last parameter, and the last result. A loop's condition cannot hand it on, so
  // it draws under another key, and the body moves the counter in any case.
  absl::StatusOr<ComputationPtr> ExpandCallee(const Computation& callee, bool is_condition) {
    const Values arguments = b_.ParametersLike(callee);
    state_ = b_.Parameter(StateShape());
    if (is_condition) state_ = b_.Op(kNot, {state_});
    Values results = Rebuild(callee, arguments);
    Bits(DType::kU32, {});
    if (!is_condition) results.push_back(state_);
    return b_.Finish(results);
  }

  Values Rebuild(const Computation& computation, ValueSpan arguments) {
    return b_.Rebuild(computation, arguments, [&](const Instruction& op, Values operands) {
      if (op.opcode == kRng) return Values{Draw(op, operands[0], operands[1])};
      const auto draws = [](const ComputationPtr& callee) { return callee->Contains(kRng); };
      return IsControlFlow(op.opcode) && std::ranges::any_of(op.called, draws)
                 ? WithState(op, operands)
                 : b_.Copy(op, operands);
    });
  }

  Values WithState(const Instruction& op, const Values& operands) {
    const bool is_loop = op.opcode == kWhile;
    Instruction copy{op.opcode, operands, op.shapes, op.attributes};
    copy.shapes.push_back(StateShape());
    if (is_loop) copy.operands.push_back(state_);
    for (size_t i = 0, end = 1; i < op.called.size(); ++i) {
      absl::StatusOr<ComputationPtr> callee =
          RngExpander().ExpandCallee(*op.called[i], is_loop && i == 0);
      if (!callee.ok()) return {b_.Adopt(callee.status())};
      copy.called.push_back(*std::move(callee));
      end += copy.called.back()->parameters.size();
      if (!is_loop) copy.operands.insert(copy.operands.begin() + end - 1, state_);
    }
    Values results = b_.Add(std::move(copy));
    state_ = results.back();
    results.pop_back();
    return results;
  }

  Value Bits(DType type, IntSpan dims) {
    Instruction draw{kRngBitGenerator, {state_}, {StateShape(), Shape(type, dims)}};
    draw.set_attrs({.algorithm = "rng_philox"});
    const Values results = b_.Add(std::move(draw));
    state_ = results[0];
    return results[1];
  }

  // f32 or f64 in [0, 1), from as many bits as it holds.
  Value Unit(DType type, IntSpan dims) {
    const int digits = InfoOf(type).mantissa_bits + 1;
    const Value bits = Bits(type == DType::kF64 ? DType::kU64 : DType::kU32, dims);
    const Value whole = b_.Convert(
        b_.Op(kShiftRightLogical, {bits, b_.Like(bits, int64_t{BitWidth(type) - digits})}), type);
    return Times(whole, std::ldexp(1.0, -digits));
  }

  Value Times(Value x, double factor) { return b_.Op(kMultiply, {x, b_.Like(x, factor)}); }

  // Box and Muller's transform.
  Value StandardNormal(DType type, IntSpan dims) {
    const Value radius = b_.Op(kSqrt, {Times(b_.Op(kLog1p, {Times(Unit(type, dims), -1)}), -2)});
    return b_.Op(kMultiply, {radius, b_.Op(kCos, {Times(Unit(type, dims), 2 * std::numbers::pi)})});
  }

  // The operands are a mean and a standard deviation, or the ends of [low, high).
  Value Draw(const Instruction& op, Value first, Value second) {
    const DType type = op.shape().type;
    const Dims& dims = op.shape().dims;
    const DType wide = IsFloat(type) ? LaneType(type) : DType::kU64;
    const auto spread = [&](Value scalar) { return b_.Broadcast(scalar, FixedSizes(dims), {}); };
    const Value start = spread(b_.Convert(first, wide));
    const Value other = spread(b_.Convert(second, wide));
    const auto from_start = [&](Opcode opcode, Value x, Value y) {
      return b_.Convert(b_.Op(kAdd, {start, b_.Op(opcode, {x, y})}), type);
    };
    if (op.attrs().distribution == "rng_normal")
      return from_start(kMultiply, StandardNormal(wide, dims), other);
    const Value range = b_.Op(kSubtract, {other, start});
    const Value value = IsFloat(type) ? from_start(kMultiply, Unit(wide, dims), range)
                                      : from_start(kRemainder, Bits(wide, dims), range);
    // Rounding may reach `high`, and the range may be empty.
    const Value inside = b_.Op(kAnd, {b_.Compare(Direction::kLt, value, spread(second)),
                                      b_.Compare(Direction::kGe, value, spread(first))});
    return b_.Select(inside, value, spread(first));
  }

  Builder b_;
  Value state_;
};

}  // namespace

absl::Status ExpandStatefulRng(Module& module, const PassContext& /*context*/) {
  if (!module.entry->Contains(kRng)) return absl::OkStatus();
  ASSIGN_OR_RETURN(module.entry, RngExpander().ExpandEntry(*module.entry));
  return absl::OkStatus();
}

}  // namespace tpusim
