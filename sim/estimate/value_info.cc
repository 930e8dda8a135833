#include "sim/estimate/value_info.h"

#include "ops/analysis/loops.h"

namespace tpusim {
namespace {

std::vector<Scalar> ConstantsOf(absl::Span<const ValueInfo> list) {
  std::vector<Scalar> constants;
  for (const ValueInfo& one : list) constants.push_back(one.constant);
  return constants;
}

}  // namespace

double ValueInfo::RealShare() const {
  double share = 1;
  for (const PaddedDim& dim : padding) share *= dim.share();
  return share;
}

ValueInfoMap Analyze(const Computation& computation, absl::Span<const ValueInfo> parameters) {
  ValueInfoMap info(computation);
  info.Set(ValueSpan(computation.parameters).first(parameters.size()), parameters);
  const Scalars known = FoldScalars(computation, ConstantsOf(parameters));
  std::vector<PaddedDims> given;
  for (const ValueInfo& parameter : parameters) given.push_back(parameter.padding);
  // Shares are those of the average replica, so it does not matter whose sizes a value has.
  const ValueMap<PaddedDims> padding = FollowPadding(computation, given, /*replicas=*/1);
  for (const Instruction& op : computation.instructions()) {
    const bool depends_on_core_id =
        op.opcode == Opcode::kCoreId ||
        std::ranges::any_of(op.operands, [&](Value v) { return info[v].depends_on_core_id; });
    for (Value result : op.results()) {
      const bool passes = op.opcode == Opcode::kWhile && PassesThrough(op, result.index);
      const bool by_core = op.opcode == Opcode::kParameter ? info[result].depends_on_core_id
                           : passes ? info[op.operands[result.index]].depends_on_core_id
                                    : depends_on_core_id;
      info[result] = {known[result], by_core, padding[result]};
    }
  }
  return info;
}

ValueInfos LoopStateInfo(const Instruction& loop, const ValueInfoMap& info) {
  ValueInfos state = info.Get(loop.operands);
  for (Value result : loop.results()) {
    if (!PassesThrough(loop, result.index)) state[result.index].constant.reset();
    state[result.index].padding = info[result].padding;
  }
  return state;
}

std::optional<double> TripCount(const Instruction& loop, const ValueInfoMap& info) {
  // Beside a test on data, the largest s32 is a way to say "no limit", as in jax.random.poisson.
  constexpr double kNoLimit = 1 << 30;
  const LoopAnalysis analysis(loop, ConstantsOf(info.Get(loop.operands)));
  return analysis.max_trips() >= kNoLimit ? analysis.trips() : analysis.max_trips();
}

}  // namespace tpusim
