#include "sim/estimate/sibling_fusion.h"

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

constexpr size_t kMaxResults = 16;
constexpr int64_t kMaxDistance = 8;  // In ops. Results that are written earlier live longer.

bool Writes(const FusedOp& op, Value value) { return std::ranges::count(op.writes, value) > 0; }

bool IsLoop(const FusedOp& op, const OnHost& on_host) {
  const Opcode opcode = op.root->opcode;
  const FusionRole role = DefinitionOf(opcode).fusion;
  const bool loops = opcode == Opcode::kReduce || opcode == Opcode::kDynamicUpdateSlice ||
                     (role != FusionRole::kRoot && role != FusionRole::kAlone);
  return loops && !op.IsScalar() && op.Renamed().empty() &&
         std::ranges::none_of(op.writes, [&](Value value) { return on_host[value]; });
}

// Whether `next` can work on each element while `op` has it at hand.
bool KeepsInStep(const FusedOp& op, const FusedOp& next) {
  const int64_t size = op.LoopSize();
  if (next.matrix != nullptr || next.LoopSize() != size || op.writes.size() >= kMaxResults) {
    return false;
  }
  bool shares = false;
  for (const auto& [value, fraction] : next.reads) {
    const bool in_step = value.shape().elements() == size && fraction == 1;
    const bool is_fresh = Writes(op, value);
    if (is_fresh && (!in_step || OperandsUpdatedInPlace(*value.instruction) > 0)) return false;
    shares |= in_step && (is_fresh || std::ranges::count(op.reads, value, &FusedOp::Read::value));
  }
  return shares;
}

// Whether `next` must wait for `op`: it reads its results, or overwrites what it reads.
bool MustFollow(const FusedOp& op, const FusedOp& next) {
  const auto overwrites = [&](Value value) {
    return OperandsUpdatedInPlace(*value.instruction) > 0 &&
           std::ranges::count(op.reads, value->operands[value.index], &FusedOp::Read::value) > 0;
  };
  const auto is_fresh = [&](const FusedOp::Read& read) { return Writes(op, read.value); };
  return IsControlFlow(op.root->opcode) || std::ranges::any_of(next.reads, is_fresh) ||
         std::ranges::any_of(next.writes, overwrites);
}

// The nearest of the ops before it that `next` can join.
FusedOp* FindSibling(std::vector<FusedOp>& before, const FusedOp& next, const OnHost& on_host) {
  if (!IsLoop(next, on_host)) return nullptr;
  const int64_t first = std::max<int64_t>(std::ssize(before) - kMaxDistance, 0);
  for (int64_t i = std::ssize(before) - 1; i >= first; --i) {
    if (IsLoop(before[i], on_host) && KeepsInStep(before[i], next)) return &before[i];
    if (MustFollow(before[i], next)) break;
  }
  return nullptr;
}

// `reads_left` counts the ops that have yet to read each value, and the results.
void Absorb(FusedOp& op, const FusedOp& next, ValueMap<int>& reads_left) {
  for (const FusedOp::Part& part : next.parts) {
    if (std::ranges::count(op.parts, part.instruction, &FusedOp::Part::instruction) == 0) {
      op.parts.push_back(part);
    }
  }
  for (const FusedOp::Read& read : next.reads) {
    const auto known = std::ranges::find(op.reads, read.value, &FusedOp::Read::value);
    if (known != op.reads.end()) {
      known->fraction = std::max(known->fraction, read.fraction);
    } else if (!Writes(op, read.value)) {
      op.reads.push_back(read);
    } else if (--reads_left[read.value] == 0) {
      op.writes.erase(std::ranges::find(op.writes, read.value));
    }
  }
  op.writes.insert(op.writes.end(), next.writes.begin(), next.writes.end());
}

}  // namespace

std::vector<FusedOp> FuseSiblings(const Computation& computation, std::vector<FusedOp> ops,
                                  const OnHost& on_host) {
  ValueMap<int> reads_left(computation, 0);
  for (Value result : computation.results) ++reads_left[result];
  for (const FusedOp& op : ops) {
    for (const FusedOp::Read& read : op.reads) ++reads_left[read.value];
  }
  std::vector<FusedOp> fused;
  for (FusedOp& op : ops) {
    if (FusedOp* sibling = FindSibling(fused, op, on_host)) {
      Absorb(*sibling, op, reads_left);
    } else {
      fused.push_back(std::move(op));
    }
  }
  return fused;
}

}  // namespace tpusim
