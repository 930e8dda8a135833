// Finds where NaN and infinity are made. On an empty replica:
//
//   mean = sum / count    0 / 0, from operands without a label: it is blamed
//   y = all-reduce(mean)  is NaN too, and hands that label on
#include "sim/check/tracer.h"

namespace tpusim {
namespace {

class NonFiniteTracer final : public Tracer {
 public:
  NonFiniteTracer(BlameProgram& program, const Culprits& culprits)
      : Tracer(program), culprits_(culprits) {}

 private:
  bool Follows(const TracedList& in) const override { return !in.empty(); }

  std::unique_ptr<Tracer> ForCallee(const Instruction& /*caller*/, int /*index*/) override {
    return std::make_unique<NonFiniteTracer>(program_, culprits_);
  }

  void Enter(Traced& argument) override { argument.poisoned = argument.plain; }

  // An infinity that was given, like a mask's, is nobody's fault until it turns into NaN.
  void Settle(Value original, const TracedList& in, Value cause, Traced& out) override {
    const Instruction& op = *original.instruction;
    if (IsControlFlow(op.opcode) || !IsInexact(out.plain.type())) return;
    out.label = cause;
    if (MovedOperands(op) > 0) return;
    const Value finite = IsFinite(out.plain);
    Value made = IsNan(out.plain);
    if (op.op_class() == OpClass::kElementwise) {
      Value overflowed = b.Op(Opcode::kNot, {finite});
      for (const Traced& operand : in) {
        if (IsInexact(operand.plain.type()))
          overflowed = b.Op(Opcode::kAnd, {overflowed, IsFinite(operand.plain)});
      }
      made = b.Op(Opcode::kOr, {made, overflowed});
    }
    const Value none = labels_.Splat(Label::kUnchanged, out.plain);
    Value here = labels_.Splat(program_.Number(op), out.plain);
    if (!culprits_.empty()) {
      here = culprits_.contains(op.origin.get())
                 ? b.Splat(b.Convert(b.Op(Opcode::kCoreId, {}), DType::kS32), out.plain)
                 : none;
    }
    if (!cause) cause = none;
    out.label =
        b.Select(finite, none,
                 b.Select(b.Op(Opcode::kAnd, {made, Is(cause, Label::kUnchanged)}), here, cause));
  }

  Value IsFinite(Value x) { return b.Op(Opcode::kIsFinite, {Magnitude(x)}); }

  const Culprits& culprits_;
};

}  // namespace

absl::StatusOr<BlameProgram> BlameForNonFinite(const Computation& entry, const Culprits& culprits) {
  BlameProgram program;
  NonFiniteTracer tracer(program, culprits);
  TracedList arguments;
  for (Value plain : tracer.b.ParametersLike(entry)) arguments.push_back({plain, plain});
  RETURN_IF_ERROR(tracer.Finish(entry, arguments));
  return program;
}

}  // namespace tpusim
