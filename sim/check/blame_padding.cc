// Finds where padding enters a real value. With x = [a,b,P] and other values in P:
//
//   e = exp(x)            differs in [.,.,P], which is padding: labels [-,-,own]
//   s = sum(e)            is real and differs, from padding alone: it is blamed, label s
//   y = e / s             labels [s,s,s]
//   z = select(m, e, 0)   does not differ, so what is masked later is not blamed: [-,-,-]
#include "ops/analysis/loops.h"
#include "ops/defs/op_table.h"
#include "sim/check/padding_masks.h"
#include "sim/check/tracer.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// A smaller change is rounding, such as that of a softmax whose maximum saw the padding.
double NoiseIn(DType type) {
  return BitWidth(IsComplex(type) ? PartType(type) : type) == 64 ? 1e-9 : 1e-5;
}

// Which positions are padding comes from the analysis. Where that has lost them, as in a loop's
// slices or a gather's frames, a pred flows through the ops instead.
class PaddingTracer final : public Tracer {
 public:
  PaddingTracer(BlameProgram& program, PaddingMasks& masks, int64_t replicas,
                const Computation& computation, absl::Span<const PaddedDims> parameters)
      : Tracer(program),
        masks_(masks),
        replicas_(replicas),
        dims_(FollowPadding(computation, parameters, replicas)) {}

  Traced Argument(Value parameter, Value plain, Value poisoned) {
    Traced argument{plain, poisoned};
    if (!HasLayout(parameter)) return argument;
    argument.padding = masks_.Of(plain, dims_[parameter], b);
    if (plain != poisoned) {
      argument.label = b.Select(Changed(plain, poisoned), labels_.Splat(Label::kOwnPadding, plain),
                                LabelOf(argument));
    }
    return argument;
  }

 private:
  bool HasLayout(Value value) const {
    return std::ranges::any_of(dims_[value],
                               [](const PaddedDim& dim) { return dim.layout != nullptr; });
  }

  bool Follows(const TracedList& in) const override {
    return std::ranges::any_of(in,
                               [](const Traced& traced) { return traced.padding || traced.label; });
  }

  std::unique_ptr<Tracer> ForCallee(const Instruction& caller, int index) override {
    const auto parameters = caller.opcode == Opcode::kWhile
                                ? dims_.Get(caller.results())
                                : dims_.Get(BranchArguments(caller, index));
    return std::make_unique<PaddingTracer>(program_, masks_, replicas_, *caller.called[index],
                                           parameters);
  }

  void Enter(Traced& argument) override { argument.is_followed = false; }

  // What a loop carries is as real as it began. What it stacks up has padding where its steps had.
  void Leave(const Instruction& loop, size_t i, const Traced& before, Traced& after) override {
    const Value next = loop.called[1]->results[i];
    if (!after.padding || !next.shape().is_static() ||
        next->opcode == Opcode::kDynamicUpdateSlice || PassesThrough(loop, i))
      return;
    after.padding = b.Op(Opcode::kAnd, {after.padding, before.padding});
    SetLabel(loop, after.label, /*mixes=*/false, /*in_doubt=*/false, after);
  }

  void Settle(Value original, const TracedList& in, Value cause, Traced& out) override {
    const Instruction& op = *original.instruction;
    const bool stays_followed = std::ranges::all_of(in, &Traced::is_followed) &&
                                !IsControlFlow(op.opcode) && !TakesFrames(op, in);
    const Value known = stays_followed || masks_.examples().HasPositions(dims_[original])
                            ? masks_.Of(out.plain, dims_[original], b)
                            : Value();
    out.is_followed = static_cast<bool>(known);
    if (known) {
      out.padding = HasLayout(original) ? known : Value();
    } else if (MovedOperands(op) > 0) {
      out.padding = MovedPadding(original, in, out);
    } else if (!IsControlFlow(op.opcode)) {
      for (int k = 0; k < std::ssize(in); ++k) {
        if (!in[k].padding) continue;
        out.padding =
            Merge(Opcode::kOr, out.padding,
                  padding_.Reach(original, k, in[k].padding, out.plain, /*anchored=*/true));
      }
    }
    if (op.opcode == Opcode::kDot && cause)
      cause = WithoutZeroTerms(original, in, cause, out.plain);
    const bool mixes = MovedOperands(op) == 0 && op.op_class() != OpClass::kElementwise;
    SetLabel(op, cause, mixes, /*in_doubt=*/mixes && HasUnsureWindows(original), out);
  }

  // Finite padding does not enter a product in which it meets only zeros, such as masked weights.
  Value WithoutZeroTerms(Value dot, const TracedList& in, Value cause, Value result) {
    Value enters;
    Value otherwise = labels_.Splat(Label::kUnchanged, result);
    for (int k = 0; k < 2; ++k) {
      if (!in[k].label) continue;
      const Traced& other = in[1 - k];
      const Value is_padding = IsPaddingLabel(in[k].label);
      // Not finite where the operand is not, and otherwise 1.
      const Value own = b.Convert(Magnitude(in[k].poisoned), DType::kF64);
      const Value ones =
          b.Op(Opcode::kAdd, {b.Op(Opcode::kSubtract, {own, own}), b.Like(own, 1.0)});
      const auto is_nonzero = [&](Value x) { return b.Compare(Direction::kNe, x, b.Like(x, 0.0)); };
      Values factors(2);
      factors[k] = b.Select(is_padding, ones, b.Like(ones, 0.0));
      factors[1 - k] = b.Convert(
          b.Op(Opcode::kOr, {is_nonzero(other.plain), is_nonzero(other.poisoned)}), DType::kF64);
      const Value terms =
          b.Add({Opcode::kDot, factors, {dot.shape().WithType(DType::kF64)}, dot->attributes})[0];
      enters = Merge(Opcode::kOr, enters, is_nonzero(terms));
      const Value others =
          b.Select(is_padding, b.Like(in[k].label, Label::kUnchanged), in[k].label);
      otherwise = Merge(Opcode::kMinimum, otherwise, labels_.Reach(dot, k, others, result));
    }
    return b.Select(enters, cause, otherwise);
  }

