#include "sim/estimate/tpu_simplifier.h"

#include "ops/defs/custom_calls.h"
#include "runtime/passes/simplifier.h"
#include "sim/estimate/offloading.h"

namespace tpusim {
namespace {

class TpuSimplifier : public Simplifier {
 protected:
  Values Emit(Instruction op) override {
    // Barriers keep what is recomputed apart from its first computation. What states its tiles
    // comes from a compiler that has decided already.
    if (op.opcode == Opcode::kOptBarrier || (op.origin && !op.origin->tiled_layouts.empty())) {
      return EmitAsItIs(std::move(op));
    }
    if (op.opcode == Opcode::kCopy) return op.operands;
    if (op.opcode == Opcode::kWhile) {
      // Each blank array of a loop's state is filled where it will lie, and not copied from
      // another.
      for (Value& state : op.operands) {
        if (state->opcode != Opcode::kBroadcast) continue;
        state = EmitAsItIs({state->opcode,
                            state->operands,
                            state->shapes,
                            state->attributes,
                            {},
                            state->origin})[0];
      }
    }
    return Simplifier::Emit(std::move(op));
  }

 private:
  Values EmitAsItIs(Instruction op) {
    return Builder::Emit(std::move(op));  // NOLINT(bugprone-parent-virtual-call)
  }
};

}  // namespace

absl::StatusOr<ComputationPtr> SimplifyForTpu(const Computation& computation,
                                              absl::Span<const bool> on_host) {
  const OnHost places = FindHostValues(computation, on_host);
  TpuSimplifier b;
  const auto translate = [&](const Instruction& op, Values operands) -> Values {
    if (IsMove(op) && places[op.operands[0]] == places[{&op}]) return operands;
    Instruction copy{op.opcode,     std::move(operands), op.shapes,
                     op.attributes, op.called,           op.origin};
    const bool is_kernel = CustomCallOf(op) == CustomCall::kPallas;
    for (int i = 0; (is_kernel || IsControlFlow(op.opcode)) && i < std::ssize(op.called); ++i) {
      absl::StatusOr<ComputationPtr> callee =
          SimplifyForTpu(*op.called[i], is_kernel ? HostFlags() : CalleeHostFlags(op, i, places));
      if (!callee.ok()) return {b.Adopt(callee.status())};
      copy.called[i] = *std::move(callee);
    }
    return b.Add(std::move(copy));
  };
  return b.Finish(b.Rebuild(computation, b.ParametersLike(computation), translate));
}

}  // namespace tpusim
