// while (...) h = h * exp(w), where the state (h, w) hands w on unchanged, becomes
// e = exp(w); while (...) h = h * e, with the state (h, w, e).
#include "ops/analysis/loops.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

// Views and constants cost nothing where they are, and as state they would have to be stored.
bool IsWorthHoisting(const Instruction& op) {
  return op.op_class() != OpClass::kView && op.opcode != Opcode::kConstant;
}

absl::StatusOr<Values> HoistOutOf(const Instruction& loop, Builder& outer) {
  const ComputationPtr& condition = loop.called[0];
  const ComputationPtr& body = loop.called[1];
  Values operands = loop.operands;
  const std::vector<bool> invariant = InvariantInstructions(*body);
  ValueMap<Value> before(*body);
  before.Set(body->parameters, operands);
  Simplifier inner;
  Values state = inner.ParametersLike(*body);
  const size_t own_state = state.size();
  Values results =
      inner.Rebuild(*body, Values(state), [&](const Instruction& op, Values inner_operands) {
        if (invariant[op.id]) before.Set(op.results(), outer.Copy(op, before.Get(op.operands)));
        if (!invariant[op.id] || !IsWorthHoisting(op))
          return inner.Copy(op, std::move(inner_operands));
        Values parameters;
        for (Value result : op.results()) {
          operands.push_back(before[result]);
          parameters.push_back(state.emplace_back(inner.Parameter(result.shape())));
        }
        return parameters;
      });
  RETURN_IF_ERROR(inner.status());

  // Keep only the hoisted values that the body reads.
  ASSIGN_OR_RETURN(const ComputationPtr draft, inner.Finish(results));
  const std::vector<bool> live = draft->Live();
  Values kept_state(state.begin(), state.begin() + std::ssize(body->parameters));
  Values kept_operands(operands.begin(), operands.begin() + std::ssize(body->parameters));
  Builder new_condition;
  const Values condition_arguments = new_condition.ParametersLike(*condition);
  for (size_t i = own_state; i < state.size(); ++i) {
    if (!live[state[i]->id]) continue;
    kept_state.push_back(state[i]);
    kept_operands.push_back(operands[i]);
    results.push_back(state[i]);
    new_condition.Parameter(state[i].shape());
  }
  inner.OrderParameters(kept_state);
  Instruction hoisted{Opcode::kWhile, kept_operands, {}, nullptr, {nullptr, nullptr}, loop.origin};
  ASSIGN_OR_RETURN(hoisted.called[0],
                   new_condition.Finish(new_condition.Inline(*condition, condition_arguments)));
  ASSIGN_OR_RETURN(hoisted.called[1], inner.Finish(results));
  Values finals = outer.Add(hoisted);
  finals.resize(own_state);
  for (size_t i = 0; i < own_state; ++i) {
    if (PassesThrough(hoisted, i)) finals[i] = operands[i];
  }
  return finals;
}

}  // namespace

absl::Status HoistLoopInvariants(Module& module, const PassContext& /*context*/) {
  return RewriteEach(
      module, {Opcode::kWhile}, Simplifying::kYes, [](const Instruction& loop, Builder& b) {
        absl::StatusOr<Values> results = HoistOutOf(loop, b);
        return results.ok() ? *std::move(results) : Values{b.Adopt(results.status())};
      });
}

}  // namespace tpusim
