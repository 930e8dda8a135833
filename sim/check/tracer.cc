#include "sim/check/tracer.h"

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

// How many values stand for one in a loop's state.
constexpr size_t kSpread = 4;

Values Field(absl::Span<const Traced> list, Value Traced::*field) {
  Values values;
  for (const Traced& traced : list) values.push_back(traced.*field);
  return values;
}

}  // namespace

Place BlameProgram::PlaceOf(int64_t label) const {
  const int64_t number = label % Label::kOwnPadding;
  return number >= 0 && number < std::ssize(places) ? places[number] : nullptr;
}

int64_t BlameProgram::Number(const Instruction& op) {
  if (places.size() == 1 || places.back() != op.origin) places.push_back(op.origin);
  return std::ssize(places) - 1;
}

size_t MovedOperands(const Instruction& op) {
  return std::min<size_t>(DefinitionOf(op.opcode).moved_operands, op.operands.size());
}

absl::Status Tracer::Finish(const Computation& entry, absl::Span<const Traced> arguments) {
  Values labels;
  for (const Traced& result : Trace(entry, arguments)) labels.push_back(LabelOf(result));
  ASSIGN_OR_RETURN(program_.entry, b.Finish(labels));
  return absl::OkStatus();
}

Value Tracer::LabelOf(const Traced& traced) {
  return traced.label ? traced.label : labels_.Splat(Label::kUnchanged, traced.plain);
}

Value Tracer::PaddingOf(const Traced& traced) {
  return traced.padding ? traced.padding : b.Splat(b.Scalar(DType::kPred, 0.0), traced.plain);
}

TracedList Tracer::Trace(const Computation& computation, absl::Span<const Traced> arguments) {
  ValueMap<Traced> map(computation);
  map.Set(computation.parameters, arguments);
  const std::vector<bool> live = computation.Live();
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter || !live[op.id]) continue;
    b.set_origin(op.origin);
    map.Set(op.results(), TraceOp(op, map.Get(op.operands)));
  }
  return map.Get(computation.results);
}

TracedList Tracer::TraceOp(const Instruction& op, const TracedList& in) {
  const Values plain = b.Copy(op, Field(in, &Traced::plain));
  const bool differs = Field(in, &Traced::plain) != Field(in, &Traced::poisoned);
  const Values poisoned = differs ? b.Copy(op, Field(in, &Traced::poisoned)) : plain;
  TracedList out;
  for (size_t i = 0; i < op.shapes.size(); ++i) out.push_back({plain[i], poisoned[i]});
  if (!b.ok() || op.opcode == Opcode::kGetDimensionSize || !Follows(in)) return out;
  if (IsControlFlow(op.opcode)) {
    TraceControlFlow(op, in, out);
    return out;
  }
  const Values moved = MovedLabels(op, in);
  for (Value result : op.results()) {
    Traced& traced = out[result.index];
    Value cause = moved[result.index];
    for (int k = static_cast<int>(MovedOperands(op)); k < std::ssize(in); ++k) {
      if (in[k].label)
        cause = Merge(Opcode::kMinimum, cause, labels_.Reach(result, k, in[k].label, traced.plain));
    }
    if (op.opcode == Opcode::kSelect && cause) {
      cause = Merge(Opcode::kMinimum, in[0].label,
                    b.Select(in[0].poisoned, LabelOf(in[1]), LabelOf(in[2])));
    }
    Settle(result, in, cause, traced);
  }
  return out;
}

Values Tracer::Moved(const Instruction& op, const TracedList& in, ValueSpan tags) {
  Instruction copy{op.opcode, Field(in, &Traced::poisoned), op.shapes, op.attributes};
  std::ranges::copy(tags, copy.operands.begin());
  return b.Add(std::move(copy));
}

Values Tracer::MovedLabels(const Instruction& op, const TracedList& in) {
  const absl::Span<const Traced> data = absl::MakeConstSpan(in).first(MovedOperands(op));
  if (std::ranges::count(data, Value(), &Traced::label) == std::ssize(data))
    return Values(op.shapes.size());
  // A core that a collective sends nothing gets zeros, and those must read as unchanged.
  const auto flipped = [&](Value label) {
    if (op.op_class() != OpClass::kCollective) return label;
    return b.Op(Opcode::kSubtract, {b.Like(label, Label::kUnchanged), label});
  };
  Values labels;
  for (const Traced& operand : data) labels.push_back(flipped(LabelOf(operand)));
  labels = Moved(op, in, labels);
  std::ranges::transform(labels, labels.begin(), flipped);
  return labels;
}

// The tags go through a second copy of the loop or branch, which takes the plain run's way.
void Tracer::TraceControlFlow(const Instruction& op, const TracedList& in, TracedList& out) {
  const bool is_loop = op.opcode == Opcode::kWhile;
  Instruction twin{op.opcode};
  if (!is_loop) twin.operands.push_back(in[0].plain);
  for (const Traced& operand : absl::MakeSpan(in).subspan(is_loop ? 0 : 1))
    Spread(operand, twin.operands);
  for (int i = 0; i < std::ssize(op.called); ++i) {
    absl::StatusOr<ComputationPtr> traced = ForCallee(op, i)->TraceCallee(op, i);
    if (!traced.ok()) {
      b.Adopt(traced.status());
      return;
    }
    twin.called.push_back(*std::move(traced));
  }
  const Values results = b.Add(std::move(twin));
  const Value steering = SteeringLabel(op, in);
  for (int i = 0; i < std::ssize(out) && b.ok(); ++i) {
    out[i].padding = results[kSpread * i + 2];
    out[i].label = results[kSpread * i + 3];
    const Value steered = steering ? labels_.Everywhere(steering, out[i].plain) : Value();
    Settle({&op, i}, in, Merge(Opcode::kMinimum, out[i].label, steered), out[i]);
  }
}

// The smallest label of the scalars that choose the branch, or that the loop's condition reads.
Value Tracer::SteeringLabel(const Instruction& op, const TracedList& in) {
  if (op.opcode == Opcode::kConditional) return in[0].label;
  const Computation& condition = *op.called[0];
  const std::vector<bool> live = condition.Live();
  Value smallest;
  for (size_t k = 0; k < in.size(); ++k) {
    if (!in[k].label || !live[condition.parameters[k]->id] || in[k].plain.rank() > 0) continue;
    smallest = Merge(Opcode::kMinimum, smallest, in[k].label);
  }
  return smallest;
}

void Tracer::Spread(const Traced& traced, Values& into) {
  into.insert(into.end(), {traced.plain, traced.poisoned, PaddingOf(traced), LabelOf(traced)});
}

absl::StatusOr<ComputationPtr> Tracer::TraceCallee(const Instruction& caller, int index) {
  const Computation& callee = *caller.called[index];
  const bool is_loop = caller.opcode == Opcode::kWhile;
  TracedList arguments;
  for (Value parameter : callee.parameters) {
    const Shape& shape = parameter.shape();
    Enter(arguments.emplace_back(Traced{b.Parameter(shape), b.Parameter(shape),
                                        b.Parameter(shape.WithType(DType::kPred)),
                                        b.Parameter(shape.WithType(DType::kS32))}));
  }
  if (is_loop && index == 0) return b.Finish(b.Inline(callee, Field(arguments, &Traced::plain)));
  Values results;
  TracedList traced = Trace(callee, arguments);
  for (size_t i = 0; i < traced.size(); ++i) {
    if (is_loop) Leave(caller, i, arguments[i], traced[i]);
    Spread(traced[i], results);
  }
  return b.Finish(results);
}

}  // namespace tpusim
