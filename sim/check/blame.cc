#include "sim/check/blame.h"

#include "ops/analysis/loops.h"
#include "ops/defs/op_table.h"
#include "sim/check/tag_flow.h"

namespace tpusim {
namespace {

// A smaller change is rounding, such as that of a softmax whose maximum saw the padding.
constexpr double kNoise = 1e-5;

// One value of the user's program. A null `padding` is false, and a null `label` is kUnchanged.
struct Traced {
  Value plain, poisoned, padding, label;
};

using TracedList = absl::InlinedVector<Traced, 2>;

Values Field(absl::Span<const Traced> list, Value Traced::*field) {
  Values values;
  for (const Traced& traced : list) values.push_back(traced.*field);
  return values;
}

size_t MovedOperands(const Instruction& op) {
  return std::min<size_t>(DefinitionOf(op.opcode).moved_operands, op.operands.size());
}

struct Goal {
  bool own_padding = false;  // The results' padding is wanted, not their labels.
  bool non_finite = false;
  const Culprits* culprits = nullptr;
};

class Tracer {
 public:
  Tracer(BlameProgram& program, Goal goal, bool in_loop)
      : program_(program), goal_(goal), in_loop_(in_loop) {}

  TracedList Trace(const Computation& computation, absl::Span<const Traced> arguments) {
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

  Value LabelOf(const Traced& traced) {
    return traced.label ? traced.label : labels_.Splat(Label::kUnchanged, traced.plain);
  }

  Value PaddingOf(const Traced& traced) {
    return traced.padding ? traced.padding : padding_.Splat(0.0, traced.plain);
  }

  Builder b;

 private:
  Value Merge(Opcode opcode, Value a, Value c) { return a && c ? b.Op(opcode, {a, c}) : a ? a : c; }
  Value Is(Value label, Direction direction, int64_t number) {
    return b.Compare(direction, label, b.Like(label, number));
  }

  TracedList TraceOp(const Instruction& op, const TracedList& in) {
    const Values plain = b.Copy(op, Field(in, &Traced::plain));
    const bool differs = Field(in, &Traced::plain) != Field(in, &Traced::poisoned);
    const Values poisoned = differs ? b.Copy(op, Field(in, &Traced::poisoned)) : plain;
    TracedList out;
    for (size_t i = 0; i < op.shapes.size(); ++i) out.push_back({plain[i], poisoned[i]});
    const bool tagged = std::ranges::any_of(
        in, [](const Traced& traced) { return traced.padding || traced.label; });
    if (!b.ok() || op.opcode == Opcode::kGetDimensionSize ||
        !(tagged || (goal_.non_finite && !in.empty())))
      return out;
    if (IsControlFlow(op.opcode)) {
      TraceControlFlow(op, in, out);
    } else if (MovedOperands(op) == 0) {
      for (Value result : op.results()) TraceArithmetic(result, in, out[result.index]);
    } else if (tagged) {
      TraceMove(op, in, out);
    }
    return out;
  }

  void TraceArithmetic(Value result, const TracedList& in, Traced& out) {
    const Instruction& op = *result.instruction;
    Value cause;
    for (int k = 0; k < std::ssize(in); ++k) {
      if (in[k].padding)
        out.padding = Merge(Opcode::kOr, out.padding,
                            padding_.Reach(result, k, in[k].padding, out.plain, /*anchored=*/true));
      if (in[k].label)
        cause = Merge(Opcode::kMinimum, cause, labels_.Reach(result, k, in[k].label, out.plain));
    }
    if (op.opcode == Opcode::kSelect)
      cause = Merge(Opcode::kMinimum, in[0].label,
                    b.Select(in[0].poisoned, LabelOf(in[1]), LabelOf(in[2])));
    Settle(op, in, cause, /*mixes=*/op.op_class() != OpClass::kElementwise, out);
  }

  // The op itself moves the tags.
  Values Moved(const Instruction& op, const TracedList& in,
               Value (Tracer::*tag_of)(const Traced&)) {
    Instruction copy{op.opcode, Field(in, &Traced::poisoned), op.shapes, op.attributes};
    for (size_t k = 0; k < MovedOperands(op); ++k) copy.operands[k] = (this->*tag_of)(in[k]);
    return b.Add(std::move(copy));
  }

  void TraceMove(const Instruction& op, const TracedList& in, TracedList& out) {
    // A core that a collective sends nothing gets zeros, and those must read as unchanged.
    const bool may_give_zeros = op.op_class() == OpClass::kCollective;
    const Values labels =
        Moved(op, in, may_give_zeros ? &Tracer::FlippedLabelOf : &Tracer::LabelOf);
    const Values paddings =
        goal_.non_finite ? Values(out.size()) : Moved(op, in, &Tracer::PaddingOf);
    for (size_t i = 0; i < out.size(); ++i) {
      Value cause = may_give_zeros ? Flip(labels[i]) : labels[i];
      for (size_t k = MovedOperands(op); k < in.size(); ++k) {
        if (in[k].label)
          cause = Merge(Opcode::kMinimum, cause,
                        labels_.Reach({&op, static_cast<int>(i)}, static_cast<int>(k), in[k].label,
                                      out[i].plain));
      }
      const Value displaced =
          goal_.non_finite ? Value() : PaddingAfterSelection(op, in, paddings[i]);
      out[i].padding = displaced ? displaced : paddings[i];
      out[i].label = cause;
      if (displaced) Settle(op, in, cause, /*mixes=*/false, out[i]);
    }
  }

  Value Flip(Value label) {
    return b.Op(Opcode::kSubtract, {b.Like(label, Label::kUnchanged), label});
  }
  Value FlippedLabelOf(const Traced& traced) { return Flip(LabelOf(traced)); }

  // Padding is a matter of position: it is at the end. Where an op picks or turns along the ragged
  // dimension, as x[-1] and x[::-1] do, the position stays real and gets padding's values. A loop
  // that takes each step in turn does no such thing. Null for ops under which padding just moves
  // along.
  Value PaddingAfterSelection(const Instruction& op, const TracedList& in, Value moved) {
    if (op.opcode == Opcode::kReverse) return PaddingOf(in[0]);
    if (op.opcode == Opcode::kConcatenate) {
      // Features that are joined to a padded step's belong to that step.
      for (const Traced& part : in) {
        if (!part.padding || part.plain.shape().bounded(op.attrs().dimensions[0]) ||
            part.plain.shape().elements() == 0)
          continue;
        const Ints kept = Complement(moved.rank(), op.attrs().dimensions);
        moved = b.Op(Opcode::kOr, {moved, padding_.Project(part.padding, kept, kept, moved)});
      }
      return moved;
    }
    if (op.opcode == Opcode::kGather) {
      const Value whole_rows =
          b.Copy(op, {padding_.Across(PaddingOf(in[0]), op.attrs().index_map), in[1].poisoned})[0];
      return in[1].padding
                 ? b.Op(Opcode::kOr, {whole_rows, padding_.Reach({&op}, 1, in[1].padding, moved)})
                 : whole_rows;
    }
    if (op.opcode != Opcode::kSlice && (op.opcode != Opcode::kDynamicSlice || in_loop_)) return {};
    Value front = PaddingOf(in[0]);
    for (int d = 0; d < moved.rank(); ++d) {
      // An output such as x[1:] is one shorter, and its padding begins one earlier.
      const bool shifts =
          goal_.own_padding && op.opcode == Opcode::kSlice && 2 * moved.dims()[d] > front.dims()[d];
      const int64_t start = shifts ? op.attrs().slice[d].start : 0;
      front = b.Slice(front, d, start, start + moved.dims()[d]);
      if (const Size size = b.SizeOf(moved, d); size.real) front = b.SetSize(front, d, size.real);
    }
    return b.Op(Opcode::kAnd, {moved, front});
  }

  // The tags go through a second copy of the loop or branch, which takes the plain run's way.
  void TraceControlFlow(const Instruction& op, const TracedList& in, TracedList& out) {
    const bool is_loop = op.opcode == Opcode::kWhile;
    Instruction twin{op.opcode};
    if (!is_loop) twin.operands.push_back(in[0].plain);
    for (const Traced& operand : absl::MakeSpan(in).subspan(is_loop ? 0 : 1))
      Spread(operand, twin.operands);
    for (const ComputationPtr& callee : op.called) {
      const bool is_condition = is_loop && twin.called.empty();
      absl::StatusOr<ComputationPtr> traced =
          Tracer(program_, goal_, in_loop_ || is_loop).TraceCallee(op, *callee, is_condition);
      if (!traced.ok()) {
        b.Adopt(traced.status());
        return;
      }
      twin.called.push_back(*std::move(traced));
    }
    const Values results = b.Add(std::move(twin));
    const Value steering = SteeringLabel(op, in);
    for (size_t i = 0; i < out.size() && b.ok(); ++i) {
      out[i].padding = results[4 * i + 2];
      out[i].label = results[4 * i + 3];
      if (goal_.non_finite) continue;
      const Value steered = steering ? labels_.Everywhere(steering, out[i].plain) : Value();
      Settle(op, in, Merge(Opcode::kMinimum, out[i].label, steered), /*mixes=*/true, out[i]);
    }
  }

  // The least label of the scalars that choose the branch, or that the loop's condition reads.
  Value SteeringLabel(const Instruction& op, const TracedList& in) {
    if (op.opcode == Opcode::kConditional) return in[0].label;
    const Computation& condition = *op.called[0];
    const std::vector<bool> live = condition.Live();
    Value least;
    for (size_t k = 0; k < in.size(); ++k) {
      if (!in[k].label || !live[condition.parameters[k]->id] || in[k].plain.rank() > 0) continue;
      least = Merge(Opcode::kMinimum, least, in[k].label);
    }
    return least;
  }

  void Spread(const Traced& traced, Values& into) {
    into.insert(into.end(), {traced.plain, traced.poisoned, PaddingOf(traced), LabelOf(traced)});
  }

  absl::StatusOr<ComputationPtr> TraceCallee(const Instruction& caller, const Computation& callee,
                                             bool is_condition) {
    TracedList arguments;
    for (Value parameter : callee.parameters) {
      const Shape& shape = parameter.shape();
      Traced& argument = arguments.emplace_back(Traced{b.Parameter(shape), b.Parameter(shape),
                                                       b.Parameter(shape.WithType(DType::kPred)),
                                                       b.Parameter(shape.WithType(DType::kS32))});
      if (goal_.non_finite) argument = {argument.plain, argument.plain, {}, argument.label};
    }
    if (is_condition) return b.Finish(b.Inline(callee, Field(arguments, &Traced::plain)));
    Values results;
    TracedList traced = Trace(callee, arguments);
    for (size_t i = 0; i < traced.size(); ++i) {
      // What a loop carries is as real as it began. What it stacks up has padding where its steps
      // had.
      if (caller.opcode == Opcode::kWhile && traced[i].padding &&
          callee.results[i].shape().is_static() &&
          callee.results[i]->opcode != Opcode::kDynamicUpdateSlice && !PassesThrough(caller, i) &&
          !goal_.non_finite) {
        traced[i].padding = b.Op(Opcode::kAnd, {traced[i].padding, arguments[i].padding});
        Settle(caller, {}, traced[i].label, /*mixes=*/false, traced[i]);
      }
      Spread(traced[i], results);
    }
    return b.Finish(results);
  }

  // Gives `out` its label, from the least label of what it was computed from.
  void Settle(const Instruction& op, const TracedList& in, Value cause, bool mixes, Traced& out) {
    if (goal_.non_finite) return SettleNonFinite(op, in, cause, out);
    if (out.plain == out.poisoned) return;
    if (!cause) cause = labels_.Splat(Label::kUnchanged, out.plain);
    const int64_t number = program_.Number(op);
    Value label =
        b.Select(Is(cause, Direction::kEq, Label::kOwnPadding),
                 b.Like(cause, number + (mixes ? 0 : Label::kMoved)),
                 b.Op(Opcode::kMinimum, {cause, b.Like(cause, number + Label::kUntraced)}));
    if (out.padding)
      label = b.Select(out.padding,
                       b.Op(Opcode::kMinimum, {cause, b.Like(cause, Label::kOwnPadding)}), label);
    out.label = b.Select(Changed(out.plain, out.poisoned), label, b.Like(cause, Label::kUnchanged));
  }

  Value Changed(Value plain, Value poisoned) {
    const Value unequal = b.Compare(Direction::kNe, plain, poisoned);
    if (!IsFloat(plain.type())) return unequal;
    const Value gap = b.Op(Opcode::kAbs, {b.Op(Opcode::kSubtract, {plain, poisoned})});
    const Value is_noise =
        b.Compare(Direction::kLt, gap,
                  b.Op(Opcode::kMultiply, {b.Op(Opcode::kAbs, {plain}), b.Like(plain, kNoise)}));
    const Value both_nan = b.Op(Opcode::kAnd, {IsNan(plain), IsNan(poisoned)});
    return b.Op(Opcode::kAnd,
                {unequal, b.Op(Opcode::kNot, {b.Op(Opcode::kOr, {is_noise, both_nan})})});
  }

  Value IsNan(Value x) { return b.Compare(Direction::kNe, x, x); }

  // An infinity that was given, like a mask's, is nobody's fault until it turns into NaN.
  void SettleNonFinite(const Instruction& op, const TracedList& in, Value cause, Traced& out) {
    if (!IsFloat(out.plain.type())) return;
    const Value finite = b.Op(Opcode::kIsFinite, {out.plain});
    Value made = IsNan(out.plain);
    if (op.op_class() == OpClass::kElementwise) {
      Value overflowed = b.Op(Opcode::kNot, {finite});
      for (const Traced& operand : in) {
        if (IsFloat(operand.plain.type()))
          overflowed = b.Op(Opcode::kAnd, {overflowed, b.Op(Opcode::kIsFinite, {operand.plain})});
      }
      made = b.Op(Opcode::kOr, {made, overflowed});
    }
    const Value none = labels_.Splat(Label::kUnchanged, out.plain);
    Value here = labels_.Splat(program_.Number(op), out.plain);
    if (!goal_.culprits->empty()) {
      here = goal_.culprits->contains(op.origin.get())
                 ? b.Splat(b.Convert(b.Op(Opcode::kCoreId, {}), DType::kS32), out.plain)
                 : none;
    }
    if (!cause) cause = none;
    out.label =
        b.Select(finite, none,
                 b.Select(b.Op(Opcode::kAnd, {made, Is(cause, Direction::kEq, Label::kUnchanged)}),
                          here, cause));
  }

  BlameProgram& program_;
  const Goal goal_;
  const bool in_loop_;
  TagFlow labels_{b, Opcode::kMinimum, DType::kS32};
  TagFlow padding_{b, Opcode::kAnd, DType::kPred};
};

absl::StatusOr<BlameProgram> Blame(const Computation& entry, IntSpan padded, Goal goal) {
  BlameProgram program;
  Tracer tracer(program, goal, /*in_loop=*/false);
  Builder& b = tracer.b;
  TracedList arguments;
  for (Value plain : b.ParametersLike(entry)) arguments.push_back({plain, plain});
  for (int64_t i : padded) {
    Traced& argument = arguments[i];
    argument.poisoned = b.Parameter(argument.plain.shape());
    argument.padding = b.Parameter(argument.plain.shape().WithType(DType::kPred));
    const auto label = [&](int64_t number) { return b.Splat(b.Int(number), argument.padding); };
    argument.label =
        b.Select(argument.padding, label(Label::kOwnPadding), label(Label::kUnchanged));
  }
  Values tags;
  for (const Traced& result : tracer.Trace(entry, arguments)) {
    tags.push_back(goal.own_padding ? tracer.PaddingOf(result) : tracer.LabelOf(result));
  }
  ASSIGN_OR_RETURN(program.entry, b.Finish(tags));
  return program;
}

}  // namespace

Place BlameProgram::PlaceOf(int64_t label) const {
  const int64_t number = label % Label::kOwnPadding;
  return label != Label::kOwnPadding && number >= 0 && number < std::ssize(places) ? places[number]
                                                                                   : nullptr;
}

int64_t BlameProgram::Number(const Instruction& op) {
  if (places.empty() || places.back() != op.origin) places.push_back(op.origin);
  return std::ssize(places) - 1;
}

absl::StatusOr<BlameProgram> BlameForPadding(const Computation& entry, IntSpan padded) {
  return Blame(entry, padded, {});
}

absl::StatusOr<ComputationPtr> PaddingOfResults(const Computation& entry, IntSpan padded) {
  ASSIGN_OR_RETURN(const BlameProgram program, Blame(entry, padded, {.own_padding = true}));
  return program.entry;
}

absl::StatusOr<BlameProgram> BlameForNonFinite(const Computation& entry, const Culprits& culprits) {
  return Blame(entry, {}, {.non_finite = true, .culprits = &culprits});
}

}  // namespace tpusim
