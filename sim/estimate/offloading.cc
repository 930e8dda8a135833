#include "sim/estimate/offloading.h"

#include "ops/defs/custom_calls.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

// Whether the result is made of nothing but elements of operands on the host.
bool MovesHostData(Value result, const OnHost& on_host) {
  const Values& operands = result->operands;
  if (result->opcode == Opcode::kOptBarrier) return on_host[operands[result.index]];
  if (result->opcode == Opcode::kDynamicUpdateSlice) {
    return on_host[operands[0]] || on_host[operands[1]];
  }
  const size_t moved =
      std::min<size_t>(DefinitionOf(result->opcode).moved_operands, operands.size());
  return moved > 0 && std::all_of(operands.begin(), operands.begin() + moved,
                                  [&](Value operand) { return on_host[operand]; });
}

void FollowIntoCallees(const Instruction& op, OnHost& on_host) {
  const bool loops = op.opcode == Opcode::kWhile;
  if (loops) on_host.Set(op.results(), on_host.Get(op.operands));
  for (int i = loops ? 1 : 0; i < std::ssize(op.called); ++i) {
    const Computation& callee = *op.called[i];
    const OnHost inside = FindHostValues(callee, CalleeHostFlags(op, i, on_host));
    for (Value result : op.results()) on_host[result] |= inside[callee.results[result.index]];
  }
}

}  // namespace

OnHost FindHostValues(const Computation& computation, absl::Span<const bool> parameters) {
  OnHost on_host(computation, false);
  on_host.Set(ValueSpan(computation.parameters).first(parameters.size()), parameters);
  if (!computation.Contains(Opcode::kCustomCall) && std::ranges::count(parameters, true) == 0) {
    return on_host;
  }
  for (const Instruction& op : computation.instructions()) {
    if (IsControlFlow(op.opcode)) {
      FollowIntoCallees(op, on_host);
    } else if (op.opcode != Opcode::kParameter) {
      for (Value result : op.results()) {
        on_host[result] =
            CustomCallOf(op) == CustomCall::kMoveToHost || MovesHostData(result, on_host);
      }
    }
    // The blank array that an op fills on the host is there from the start.
    for (int i = 0; DefinitionOf(op.opcode).updates_in_place && i < std::ssize(op.shapes); ++i) {
      const Value blank = op.operands[i];
      if (blank->opcode == Opcode::kBroadcast || blank->opcode == Opcode::kAllocate) {
        on_host[blank] |= on_host[{&op, i}];
      }
    }
  }
  return on_host;
}

HostFlags CalleeHostFlags(const Instruction& op, int callee, const OnHost& on_host) {
  return op.opcode == Opcode::kWhile ? on_host.Get(op.results())
                                     : on_host.Get(BranchArguments(op, callee));
}

bool IsMove(const Instruction& op) {
  const CustomCall call = CustomCallOf(op);
  return call == CustomCall::kMoveToHost || call == CustomCall::kMoveToDevice;
}

}  // namespace tpusim
