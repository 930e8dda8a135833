// With weights `w` that are uniform and a batch `x` that is not:
//
//   t = transpose(w)        uniform, like all its operands
//   g = dot(x, t)           not uniform
//   s = all-reduce(g)       uniform, if its one group has every replica
//   n = subtract(w, s)      uniform
//
// A loop's state is uniform where it starts so and the body keeps it so.
#include "ops/analysis/uniformity.h"

namespace tpusim {

bool NeedsOtherCores(const Instruction& op) {
  return op.op_class() == OpClass::kCollective ||
         std::ranges::any_of(op.called, &Computation::has_collectives);
}

Uniformity::Flags Uniformity::FlagsOf(ValueSpan values, const ValueMap<bool>& uniform) {
  Flags flags;
  for (Value value : values) flags.push_back(uniform[value]);
  return flags;
}

const ValueMap<bool>& Uniformity::Of(const Computation& computation,
                                     const Flags& uniform_parameters) {
  const Key key(&computation, uniform_parameters);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  ValueMap<bool> uniform(computation);
  for (size_t i = 0; i < uniform_parameters.size(); ++i)
    uniform[computation.parameters[i]] = uniform_parameters[i];
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter) continue;
    const Flags flags = Results(op, uniform);
    for (Value result : op.results()) uniform[result] = flags[result.index];
  }
  return known_.emplace(key, std::move(uniform)).first->second;
}

bool Uniformity::RunsInStep(const Instruction& control, const ValueMap<bool>& uniform) {
  if (control.op_class() == OpClass::kCollective || !NeedsOtherCores(control)) return false;
  if (control.opcode == Opcode::kConditional) return uniform[control.operands[0]];
  const Computation& condition = *control.called[0];
  return Of(condition, LoopState(control, uniform))[condition.results[0]];
}

Uniformity::Flags Uniformity::LoopState(const Instruction& loop, const ValueMap<bool>& uniform) {
  const Key key(loop.called[1].get(), FlagsOf(loop.operands, uniform));
  if (const auto known = settled_.find(key); known != settled_.end()) return known->second;
  return settled_[key] = Settle(*key.first, key.second);
}

// The largest part of the state that starts uniform and stays so. A loss is passed on to its users
// alone, since it may take as many iterations to spread as the state has elements.
Uniformity::Flags Uniformity::Settle(const Computation& body, const Flags& initial) {
  ValueMap<bool> inside = Of(body, initial);
  ValueMap<std::vector<const Instruction*>> users(body);
  for (const Instruction& op : body.instructions()) {
    for (Value operand : op.operands) users[operand].push_back(&op);
  }
  ValueMap<Values> next_iteration(body);
  Values lost;
  const auto lose = [&](Value value) {
    if (std::exchange(inside[value], false)) lost.push_back(value);
  };
  for (size_t i = 0; i < body.results.size(); ++i) {
    next_iteration[body.results[i]].push_back(body.parameters[i]);
    if (!inside[body.results[i]]) lose(body.parameters[i]);
  }
  while (!lost.empty()) {
    const Value value = lost.back();
    lost.pop_back();
    for (Value parameter : next_iteration[value]) lose(parameter);
    for (const Instruction* user : users[value]) {
      const Flags flags = Results(*user, inside);
      for (Value result : user->results()) {
        if (!flags[result.index]) lose(result);
      }
    }
  }
  return FlagsOf(body.parameters, inside);
}

Uniformity::Flags Uniformity::Results(const Instruction& op, const ValueMap<bool>& uniform) {
  const auto all = [&](bool flag) { return Flags(op.shapes.size(), flag); };
  if (op.op_class() == OpClass::kCollective) {
    const bool same_for_group = op.opcode == Opcode::kAllReduce ||
                                op.opcode == Opcode::kAllGather ||
                                op.opcode == Opcode::kCollectiveBroadcast;
    return all(same_for_group && std::ssize(op.attrs().groups.lists()[0]) == replicas_);
  }
  if (!NeedsOtherCores(op)) {
    return all(op.opcode != Opcode::kCoreId &&
               std::ranges::none_of(op.called, &Computation::reads_core_id) &&
               std::ranges::all_of(op.operands, [&](Value operand) { return uniform[operand]; }));
  }
  if (!RunsInStep(op, uniform)) return all(false);
  if (op.opcode == Opcode::kWhile) return LoopState(op, uniform);
  Flags results = all(true);
  for (int branch = 0; branch < std::ssize(op.called); ++branch) {
    const Computation& taken = *op.called[branch];
    const ValueMap<bool>& inside = Of(taken, FlagsOf(BranchArguments(op, branch), uniform));
    for (size_t i = 0; i < results.size(); ++i) results[i] = results[i] && inside[taken.results[i]];
  }
  return results;
}

}  // namespace tpusim
