#include "sim/check/draws.h"

#include "ops/builder/builder.h"

namespace tpusim {
namespace {

using Kinds = absl::InlinedVector<Randomness, 2>;

bool IsBits(DType type) { return InfoOf(type).kind == TypeKind::kUnsigned; }

// Random bits stay so while they are unsigned. A generator on constants makes them from nothing.
Randomness KindOf(Value result, Randomness operands) {
  const bool mixes = result->opcode == Opcode::kXor || result->opcode == Opcode::kRngBitGenerator;
  if (!IsBits(result.type())) return std::min(operands, Randomness::kData);
  return mixes && operands == Randomness::kNone ? Randomness::kKey : operands;
}

ValueMap<Randomness> Classify(const Computation& computation,
                              absl::Span<const Randomness> parameters);

// What each computation of a loop or a branch gets.
std::vector<Kinds> ArgumentsOf(const Instruction& op, const ValueMap<Randomness>& kinds) {
  std::vector<Kinds> arguments;
  if (op.opcode == Opcode::kConditional) {
    for (int i = 0; i < std::ssize(op.called); ++i)
      arguments.push_back(kinds.Get(BranchArguments(op, i)));
    return arguments;
  }
  const Computation& body = *op.called[1];
  for (Kinds state = kinds.Get(op.operands);;) {
    Kinds next = Classify(body, state).Get(body.results);
    std::ranges::transform(next, state, next.begin(), std::ranges::max);
    if (next == state) return {state, state};
    state = std::move(next);
  }
}

ValueMap<Randomness> Classify(const Computation& computation,
                              absl::Span<const Randomness> parameters) {
  ValueMap<Randomness> kinds(computation);
  kinds.Set(computation.parameters, parameters);
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter) continue;
    if (op.opcode == Opcode::kWhile) {
      kinds.Set(op.results(), ArgumentsOf(op, kinds)[1]);
      continue;
    }
    Randomness operands = Randomness::kNone;
    for (Value operand : op.operands) operands = std::max(operands, kinds[operand]);
    for (Value result : op.results()) kinds[result] = KindOf(result, operands);
  }
  return kinds;
}

class Holder {
 public:
  explicit Holder(uint8_t byte) : byte_(byte) {}

  bool found_draws() const { return found_draws_; }

  absl::StatusOr<ComputationPtr> Hold(const Computation& computation,
                                      absl::Span<const Randomness> parameters) {
    const ValueMap<Randomness> kinds = Classify(computation, parameters);
    Builder b;
    return b.Finish(b.Rebuild(
        computation, b.ParametersLike(computation), [&](const Instruction& op, Values operands) {
          if (IsControlFlow(op.opcode)) return HoldCallees(op, std::move(operands), kinds, b);
          Values results = b.Copy(op, std::move(operands));
          // Generators end in one of these. Replacing them all leaves nothing of the rounds to
          // compute.
          const bool may_draw = op.opcode == Opcode::kXor || op.opcode == Opcode::kAdd ||
                                op.opcode == Opcode::kRngBitGenerator;
          for (Value result : op.results()) {
            if (op.opcode == Opcode::kRng) {
              results[result.index] = Between(results[result.index], b);
            } else if (may_draw && kinds[result] == Randomness::kKey) {
              results[result.index] = Bits(results[result.index], b);
            }
          }
          return results;
        }));
  }

 private:
  Values HoldCallees(const Instruction& op, Values operands, const ValueMap<Randomness>& kinds,
                     Builder& b) {
    Instruction copy{op.opcode, std::move(operands), op.shapes, op.attributes};
    const std::vector<Kinds> arguments = ArgumentsOf(op, kinds);
    for (size_t i = 0; i < op.called.size(); ++i) {
      absl::StatusOr<ComputationPtr> held = Hold(*op.called[i], arguments[i]);
      if (!held.ok()) return {b.Adopt(held.status())};
      copy.called.push_back(*std::move(held));
    }
    return b.Add(std::move(copy));
  }

  Value Bits(Value like, Builder& b) {
    found_draws_ = true;
    const uint64_t pattern = byte_ * uint64_t{0x0101010101010101};
    return b.Like(like, pattern >> (64 - BitWidth(like.type())));
  }

  // `rng` takes the ends of its range, or a mean and a deviation.
  Value Between(Value draw, Builder& b) {
    found_draws_ = true;
    const Value share = b.Scalar(DType::kF32, byte_ / 255.0);
    const Value low = b.Convert(draw->operands[0], DType::kF32);
    const Value range = b.Op(Opcode::kSubtract, {b.Convert(draw->operands[1], DType::kF32), low});
    const Value value = b.Op(Opcode::kAdd, {low, b.Op(Opcode::kMultiply, {range, share})});
    return b.Splat(b.Convert(value, draw.type()), draw);
  }

  const uint8_t byte_;
  bool found_draws_ = false;
};

}  // namespace

absl::StatusOr<ComputationPtr> HoldDraws(const Computation& entry,
                                         absl::Span<const Randomness> parameters, uint8_t byte) {
  Holder holder(byte);
  ASSIGN_OR_RETURN(ComputationPtr held, holder.Hold(entry, parameters));
  return holder.found_draws() ? held : nullptr;
}

}  // namespace tpusim
