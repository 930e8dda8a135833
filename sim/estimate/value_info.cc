#include "sim/estimate/value_info.h"

#include <cmath>

#include "sim/estimate/real_shares.h"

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

std::optional<double> Fold(Value value, const ValueInfoMap& info) {
  if (value.shape().elements() != 1) return std::nullopt;
  const Attributes& attrs = value->attrs();
  const auto operand = [&](int i) { return info[value->operands[i]].constant; };
  std::optional<double> folded;
  if (value->opcode == Opcode::kConstant && attrs.literal.has_value()) {
    folded = ToDouble(attrs.literal.at(0));
  } else if (value->opcode == Opcode::kGetDimensionSize) {
    folded = static_cast<double>(value->operand_shape(0).dims[attrs.dimensions[0]]);
  } else if (value->opcode == Opcode::kOptBarrier) {
    folded = operand(value.index);
  } else if (KeepsScalar(value->opcode)) {
    folded = operand(0);
  } else if (value->operands.size() == 2 && operand(0) && operand(1)) {
    folded = FoldBinary(value->opcode, *operand(0), *operand(1));
  }
  return folded && !IsFloat(value.type()) ? std::trunc(*folded) : folded;
}

// The shares of a loop's or a conditional's results are those inside it.
void AdoptInnerShares(const Instruction& op, ValueInfoMap& info) {
  const bool loops = op.opcode == Opcode::kWhile;
  const Computation& inner = *op.called[loops ? 1 : 0];
  const ValueInfoMap inside =
      Analyze(inner, loops ? LoopStateInfo(op, info) : info.Get(BranchArguments(op, 0)));
  for (Value result : op.results()) {
    info[result].real = inside[inner.results[result.index]].real;
    if (loops && IsLoopInvariant(op, result.index)) info[result] = info[op.operands[result.index]];
  }
}

// A parameter plus a constant.
struct Counter {
  int64_t parameter = 0;
  double offset = 0;
};

std::optional<Counter> AsCounter(Value value, const Computation& computation,
                                 const ValueInfoMap& info) {
  double offset = 0;
  while (value->opcode != Opcode::kParameter) {
    const bool adds = value->opcode == Opcode::kAdd;
    int varying = 0;
    if (adds || value->opcode == Opcode::kSubtract) {
      varying = adds && info[value->operands[0]].constant ? 1 : 0;
      const std::optional<double> step = info[value->operands[1 - varying]].constant;
      if (!step) return std::nullopt;
      offset += adds ? *step : -*step;
    } else if (!KeepsScalar(value->opcode)) {
      return std::nullopt;
    }
    value = value->operands[varying];
  }
  const Values& parameters = computation.parameters;
  return Counter{std::ranges::find(parameters, value) - parameters.begin(), offset};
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

}  // namespace

double ValueInfo::RealShare() const {
  return std::accumulate(real.begin(), real.end(), 1.0, std::multiplies());
}

ValueInfoMap Analyze(const Computation& computation, absl::Span<const ValueInfo> parameters) {
  ValueInfoMap info(computation);
  for (size_t i = 0; i < computation.parameters.size(); ++i) {
    ValueInfo& own = info[computation.parameters[i]];
    if (i < parameters.size()) own = parameters[i];
    own.real.resize(computation.parameters[i].rank(), 1);
  }
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter) continue;
    const bool depends_on_core_id =
        op.opcode == Opcode::kCoreId ||
        std::ranges::any_of(op.operands, [&](Value v) { return info[v].depends_on_core_id; });
    for (Value result : op.results()) {
      info[result] = {Fold(result, info), depends_on_core_id, ResultShares(result, info)};
    }
    if (op.opcode == Opcode::kWhile || op.opcode == Opcode::kConditional) {
      AdoptInnerShares(op, info);
    }
  }
  return info;
}

bool IsLoopInvariant(const Instruction& loop, size_t index) {
  const Computation& body = *loop.called[1];
  Value result = body.results[index];
  while (result->opcode == Opcode::kCopy || result->opcode == Opcode::kOptBarrier) {
    result = result->operands[result.index];
  }
  return result == body.parameters[index];
}

ValueInfos LoopStateInfo(const Instruction& loop, const ValueInfoMap& info) {
  ValueInfos state = info.Get(loop.operands);
  for (size_t i = 0; i < state.size(); ++i) {
    if (!IsLoopInvariant(loop, i)) state[i].constant.reset();
  }
  return state;
}

std::optional<double> TripCount(const Instruction& loop, const ValueInfoMap& info) {
  const Computation& condition = *loop.called[0];
  const Computation& body = *loop.called[1];
  const ValueInfos state = LoopStateInfo(loop, info);
  const ValueInfoMap in_condition = Analyze(condition, state);
  const ValueInfoMap in_body = Analyze(body, state);

  const auto trips_of = [&](const Instruction& compare, int side) -> std::optional<double> {
    const std::optional<double> limit = in_condition[compare.operands[1 - side]].constant;
    const std::optional<Counter> read = AsCounter(compare.operands[side], condition, in_condition);
    if (!limit || !read) return std::nullopt;
    const std::optional<double> start = info[loop.operands[read->parameter]].constant;
    const std::optional<Counter> next = AsCounter(body.results[read->parameter], body, in_body);
    if (!start || !next || next->parameter != read->parameter) return std::nullopt;
    const double sign = side == 0 ? 1 : -1;
    return CountWhile(compare.attrs().direction, sign * (*start + read->offset - *limit),
                      sign * next->offset);
  };

  // For each predicate in the condition, the iterations after which it is sure to be false.
  ValueMap<std::optional<double>> trips(condition);
  for (const Instruction& op : condition.instructions()) {
    std::optional<double> a, b;
    if (op.opcode == Opcode::kCompare) {
      a = trips_of(op, 0);
      b = trips_of(op, 1);
    } else if (op.opcode == Opcode::kAnd || KeepsScalar(op.opcode)) {
      a = trips[op.operands.front()];
      b = trips[op.operands.back()];
    }
    if (a || b) trips[{&op, 0}] = a && b ? std::min(a, b) : std::max(a, b);
  }
  return trips[condition.results[0]];
}

}  // namespace tpusim
