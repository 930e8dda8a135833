#include "ops/builder/builder.h"
#include "ops/defs/op_table.h"
#include "sim/check/blame.h"
#include "sim/check/tag_flow.h"

namespace tpusim {
namespace {

// The two runs add in other orders, so only a change that is large for the whole array counts.
constexpr double kNoise = 1e-4;

// Copies a computation only as far as it is asked for. Two copies so run in step, and a pair of
// values is freed once it has been compared.
class LazyCopy {
 public:
  LazyCopy(const Computation& original, Builder& b)
      : original_(original), b_(b), live_(original.Live()), copies_(original) {
    copies_.Set(original.parameters, b.ParametersLike(original));
  }

  Value operator[](Value value) {
    for (; next_ <= value->id; ++next_) {
      const Instruction& op = original_.instructions()[next_];
      if (!live_[op.id] || op.opcode == Opcode::kParameter) continue;
      copies_.Set(op.results(), b_.Copy(op, copies_.Get(op.operands)));
    }
    return copies_[value];
  }

 private:
  const Computation& original_;
  Builder& b_;
  const std::vector<bool> live_;
  ValueMap<Value> copies_;
  int next_ = 0;
};

// By id: the instruction of `second` that is reached from the results in the same way.
std::vector<const Instruction*> Counterparts(const Computation& first, const Computation& second) {
  std::vector<const Instruction*> counterparts(first.size());
  const auto pair_up = [&](ValueSpan ours, ValueSpan theirs) {
    for (size_t i = 0; i < ours.size() && ours.size() == theirs.size(); ++i) {
      const bool alike = ours[i]->opcode == theirs[i]->opcode &&
                         ours[i]->shapes.size() == theirs[i]->shapes.size();
      if (alike && counterparts[ours[i]->id] == nullptr)
        counterparts[ours[i]->id] = theirs[i].instruction;
    }
  };
  pair_up(first.results, second.results);
  for (int id = first.size() - 1; id >= 0; --id) {
    if (counterparts[id] != nullptr)
      pair_up(first.instructions()[id].operands, counterparts[id]->operands);
  }
  return counterparts;
}

Value Differs(Value ours, Value theirs, Builder& b) {
  const auto largest = [&](Value x) {
    return b.Reduce(Opcode::kMaximum, b.Op(Opcode::kAbs, {x}), Sequence(x.rank()));
  };
  const auto finite = [&](Value x) {
    x = b.Convert(x, DType::kF32);
    return b.Select(b.Op(Opcode::kIsFinite, {x}), x, b.Like(x, 0.0));
  };
  const Value allowed =
      b.Op(Opcode::kMultiply, {largest(finite(ours)), b.Scalar(DType::kF32, kNoise)});
  return b.Compare(Direction::kGt, largest(b.Op(Opcode::kSubtract, {finite(ours), finite(theirs)})),
                   allowed);
}

// Index 0 of each dimension whose size differs from `other`'s. That is real data at both bounds.
Value Front(Value value, const Shape& other, Builder& b) {
  for (int d = 0; d < value.rank(); ++d) {
    if (value.dims()[d] != other.dims[d]) value = b.Slice(value, d, 0, 1);
  }
  return value;
}

enum class Overlap : uint8_t { kNone, kFront, kWhole };

Overlap OverlapOf(const Shape& ours, const Shape& theirs) {
  if (!ours.is_static() || !theirs.is_static()) return Overlap::kNone;
  if (ours == theirs) return Overlap::kWhole;
  const bool has_front =
      ours.rank() == theirs.rank() && ours.elements() > 0 && theirs.elements() > 0;
  return has_front ? Overlap::kFront : Overlap::kNone;
}

// The first instruction behind a value that differs. Equal fronts do not prove two arrays equal, so
// they end only the trail that fronts began.
struct Trail {
  Value whole, front;
};

}  // namespace

absl::StatusOr<BlameProgram> BlameForDifference(const Computation& first, const Computation& second,
                                                bool only_collectives) {
  BlameProgram program{.gives_scalars = true};
  Builder b;
  LazyCopy ours(first, b);
  LazyCopy theirs(second, b);
  const std::vector<const Instruction*> counterparts = Counterparts(first, second);
  const Value unchanged = b.Int(Label::kUnchanged);
  const auto least = [&](Value x, Value y) {
    return x == unchanged ? y : y == unchanged ? x : b.Op(Opcode::kMinimum, {x, y});
  };
  ValueMap<Trail> trails(first, {unchanged, unchanged});
  for (const Instruction& op : first.instructions()) {
    if (counterparts[op.id] == nullptr) continue;
    Trail cause{unchanged, unchanged};
    for (const Trail& more : trails.Get(op.operands)) {
      cause = {least(cause.whole, more.whole), least(cause.front, more.front)};
    }
    const bool collective = op.op_class() == OpClass::kCollective;
    const bool compared = only_collectives
                              ? collective
                              : !op.operands.empty() && DefinitionOf(op.opcode).moved_operands == 0;
    for (Value result : op.results()) {
      const Value other{counterparts[op.id], result.index};
      const Overlap overlap = compared ? OverlapOf(result.shape(), other.shape()) : Overlap::kNone;
      trails[result] = cause;
      if (overlap == Overlap::kNone) continue;
      const bool whole = overlap == Overlap::kWhole;
      Value earlier = whole ? least(cause.whole, cause.front) : cause.front;
      if (collective) {  // Any replica's evidence counts, once the replicas have met.
        const ComputationPtr minimum = b.Combiner(Opcode::kMinimum, DType::kS32);
        earlier = b.Add({Opcode::kAllReduce, {earlier}, {}, nullptr, {minimum}})[0];
      }
      const Value our_front = Front(ours[result], other.shape(), b);
      const Value differs = Differs(our_front, Front(theirs[other], result.shape(), b), b);
      const Value label = b.Select(differs, least(earlier, b.Int(program.Number(op))), unchanged);
      trails[result] = whole ? Trail{label, unchanged} : Trail{cause.whole, label};
    }
  }
  Values labels;
  for (const Trail& trail : trails.Get(first.results))
    labels.push_back(least(trail.whole, trail.front));
  ASSIGN_OR_RETURN(program.entry, b.Finish(labels));
  return program;
}

}  // namespace tpusim
