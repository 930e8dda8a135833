#include "sim/estimate/value_info.h"

#include "ops/analysis/loops.h"
#include "sim/estimate/real_shares.h"

namespace tpusim {
namespace {

std::vector<Scalar> ConstantsOf(absl::Span<const ValueInfo> list) {
  std::vector<Scalar> constants;
  for (const ValueInfo& one : list) constants.push_back(one.constant);
  return constants;
}

// The shares of a loop's or a conditional's results are those inside it.
void AdoptInnerShares(const Instruction& op, ValueInfoMap& info) {
  const bool loops = op.opcode == Opcode::kWhile;
  const Computation& inner = *op.called[loops ? 1 : 0];
  const ValueInfoMap inside =
      Analyze(inner, loops ? LoopStateInfo(op, info) : info.Get(BranchArguments(op, 0)));
  for (Value result : op.results()) {
    info[result].real = inside[inner.results[result.index]].real;
    if (loops && PassesThrough(op, result.index)) info[result] = info[op.operands[result.index]];
  }
}

}  // namespace

double ValueInfo::RealShare() const {
  return std::accumulate(real.begin(), real.end(), 1.0, std::multiplies());
}

ValueInfoMap Analyze(const Computation& computation, absl::Span<const ValueInfo> parameters) {
  ValueInfoMap info(computation);
  const Scalars known = FoldScalars(computation, ConstantsOf(parameters));
  for (size_t i = 0; i < computation.parameters.size(); ++i) {
    ValueInfo& own = info[computation.parameters[i]];
    if (i < parameters.size()) own = parameters[i];
    own.real.resize(computation.parameters[i].rank(), 1);
  }
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter) continue;
    const bool depends_on_core_id =
        op.opcode == Opcode::kCoreId ||
        std::ranges::any_of(op.operands, [&](Value v) { return info[v].depends_on_core_id; });
    for (Value result : op.results()) {
      info[result] = {known[result], depends_on_core_id, ResultShares(result, info)};
    }
    if (op.opcode == Opcode::kWhile || op.opcode == Opcode::kConditional) {
      AdoptInnerShares(op, info);
    }
  }
  return info;
}

ValueInfos LoopStateInfo(const Instruction& loop, const ValueInfoMap& info) {
  ValueInfos state = info.Get(loop.operands);
  for (size_t i = 0; i < state.size(); ++i) {
    if (!PassesThrough(loop, i)) state[i].constant.reset();
  }
  return state;
}

std::optional<double> TripCount(const Instruction& loop, const ValueInfoMap& info) {
  return LoopAnalysis(loop, ConstantsOf(info.Get(loop.operands))).max_trips();
}

}  // namespace tpusim
