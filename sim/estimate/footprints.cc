#include "sim/estimate/footprints.h"

#include <map>

#include "ops/tensor/packed_bits.h"
#include "sim/estimate/interconnect.h"
#include "sim/estimate/tiling.h"

namespace tpusim {

Footprints::Footprints(const Computation& computation, absl::Span<const FusedOp> ops,
                       const ValueInfoMap& info, const OnHost& on_host, const Target& target)
    : info_(info),
      on_host_(on_host),
      chip_(target.slice.chip),
      shards_(computation, 1),
      in_vmem_(computation, false) {
  FindScattered(computation, target.replicas);
  KeepInVmem(computation, ops);
}

void Footprints::FindScattered(const Computation& computation, int64_t replicas) {
  ValueMap<int> uses(computation, 0);
  for (Value result : computation.results) ++uses[result];
  const std::vector<bool> live = computation.Live();
  for (const Instruction& op : computation.instructions()) {
    for (Value operand : op.operands) uses[operand] += live[op.id] ? 1 : 0;
  }
  const auto by_core = [&](Value index) { return info_[index].depends_on_core_id; };
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode != Opcode::kDynamicSlice || !live[op.id] ||
        std::none_of(op.operands.begin() + 1, op.operands.end(), by_core)) {
      continue;
    }
    Value sum = op.operands[0];
    while (uses[sum] == 1 && (sum->opcode == Opcode::kReshape || sum->opcode == Opcode::kConvert)) {
      sum = sum->operands[0];
    }
    if (uses[sum] != 1 || sum->opcode != Opcode::kAllReduce) continue;
    const int64_t kept = op.shape().elements();
    const int64_t shards = kept > 0 ? sum.shape().elements() / kept : 0;
    if (shards > 0 && shards * kept == sum.shape().elements() &&
        GroupSize(*sum.instruction, replicas) % shards == 0) {
      shards_[sum] = static_cast<double>(shards);
    }
  }
}

// As XLA's memory space assignment does: the values that live shortest stay, while there is room.
void Footprints::KeepInVmem(const Computation& computation, absl::Span<const FusedOp> ops) {
  constexpr int kMaxLifetime = 32;  // In ops.
  constexpr int kNever = std::numeric_limits<int>::max();
  const auto needs_hbm = [](const FusedOp& op) {
    return op.root->opcode == Opcode::kCustomCall || IsControlFlow(op.root->opcode) ||
           !op.Renamed().empty();
  };
  ValueMap<int> last_read(computation, 0);
  for (Value result : computation.results) last_read[result] = kNever;
  for (int now = 0; now < std::ssize(ops); ++now) {
    const int until = needs_hbm(ops[now]) ? kNever : now;
    for (const FusedOp::Read& read : ops[now].reads) {
      last_read[read.value] = std::max(last_read[read.value], until);
    }
  }
  std::multimap<int, std::pair<int, Value>> by_lifetime;
  for (int now = 0; now < std::ssize(ops); ++now) {
    if (needs_hbm(ops[now])) continue;
    for (Value value : ops[now].writes) {
      if (OperandsUpdatedInPlace(*value.instruction) > 0) continue;
      const int lifetime = last_read[value] - now;
      if (lifetime > 0 && lifetime <= kMaxLifetime) by_lifetime.insert({lifetime, {now, value}});
    }
  }
  std::vector<double> room(ops.size(), static_cast<double>(chip_.spare_vmem_bytes));
  for (const auto& [lifetime, written] : by_lifetime) {
    const absl::Span<double> during = absl::MakeSpan(room).subspan(written.first, lifetime + 1);
    const double bytes = Stored(written.second).tiled;
    if (bytes > std::ranges::min(during)) continue;
    for (double& left : during) left -= bytes;
    in_vmem_[written.second] = true;
  }
}

Amount Footprints::Whole(Value value) const {
  const auto tiled = static_cast<double>(TiledBytes(value.shape(), LayoutOf(value, chip_)));
  const double untiled = std::min(static_cast<double>(PackedBytes(value.shape())), tiled);
  return {tiled, untiled, untiled * info_[value].RealShare()};
}

Amount Footprints::Stored(Value value) const {
  return on_host_[value] ? Amount() : Whole(value) * (1 / shards_[value]);
}

// A reader of a scattered sum counts its slice as a part of the whole.
Amount Footprints::Accessed(Value value, const FusedOp& op) const {
  if (in_vmem_[value]) return {};
  return value.instruction == op.root ? Stored(value) : Whole(value);
}

}  // namespace tpusim