  Value IsPaddingLabel(Value label) {
    return b.Op(Opcode::kAnd, {b.Compare(Direction::kGe, label, b.Like(label, Label::kOwnPadding)),
                               b.Compare(Direction::kLt, label, b.Like(label, Label::kMoved))});
  }

  bool HasUnsureWindows(Value original) const {
    if (IsControlFlow(original->opcode)) return false;
    return std::ranges::any_of(MapDims(original).links, [&](const DimLink& link) {
      const DimLayoutPtr& layout = dims_[original][link.result_dim].layout;
      return link.kind == DimLink::Kind::kWindowed && layout && !layout->exact;
    });
  }

  // A gather at places that no input decides moves padding along, as a slice does.
  static bool TakesFrames(const Instruction& op, const TracedList& in) {
    return op.opcode == Opcode::kGather && in[0].padding && !in[1].padding && !in[1].label &&
           op.operand_shape(1).elements() > op.operand_shape(1).dims.back() &&
           op.attrs().index_map.size() == 1;
  }

  // An op that picks or turns along a ragged axis, as x[-1] and x[::-1] do, gives real positions.
  Value MovedPadding(Value original, const TracedList& in, const Traced& out) {
    const Instruction& op = *original.instruction;
    Values tags;
    for (size_t k = 0; k < MovedOperands(op); ++k) tags.push_back(PaddingOf(in[k]));
    Ints picked;
    if (op.opcode == Opcode::kGather && !TakesFrames(op, in)) picked = op.attrs().index_map;
    for (const DimLink& link : MapDims(original).links) {
      const bool takes_one =
          link.kind == DimLink::Kind::kSliced && original.dims()[link.result_dim] == 1;
      if (link.operand == 0 && (takes_one || op.opcode == Opcode::kReverse) &&
          link.kind != DimLink::Kind::kSame)
        picked.push_back(link.dim);
    }
    if (!picked.empty()) tags[0] = padding_.Across(tags[0], picked);
    const Value moved = Moved(op, in, tags)[original.index];
    if (op.opcode != Opcode::kGather || !in[1].padding) return moved;
    return b.Op(Opcode::kOr, {moved, padding_.Reach(original, 1, in[1].padding, out.plain)});
  }

  void SetLabel(const Instruction& op, Value cause, bool mixes, bool in_doubt, Traced& out) {
    if (out.plain == out.poisoned) return;
    if (!cause) cause = labels_.Splat(Label::kUnchanged, out.plain);
    const int64_t number = program_.Number(op);
    const auto constant = [&](int64_t label) { return b.Like(cause, label); };
    const auto at_most = [&](int64_t label) {
      return b.Op(Opcode::kMinimum, {cause, constant(label)});
    };
    const Value is_padding = IsPaddingLabel(cause);
    // If what a window gave turns out to be real, that window has let the padding in.
    const Value entered =
        mixes ? constant(number)
              : b.Select(Is(cause, Label::kOwnPadding), constant(number + Label::kMoved),
                         b.Op(Opcode::kSubtract, {cause, constant(Label::kOwnPadding)}));
    Value label = b.Select(is_padding, entered, at_most(number + Label::kUntraced));
    if (out.padding) {
      const Value stays = in_doubt ? constant(Label::kOwnPadding + number) : cause;
      label =
          b.Select(out.padding, b.Select(is_padding, stays, at_most(Label::kOwnPadding)), label);
    }
    out.label = b.Select(Changed(out.plain, out.poisoned), label, b.Like(cause, Label::kUnchanged));
  }

  Value Changed(Value plain, Value poisoned) {
    const Value unequal = b.Compare(Direction::kNe, plain, poisoned);
    if (!IsInexact(plain.type())) return unequal;
    const Value gap = b.Op(Opcode::kAbs, {b.Op(Opcode::kSubtract, {plain, poisoned})});
    const Value noise =
        b.Op(Opcode::kMultiply, {b.Op(Opcode::kAbs, {plain}), b.Like(gap, NoiseIn(plain.type()))});
    const Value both_nan = b.Op(Opcode::kAnd, {IsNan(plain), IsNan(poisoned)});
    const Value is_same = b.Op(Opcode::kOr, {b.Compare(Direction::kLt, gap, noise), both_nan});
    return b.Op(Opcode::kAnd, {unequal, b.Op(Opcode::kNot, {is_same})});
  }

  PaddingMasks& masks_;
  const int64_t replicas_;
  const ValueMap<PaddedDims> dims_;
  TagFlow padding_{b, Opcode::kAnd, DType::kPred};
};

}  // namespace

absl::StatusOr<BlameProgram> BlameForPadding(const Computation& entry, const StepSpec& spec,
                                             IntSpan poisoned) {
  BlameProgram program;
  PaddingMasks masks(spec);
  PaddingTracer tracer(program, masks, spec.scenario->replicas, entry, ParameterPadding(spec));
  const Values plain = tracer.b.ParametersLike(entry);
  Values others = plain;
  for (int64_t i : poisoned) others[i] = tracer.b.Parameter(plain[i].shape());
  TracedList arguments;
  for (size_t i = 0; i < plain.size(); ++i)
    arguments.push_back(tracer.Argument(entry.parameters[i], plain[i], others[i]));
  RETURN_IF_ERROR(tracer.Finish(entry, arguments));
  return program;
}

}  // namespace tpusim
