#include "ops/analysis/loops.h"

#include <cmath>

namespace tpusim {
namespace {

bool KeepsScalar(Opcode opcode) {
  return opcode == Opcode::kConvert || opcode == Opcode::kCopy || opcode == Opcode::kReshape;
}

std::optional<double> FoldBinary(Opcode opcode, double a, double b) {
  switch (opcode) {
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return b == 0 ? std::nullopt : std::optional(a / b);
    case Opcode::kMaximum:
      return std::max(a, b);
    case Opcode::kMinimum:
      return std::min(a, b);
    default:
      return std::nullopt;
  }
}

// A parameter plus a constant: how a body moves one element of its state.
struct Shifted {
  Value parameter;
  double offset = 0;
};

std::optional<Shifted> AsShifted(Value value, const Scalars& known) {
  double offset = 0;
  while (value->opcode != Opcode::kParameter) {
    const bool adds = value->opcode == Opcode::kAdd;
    int varying = 0;
    if (adds || value->opcode == Opcode::kSubtract) {
      varying = adds && known[value->operands[0]] ? 1 : 0;
      const Scalar step = known[value->operands[1 - varying]];
      if (!step) return std::nullopt;
      offset += adds ? *step : -*step;
    } else if (!KeepsScalar(value->opcode)) {
      return std::nullopt;
    }
    value = value->operands[varying];
  }
  return Shifted{value, offset};
}

// Sums and differences of inductions and constants are inductions.
ValueMap<std::optional<Induction>> FindInductions(
    const Computation& computation, const Scalars& known,
    absl::Span<const std::optional<Induction>> parameters) {
  ValueMap<std::optional<Induction>> found(computation);
  found.Set(computation.parameters, parameters);
  for (const Instruction& op : computation.instructions()) {
    if (op.shapes.size() != 1 || op.shape().elements() != 1) continue;
    const Value value{&op};
    if (known[value]) {
      found[value] = Induction{*known[value]};
    } else if (KeepsScalar(op.opcode) &&
               (IsFloat(value.type()) || !IsFloat(op.operands[0].type()))) {
      found[value] = found[op.operands[0]];
    } else if (op.opcode == Opcode::kAdd || op.opcode == Opcode::kSubtract) {
      const std::optional<Induction> a = found[op.operands[0]];
      const std::optional<Induction> b = found[op.operands[1]];
      const double sign = op.opcode == Opcode::kAdd ? 1 : -1;
      if (a && b) found[value] = {a->start + sign * b->start, a->step + sign * b->step};
    }
  }
  return found;
}

// How many of gap, gap + step, gap + 2 step... compare with 0 as asked, before one does not.
std::optional<double> CountWhile(Direction direction, double gap, double step) {
  if (direction == Direction::kGt) return CountWhile(Direction::kLt, -gap, -step);
  if (direction == Direction::kGe) return CountWhile(Direction::kLe, -gap, -step);
  if (direction == Direction::kEq)
    return gap != 0 ? 0 : step != 0 ? std::optional(1) : std::nullopt;
  if (direction == Direction::kLt ? gap >= 0 : direction == Direction::kLe ? gap > 0 : gap == 0) {
    return 0;
  }
  const double steps = -gap / step;
  if (!std::isfinite(steps) || steps < 0 || (direction != Direction::kNe && step < 0)) {
    return std::nullopt;
  }
  if (direction == Direction::kLt) return std::ceil(steps);
  if (direction == Direction::kLe) return std::floor(steps) + 1;
  return steps == std::floor(steps) ? std::optional(steps) : std::nullopt;
}

std::vector<Scalar> ConstantsAmong(ValueSpan values) {
  std::vector<Scalar> constants;
  for (Value value : values) {
    const bool known = value->opcode == Opcode::kConstant && value.shape().elements() == 1;
    constants.push_back(known ? Scalar(ToDouble(value->attrs().literal.at(0))) : std::nullopt);
  }
  return constants;
}

}  // namespace

Scalar FoldScalar(Value value, const Scalars& known) {
  if (value.shape().elements() != 1) return std::nullopt;
  const Attributes& attrs = value->attrs();
  const auto operand = [&](int i) { return known[value->operands[i]]; };
  std::optional<double> folded;
  if (value->opcode == Opcode::kConstant && attrs.literal.has_value()) {
    folded = ToDouble(attrs.literal.at(0));
  } else if (value->opcode == Opcode::kGetDimensionSize) {
    folded = static_cast<double>(value->operand_shape(0).dims[attrs.dimensions[0]]);
  } else if (value->opcode == Opcode::kOptBarrier ||
             (value->opcode == Opcode::kWhile && PassesThrough(*value.instruction, value.index))) {
    folded = operand(value.index);
  } else if (KeepsScalar(value->opcode)) {
    folded = operand(0);
  } else if (value->operands.size() == 2 && operand(0) && operand(1)) {
    folded = FoldBinary(value->opcode, *operand(0), *operand(1));
  }
  return folded && !IsFloat(value.type()) ? std::trunc(*folded) : folded;
}

Scalars FoldScalars(const Computation& computation, absl::Span<const Scalar> parameters) {
  Scalars known(computation);
  known.Set(ValueSpan(computation.parameters).first(parameters.size()), parameters);
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter) continue;
    for (Value result : op.results()) known[result] = FoldScalar(result, known);
  }
  return known;
}

