// while (...) h = h * exp(w), where the state (h, w) hands w on unchanged, becomes
// e = exp(w); while (...) h = h * e, with the state (h, w, e).
#include "ops/analysis/loops.h"
#include "runtime/passes/loop_inputs.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

// Views and constants cost nothing where they are, and as state they would have to be stored.
bool IsWorthHoisting(const Instruction& op) {
  return op.op_class() != OpClass::kView && op.opcode != Opcode::kConstant;
}

std::optional<Values> HoistOutOf(const Instruction& loop, Builder& outer) {
  const Computation& body = *loop.called[1];
  const std::vector<bool> invariant = InvariantInstructions(body);
  ValueMap<Value> before(body);
  before.Set(body.parameters, loop.operands);
  return RebuildLoop(loop, outer, [&](const Instruction& op, Values operands, LoopBody& inner) {
    if (invariant[op.id]) before.Set(op.results(), outer.Copy(op, before.Get(op.operands)));
    if (!invariant[op.id] || !IsWorthHoisting(op)) return inner.Copy(op, std::move(operands));
    Values parameters;
    for (Value result : op.results()) parameters.push_back(inner.BringIn(before[result]));
    return parameters;
  });
}

}  // namespace

absl::Status HoistLoopInvariants(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kWhile}, Simplifying::kYes, HoistOutOf);
}

}  // namespace tpusim
