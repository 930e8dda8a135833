#include "sim/estimate/op_cost.h"

#include "ops/defs/custom_calls.h"
#include "sim/estimate/interconnect.h"
#include "sim/estimate/kernel_cost.h"
#include "sim/estimate/unit_work.h"

namespace tpusim {
namespace {

constexpr double kAccessesToAdd = 3;  // Two reads and a write.

}  // namespace

absl::string_view BoundName(Bound bound) {
  constexpr absl::string_view kNames[] = {"compute", "memory", "ici", "host"};
  return kNames[static_cast<int>(bound)];
}

PricedOp OpPricer::Price(const FusedOp& op, const Amount& copied) const {
  const Instruction& root = *op.root;
  if (IsControlFlow(root.opcode)) return copied.tiled > 0 ? PriceCopy(copied) : PricedOp();
  if (IsMove(root)) return PriceMove(root);
  if (CustomCallOf(root) == CustomCall::kHostCallback) return PriceCallback(root);
  // What picks and places on the host is part of the move before or after it.
  const auto on_host = [&](Value value) { return footprints_.IsOnHost(value); };
  if (op.IsScalar() || !op.Renamed().empty() || root.opcode == Opcode::kAllocate ||
      std::ranges::all_of(op.writes, on_host))
    return {};

  const Amount bytes =
      copied * 2 + TrafficOf(
                       op, [&](Value value) { return footprints_.Accessed(value, op); },
                       [&](Value update) { return footprints_.Whole(update); });
  if (root.op_class() == OpClass::kCollective) return PriceCollective(root, bytes);
  if (root.opcode == Opcode::kCustomCall) return PriceCustomCall(root, bytes);
  return PriceArithmetic(op, bytes);
}

PricedOp OpPricer::PriceCopy(const Amount& bytes) const {
  return PriceOnCore({.bytes = bytes * 2}, {}, 0);
}

double OpPricer::RealShare(const Instruction& op) const {
  return RealWorkShare(op, [&](Value x) -> const PaddedDims& { return info_[x].padding; });
}

Amount OpPricer::MemorySeconds(const Amount& bytes) const {
  return bytes * (1 / chip_.device_hbm_rate());
}

// The core and HBM work at once, but the matrix unit waits for its first block to load and for its
// last to be stored.
PricedOp OpPricer::PriceOnCore(OpCost cost, const Amount& core_seconds,
                               double argument_bytes) const {
  const Amount memory_seconds = MemorySeconds(cost.bytes);
  const double block = static_cast<double>(chip_.block_bytes) / chip_.device_hbm_rate();
  cost.seconds = ForEachCount(
      [&](double matrix, double core, double memory) {
        return chip_.launch_seconds + std::max(core, memory) + std::min({matrix, memory, block});
      },
      cost.matrix_seconds, core_seconds, memory_seconds);
  if (core_seconds.tiled > memory_seconds.tiled) cost.bound = Bound::kCompute;

  const double seconds = cost.seconds.tiled;
  if (seconds == 0) return {};
  const double waiting = seconds - chip_.launch_seconds - core_seconds.tiled;
  return {cost,
          {.seconds = cost.seconds,
           .units = kCoreUnit,
           .idle_hbm = 1 - memory_seconds.tiled / seconds,
           .prefetchable = std::min(argument_bytes / chip_.device_hbm_rate(), waiting) / seconds}};
}

PricedOp OpPricer::PriceArithmetic(const FusedOp& op, const Amount& bytes) const {
  const UnitWork work =
      WorkOf(op, target_, [&](const Instruction& part) { return RealShare(part); });
  // Weights, caches and a scan's stacks are there long before they are needed.
  const auto if_argument = [&](Value value) {
    return value->opcode == Opcode::kParameter ? footprints_.Whole(value) : Amount();
  };
  const double argument_bytes = TrafficOf(op, if_argument, [](Value) { return Amount(); }).tiled;
  return PriceOnCore({.flops = op.matrix != nullptr ? work.matrix_flops : work.vector_flops,
                      .bytes = bytes,
                      .matrix_seconds = work.matrix_seconds},
                     CoreSeconds(chip_, work.matrix_seconds, work.vector_seconds), argument_bytes);
}

PricedOp OpPricer::PriceCustomCall(const Instruction& call, const Amount& bytes) const {
  const auto on_real_data = [share = RealShare(call)](Amount amount) {
    amount.real *= share;
    return amount;
  };
  const std::optional<KernelCost> walked =
      PriceKernelBody(call, known_.Get(call.operands), target_);
  const std::optional<KernelCost> kernel = walked ? walked : PriceStatedCost(call, chip_);
  if (!kernel) return PriceOnCore({.bytes = bytes, .is_guess = true}, {}, 0);

  OpCost cost{.flops = kernel->flops,
              .bytes = kernel->bytes > 0 ? on_real_data(Amount::Plain(kernel->bytes)) : bytes,
              .matrix_seconds = on_real_data(kernel->matrix_seconds)};
  if (!walked) return PriceOnCore(cost, on_real_data(kernel->seconds), 0);
  // The walk has counted its transfers already.
  cost.seconds = Amount::Plain(chip_.launch_seconds) + on_real_data(kernel->seconds);
  const double memory = MemorySeconds(cost.bytes).tiled;
  if (2 * memory < cost.seconds.tiled + cost.matrix_seconds.tiled) cost.bound = Bound::kCompute;
  if (cost.seconds.tiled == 0) return {};
  return {cost,
          {.seconds = cost.seconds,
           .units = kCoreUnit,
           .idle_hbm = std::max(1 - memory / cost.seconds.tiled, 0.0)}};
}

Amount OpPricer::HostSeconds(const Amount& bytes) const {
  return Amount::Plain(chip_.collective_seconds) +
         bytes * (1 / chip_.PerDevice(chip_.host_bandwidth));
}

// The operands go to the host, and then the results come back.
PricedOp OpPricer::PriceCallback(const Instruction& call) const {
  Amount bytes;
  for (Value operand : call.operands) bytes += footprints_.Whole(operand);
  for (Value result : call.results()) bytes += footprints_.Whole(result);
  const Amount seconds = HostSeconds(bytes);
  return {{.seconds = seconds, .bound = Bound::kHost, .bytes = bytes, .is_guess = true},
          {.seconds = seconds, .units = kToHostUnit | kFromHostUnit}};
}

PricedOp OpPricer::PriceMove(const Instruction& move) const {
  const Amount bytes = footprints_.Whole(move.operands[0]);
  const Amount seconds = HostSeconds(bytes);
  return {
      {.seconds = seconds, .bound = Bound::kHost, .bytes = bytes},
      {.seconds = seconds, .units = footprints_.IsOnHost({&move}) ? kToHostUnit : kFromHostUnit}};
}

PricedOp OpPricer::PriceCollective(const Instruction& op, const Amount& bytes) const {
  const auto group = static_cast<double>(GroupSize(op, target_.replicas));
  if (op.opcode != Opcode::kCollectivePermute && group == 1) {
    return PriceOnCore({.bytes = bytes}, {}, 0);
  }
  Amount sent;
  Amount added;
  double rounds = 1;
  for (Value result : op.results()) {
    const Amount whole =
        footprints_.Whole(op.opcode == Opcode::kAllGather ? result : op.operands[result.index]);
    sent += whole;
    if (op.opcode == Opcode::kAllReduce || op.opcode == Opcode::kReduceScatter) {
      added += whole * ((group - 1) / group);
    }
    // An all-reduce scatters, and then gathers again as much as each core keeps.
    if (op.opcode == Opcode::kAllReduce && footprints_.Shards(result) < group) {
      sent += footprints_.Stored(result);
      rounds = 2;
    }
  }
  const Transfer transfer = CollectiveTransfer(op, target_);
  // What arrives must be added, in HBM, before it can be sent on.
  const Amount on_links = sent * transfer.seconds_per_byte + MemorySeconds(added * kAccessesToAdd);
  const Amount seconds = ForEachCount(
      [&](double links, double memory) {
        return chip_.collective_seconds + rounds * transfer.latency + std::max(links, memory);
      },
      on_links, MemorySeconds(bytes));
  const double overlap = added.tiled > 0 ? chip_.reduction_overlap : chip_.transfer_overlap;
  return {{.seconds = seconds,
           .bound = Bound::kIci,
           .bytes = bytes,
           .is_scattering = op.opcode == Opcode::kAllReduce && rounds == 1},
          {.seconds = seconds, .units = transfer.units, .on_core = 1 - overlap}};
}

}  // namespace tpusim