bool PassesThrough(const Instruction& loop, size_t i) {
  const Computation& body = *loop.called[1];
  Value result = body.results[i];
  while (result->opcode == Opcode::kCopy || result->opcode == Opcode::kOptBarrier)
    result = result->operands[result.index];
  return result == body.parameters[i];
}

// What can fail or wait stays inside, since the loop may not run at all.
std::vector<bool> InvariantInstructions(const Computation& body) {
  std::vector<bool> invariant(body.size());
  for (size_t i = 0; i < body.parameters.size(); ++i)
    invariant[body.parameters[i]->id] = body.results[i] == body.parameters[i];
  for (const Instruction& op : body.instructions()) {
    if (op.opcode == Opcode::kParameter || op.op_class() == OpClass::kCollective ||
        IsControlFlow(op.opcode) || op.IsDynamic())
      continue;
    invariant[op.id] =
        std::ranges::all_of(op.operands, [&](Value operand) { return invariant[operand->id]; });
  }
  return invariant;
}

LoopAnalysis::LoopAnalysis(const Instruction& loop)
    : LoopAnalysis(loop, ConstantsAmong(loop.operands)) {}

LoopAnalysis::LoopAnalysis(const Instruction& loop, absl::Span<const Scalar> initial)
    : in_body_(*loop.called[1]) {
  const Computation& condition = *loop.called[0];
  const Computation& body = *loop.called[1];
  for (size_t i = 0; i < initial.size(); ++i)
    state_.push_back(PassesThrough(loop, i) ? initial[i] : std::nullopt);
  const Scalars known = FoldScalars(body, state_);
  std::vector<std::optional<Induction>> counters(initial.size());
  for (size_t i = 0; i < initial.size(); ++i) {
    const Scalar start = initial[i];
    if (!start) continue;
    const std::optional<Shifted> next = AsShifted(body.results[i], known);
    if (next && next->parameter == body.parameters[i]) counters[i] = {*start, next->offset};
  }
  in_body_ = FindInductions(body, known, counters);
  CountTrips(condition, FindInductions(condition, FoldScalars(condition, state_), counters));
}

std::optional<Sweep> LoopAnalysis::SweepOf(const Shape& whole, const Shape& slice,
                                           Value index) const {
  Shape row = whole;
  const auto rows = static_cast<double>(std::exchange(row.dims[0], 1));
  // A narrower counter could wrap round.
  if (slice != row || trips() != rows || index.type() != DType::kS32) return std::nullopt;
  if (InductionOf(index) == Induction{0, 1}) return Sweep::kUp;
  return InductionOf(index) == Induction{rows - 1, -1} ? std::optional(Sweep::kDown) : std::nullopt;
}

void LoopAnalysis::CountTrips(const Computation& condition, const Inductions& inductions) {
  // For each predicate in the condition, the iterations after which it is sure to be false.
  ValueMap<std::optional<double>> trips(condition);
  for (const Instruction& op : condition.instructions()) {
    if (op.opcode == Opcode::kCompare) {
      const std::optional<Induction> a = inductions[op.operands[0]];
      const std::optional<Induction> b = inductions[op.operands[1]];
      if (a && b)
        trips[{&op}] = CountWhile(op.attrs().direction, a->start - b->start, a->step - b->step);
    } else if (op.opcode == Opcode::kAnd || KeepsScalar(op.opcode)) {
      const std::optional<double> a = trips[op.operands.front()];
      const std::optional<double> b = trips[op.operands.back()];
      trips[{&op}] = a && b ? std::min(a, b) : std::max(a, b);
    }
  }
  max_trips_ = trips[condition.results[0]];
  is_exact_ = condition.root().opcode == Opcode::kCompare;
}

}  // namespace tpusim
