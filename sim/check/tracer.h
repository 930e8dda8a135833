// What the blame programs share: a copy of the user's program in which each element has a label,
// and each op passes on the smallest label among the elements that it reads.
#pragma once

#include "sim/check/blame.h"
#include "sim/check/tag_flow.h"

namespace tpusim {

// One value of the user's program. A null `padding` is false, and a null `label` is kUnchanged.
struct Traced {
  Value plain, poisoned, padding, label;
  bool is_followed = true;  // Whether the padding analysis knows of all its padding.
};

using TracedList = absl::InlinedVector<Traced, 2>;

// How many of an op's first operands it only copies elements of.
size_t MovedOperands(const Instruction& op);

class Tracer {
 public:
  explicit Tracer(BlameProgram& program) : program_(program) {}
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  // Completes the program, whose parameters `b` has made.
  absl::Status Finish(const Computation& entry, absl::Span<const Traced> arguments);

  Builder b;

 protected:
  // Whether the results of an op on these operands can have tags.
  virtual bool Follows(const TracedList& in) const = 0;

  // Gives `out`, the copy of `original`, its tags. `cause` is the smallest label among what each
  // element was computed from, or null. A loop or a branch has left its own tags in `out`.
  virtual void Settle(Value original, const TracedList& in, Value cause, Traced& out) = 0;

  // The tracer of computation `index` of a loop or a branch.
  virtual std::unique_ptr<Tracer> ForCallee(const Instruction& caller, int index) = 0;

  // For a callee: what becomes of an argument, and of element `i` of a loop's next state.
  virtual void Enter(Traced& argument) = 0;
  virtual void Leave(const Instruction& /*loop*/, size_t /*i*/, const Traced& /*before*/,
                     Traced& /*after*/) {}

  Value LabelOf(const Traced& traced);
  Value PaddingOf(const Traced& traced);
  Value Merge(Opcode opcode, Value a, Value c) { return a && c ? b.Op(opcode, {a, c}) : a ? a : c; }
  Value Is(Value label, int64_t number) {
    return b.Compare(Direction::kEq, label, b.Like(label, number));
  }
  Value Magnitude(Value x) { return IsComplex(x.type()) ? b.Op(Opcode::kAbs, {x}) : x; }
  Value IsNan(Value x) { return b.Compare(Direction::kNe, x, x); }

  // What an op that only moves elements makes of these tags, one for each operand that it moves.
  Values Moved(const Instruction& op, const TracedList& in, ValueSpan tags);

  BlameProgram& program_;
  TagFlow labels_{b, Opcode::kMinimum, DType::kS32};

 private:
  TracedList Trace(const Computation& computation, absl::Span<const Traced> arguments);
  TracedList TraceOp(const Instruction& op, const TracedList& in);
  Values MovedLabels(const Instruction& op, const TracedList& in);
  void TraceControlFlow(const Instruction& op, const TracedList& in, TracedList& out);
  absl::StatusOr<ComputationPtr> TraceCallee(const Instruction& caller, int index);
  Value SteeringLabel(const Instruction& op, const TracedList& in);
  void Spread(const Traced& traced, Values& into);
};

}  // namespace tpusim
