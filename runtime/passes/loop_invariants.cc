#include "runtime/passes/passes.h"
#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

// Views and constants cost nothing where they are, and as state they would have to be stored.
bool IsWorthHoisting(const Instruction& op) {
  return op.op_class() != OpClass::kView && op.opcode != Opcode::kConstant;
}

// A hoisted value joins the state, and passes through unchanged.
absl::StatusOr<Values> HoistOutOf(const Instruction& loop, Values operands, Builder& outer) {
  ASSIGN_OR_RETURN(const ComputationPtr condition, HoistLoopInvariants(*loop.called[0]));
  ASSIGN_OR_RETURN(const ComputationPtr body, HoistLoopInvariants(*loop.called[1]));
  const std::vector<bool> invariant = InvariantInstructions(*body);
  ValueMap<Value> before(*body);
  before.Set(body->parameters, operands);
  Simplifier inner;
  Values state = inner.ParametersLike(*body);
  const size_t own_state = state.size();
  Values results =
      inner.Rebuild(*body, Values(state), [&](const Instruction& op, Values inner_operands) {
        if (invariant[op.id]) before.Set(op.results(), outer.Copy(op, before.Get(op.operands)));
        if (op.opcode == Opcode::kDynamicSlice && invariant[op.operands[0]->id] &&
            !invariant[op.id]) {
          return Values{inner.Op(op.opcode, std::move(inner_operands),
                                 {.sizes = op.attrs().sizes, .may_alias = true}, op.shapes)};
        }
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

// What can fail or wait stays inside, since the loop may not run at all.
std::vector<bool> InvariantInstructions(const Computation& body) {
  std::vector<bool> invariant(body.size());
  for (size_t i = 0; i < body.parameters.size(); ++i)
    invariant[body.parameters[i]->id] = body.results[i] == body.parameters[i];
  for (const Instruction& op : body.instructions()) {
    if (op.opcode == Opcode::kParameter || op.op_class() == OpClass::kCollective ||
        IsControlFlow(op) || op.IsDynamic())
      continue;
    invariant[op.id] =
        std::ranges::all_of(op.operands, [&](Value operand) { return invariant[operand->id]; });
  }
  return invariant;
}

absl::StatusOr<ComputationPtr> HoistLoopInvariants(const Computation& entry) {
  Simplifier b;
  return b.Finish(
      b.Rebuild(entry, b.ParametersLike(entry), [&](const Instruction& op, Values operands) {
        if (op.opcode != Opcode::kWhile)
          return CopyThroughControlFlow(op, std::move(operands), b, HoistLoopInvariants);
        absl::StatusOr<Values> results = HoistOutOf(op, std::move(operands), b);
        return results.ok() ? *std::move(results) : Values{b.Adopt(results.status())};
      }));
}

}  // namespace tpusim
