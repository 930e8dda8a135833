// Part of a scan's body depends on the iteration, but not on the carry. On small arrays it costs
// mostly dispatch, so it is done for all iterations at once, in front of the loop:
//
//   for i in 0..999:                         noise = normal(keys)       f32[1000,8]
//     h = f(h) + normal(keys[i])      ->     for i in 0..999:
//                                              h = f(h) + noise[i]
#include "ops/analysis/loops.h"
#include "ops/analysis/uniformity.h"
#include "runtime/passes/loop_inputs.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

constexpr double kMinTrips = 8;
constexpr int64_t kMaxElements = 2048;            // Of a value in one iteration.
constexpr int64_t kMaxBatchedElements = 1 << 20;  // And in all.

Ints Shifted(Ints dims) {
  for (int64_t& d : dims) ++d;
  return dims;
}

class IterationBatcher {
 public:
  IterationBatcher(const Instruction& loop, const LoopAnalysis& analysis, Builder& outer)
      : loop_(loop),
        body_(*loop.called[1]),
        analysis_(analysis),
        trips_(static_cast<int64_t>(*analysis.trips())),
        invariant_(InvariantInstructions(body_)),
        outer_(outer),
        before_(body_),
        batched_(body_) {}

  // `counter` is the parameter that counts 0, 1, 2...
  std::optional<Values> Run(size_t counter) {
    before_.Set(body_.parameters, loop_.operands);
    const std::vector<bool> live = body_.Live();
    std::vector<bool> moves(body_.size());
    for (const Instruction& op : body_.instructions()) {
      if (!live[op.id] || op.shapes.size() != 1) continue;
      if (invariant_[op.id]) {
        if (op.opcode != Opcode::kParameter && AreKnown(op.operands))
          before_[{&op}] = outer_.Copy(op, before_.Get(op.operands))[0];
      } else if (IsSmall(op.shape()) && !op.IsDynamic()) {
        const Value source = ScannedArray(op);
        batched_[{&op}] = source ? source : Batch(op);
        moves[op.id] = !source && batched_[{&op}] && op.op_class() != OpClass::kView;
      }
    }
    if (std::ranges::count(moves, true) == 0 || !outer_.ok()) return std::nullopt;
    return RebuildLoop(loop_, outer_, [&](const Instruction& op, Values operands, LoopBody& inner) {
      if (!moves[op.id]) return inner.Copy(op, std::move(operands));
      Values starts(op.shape().rank() + 2, inner.Int(0));
      starts[0] = inner.BringIn(batched_[{&op}]);
      starts[1] = inner.state[counter];
      const Value row =
          inner.Op(Opcode::kDynamicSlice, starts, {.sizes = Join({{1}, op.shape().dims})});
      return Values{inner.Reshape(row, FixedSizes(op.shape().dims))};
    });
  }

 private:
  bool IsSmall(const Shape& shape) const {
    return shape.rank() + 1 < kMaxRank && shape.elements() <= kMaxElements &&
           Product({trips_, shape.elements()}) <= kMaxBatchedElements;
  }

  bool IsFixed(Value value) const { return invariant_[value->id] && before_[value]; }

  bool AreKnown(ValueSpan values) const {
    return std::ranges::all_of(values, [&](Value value) { return IsFixed(value); });
  }

  Sizes InAllIterations(const Shape& shape) const {
    return FixedSizes(Join({{trips_}, shape.dims}));
  }

  // A scanned array, if `op` takes its row.
  Value ScannedArray(const Instruction& op) {
    if (op.opcode != Opcode::kDynamicSlice || op.shape().rank() == 0 || !IsFixed(op.operands[0]))
      return {};
    const std::optional<Sweep> sweep =
        analysis_.SweepOf(op.operand_shape(0), op.shape(), op.operands[1]);
    if (!sweep) return {};
    const Value rows = before_[op.operands[0]];
    return outer_.Reshape(sweep == Sweep::kUp ? rows : outer_.Reverse(rows, {0}),
                          InAllIterations(op.shape()));
  }

  // The op with the iterations as a first dimension, if it has a rule and its operands are there.
  Value Batch(const Instruction& op) {
    using enum Opcode;
    Attributes attrs = op.attrs();
    attrs.dimensions = Shifted(attrs.dimensions);
    size_t varying = op.operands.size();  // The operands after these must be invariant.
    if (op.opcode == kBroadcast || op.opcode == kTranspose) {
      attrs.dimensions.insert(attrs.dimensions.begin(), 0);
    } else if (op.opcode == kSlice) {
      attrs.slice.insert(attrs.slice.begin(), {0, trips_});
    } else if (op.opcode == kPad) {
      attrs.padding.insert(attrs.padding.begin(), PadDim{});
      varying = 1;
    } else if (op.opcode == kReduce || (op.opcode == kDot && attrs.lhs_batch.empty())) {
      attrs.lhs_contracting = Shifted(attrs.lhs_contracting);
      varying = 1;
    } else if (op.op_class() != OpClass::kElementwise && op.opcode != kReshape &&
               op.opcode != kReverse && op.opcode != kConcatenate && op.opcode != kBitcastConvert) {
      return {};
    }
    if (!AreKnown(ValueSpan(op.operands).subspan(varying))) return {};
    Values operands = before_.Get(op.operands);
    for (size_t i = 0; i < varying; ++i) {
      const Value x = op.operands[i];
      if (!batched_[x] && !(IsFixed(x) && IsSmall(x.shape()))) return {};
      operands[i] = batched_[x] ? batched_[x]
                                : outer_.Broadcast(before_[x], InAllIterations(x.shape()),
                                                   Sequence(x.rank(), 1));
    }
    const Shape shape(op.shape().type, Join({{trips_}, op.shape().dims}));
    Instruction batched{op.opcode, std::move(operands), {shape}, nullptr, op.called, op.origin};
    batched.set_attrs(std::move(attrs));
    return outer_.Add(std::move(batched))[0];
  }

  const Instruction& loop_;
  const Computation& body_;
  const LoopAnalysis& analysis_;
  const int64_t trips_;
  const std::vector<bool> invariant_;
  Builder& outer_;
  ValueMap<Value> before_;   // In front of the loop: what is invariant,
  ValueMap<Value> batched_;  // and what is known for all iterations.
};

std::optional<Values> BatchLoop(const Instruction& loop, Builder& b) {
  if (NeedsOtherCores(loop)) return std::nullopt;
  const LoopAnalysis analysis(loop);
  if (analysis.trips() < kMinTrips || analysis.trips() > kMaxBatchedElements) return std::nullopt;
  const Values& state = loop.called[1]->parameters;
  const auto* counter = std::ranges::find_if(state, [&](Value value) {
    return value.shape() == Shape(DType::kS32, {}) &&
           analysis.InductionOf(value) == Induction{0, 1};
  });
  if (counter == state.end()) return std::nullopt;
  return IterationBatcher(loop, analysis, b).Run(counter - state.begin());
}

}  // namespace

absl::Status BatchIterations(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kWhile}, Simplifying::kYes, BatchLoop);
}

}  // namespace tpusim
