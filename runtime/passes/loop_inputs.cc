#include "runtime/passes/loop_inputs.h"

#include "ops/analysis/loops.h"

namespace tpusim {
namespace {

absl::StatusOr<Values> Rebuild(const Instruction& loop, Builder& outer, TranslateBody translate) {
  const Computation& condition = *loop.called[0];
  const Computation& body = *loop.called[1];
  LoopBody inner;
  Values state = inner.state = inner.ParametersLike(body);
  Values results = inner.Rebuild(body, state, [&](const Instruction& op, Values operands) {
    return translate(op, std::move(operands), inner);
  });
  RETURN_IF_ERROR(outer.status());
  ASSIGN_OR_RETURN(const ComputationPtr draft, inner.Finish(results));
  const std::vector<bool> live = draft->Live();

  Instruction rebuilt{Opcode::kWhile, loop.operands, {}, nullptr, {nullptr, nullptr}, loop.origin};
  Builder test;
  const Values tested = test.ParametersLike(condition);
  for (const auto& [outside, inside] : inner.brought) {
    if (!live[inside->id]) continue;
    rebuilt.operands.push_back(outside);
    state.push_back(inside);
    results.push_back(inside);
    test.Parameter(inside.shape());
  }
  inner.OrderParameters(state);
  ASSIGN_OR_RETURN(rebuilt.called[0], test.Finish(test.Inline(condition, tested)));
  ASSIGN_OR_RETURN(rebuilt.called[1], inner.Finish(results));
  Values finals = outer.Add(rebuilt);
  finals.resize(loop.operands.size());
  for (size_t i = 0; i < finals.size(); ++i) {
    if (PassesThrough(rebuilt, i)) finals[i] = loop.operands[i];
  }
  return finals;
}

}  // namespace

Values RebuildLoop(const Instruction& loop, Builder& outer, TranslateBody translate) {
  absl::StatusOr<Values> results = Rebuild(loop, outer, translate);
  return results.ok() ? *std::move(results) : Values{outer.Adopt(results.status())};
}

}  // namespace tpusim
