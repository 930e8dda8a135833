#include "sim/estimate/footprints.h"

#include "sim/estimate/interconnect.h"
#include "sim/estimate/tiling.h"

namespace tpusim {

Footprints::Footprints(const Computation& computation, const ValueInfoMap& info, const Chip& chip,
                       int64_t replicas)
    : info_(info), chip_(chip), kept_(computation, 1) {
  ValueMap<int> uses(computation, 0);
  for (Value result : computation.results) ++uses[result];
  const std::vector<bool> live = computation.Live();
  for (const Instruction& op : computation.instructions()) {
    for (Value operand : op.operands) uses[operand] += live[op.id] ? 1 : 0;
  }
  const auto by_core = [&](Value index) { return info[index].depends_on_core_id; };
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode != Opcode::kDynamicSlice || !live[op.id] ||
        std::none_of(op.operands.begin() + 1, op.operands.end(), by_core)) {
      continue;
    }
    Value sum = op.operands[0];
    while (uses[sum] == 1 && (sum->opcode == Opcode::kReshape || sum->opcode == Opcode::kConvert ||
                              sum->opcode == Opcode::kCopy)) {
      sum = sum->operands[0];
    }
    if (uses[sum] != 1 || sum->opcode != Opcode::kAllReduce) continue;
    const int64_t group = GroupSize(*sum.instruction, replicas);
    if (Product({op.shape().elements(), group}) == sum.shape().elements()) {
      kept_[sum] = 1 / static_cast<double>(group);
    }
  }
}

Amount Footprints::Whole(Value value) const {
  const auto tiled = static_cast<double>(TiledBytes(value.shape(), LayoutOf(value, chip_)));
  const double untiled = std::min(static_cast<double>(value.shape().bytes()), tiled);
  return {tiled, untiled, untiled * info_[value].RealShare()};
}

}  // namespace tpusim
