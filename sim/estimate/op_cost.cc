#include "sim/estimate/op_cost.h"

#include "absl/strings/numbers.h"
#include "ops/defs/op_table.h"
#include "sim/estimate/interconnect.h"
#include "sim/formats/json.h"

namespace tpusim {
namespace {

constexpr int64_t kRowsAtATime = 8;       // That the matrix unit takes in.
constexpr double kTranscendentalOps = 4;  // Vector operations for one exp, divide and the like.
constexpr double kAccessesToAdd = 3;      // Two reads and a write.

// One operand stands in the matrix unit in whole squares, and the other's rows stream through.
double MatrixPadding(const MatrixShape& shape, int64_t side) {
  const auto growth = [](int64_t size, int64_t multiple) {
    return static_cast<double>(RoundUp(size, multiple)) / static_cast<double>(size);
  };
  return growth(shape.depth, side) *
         std::min(growth(shape.columns, side) * growth(shape.rows, kRowsAtATime),
                  growth(shape.rows, side) * growth(shape.columns, kRowsAtATime));
}

// For a whole chip. Wider types take several passes in bf16.
double MatrixRate(const Instruction& op, const Target& target) {
  const Chip& chip = target.slice.chip;
  const DType type = std::max(op.operand_shape(0).type, op.operand_shape(1).type,
                              [](DType a, DType b) { return ByteWidth(a) < ByteWidth(b); });
  if (ByteWidth(type) == 1 && chip.int8_ops > 0) return chip.int8_ops;
  if (ByteWidth(type) == 1 || type == DType::kBF16) return chip.bf16_flops;
  if (type == DType::kF16) return chip.bf16_flops / 2;
  const Precision precision =
      type != DType::kF32 || target.highest_precision ? Precision::kHighest : op.attrs().precision;
  constexpr double kPasses[] = {1, 3, 6};
  return chip.bf16_flops / kPasses[static_cast<int>(precision)];
}

// What a Pallas kernel says of itself.
struct StatedCost {
  double flops = 0;
  double transcendentals = 0;
  double bytes = 0;
};

std::optional<StatedCost> StatedCostOf(const Instruction& call) {
  const absl::StatusOr<Json> config = Json::Parse(call.attrs().backend_config);
  const std::optional<Json> inner = config.ok() ? config->Find("custom_call_config") : std::nullopt;
  const std::optional<Json> cost = inner ? inner->Find("cost_estimate") : std::nullopt;
  if (!cost) return std::nullopt;
  const auto figure = [&](absl::string_view key) {
    const std::optional<Json> entry = cost->Find(key);
    double value = entry ? entry->AsDouble().value_or(0) : 0;
    // XLA's dumps put 64-bit numbers in quotes.
    if (entry && entry->is_string() && !absl::SimpleAtod(*entry->AsString(), &value)) return 0.0;
    return value > 0 && value < 1e30 ? value : 0;
  };
  return StatedCost{figure("flops"), figure("transcendentals"), figure("bytes_accessed")};
}

// Of one device, given the rate of its chip.
Amount Seconds(const Chip& chip, const Amount& work, double chip_rate) {
  return work * (static_cast<double>(chip.devices) / chip_rate);
}

Amount MemorySeconds(const Chip& chip, const Amount& bytes) {
  return Seconds(chip, bytes, chip.hbm_bandwidth * chip.hbm_efficiency);
}

class Pricer {
 public:
  Pricer(const ValueInfoMap& info, const Footprints& footprints, const Target& target)
      : info_(info), footprints_(footprints), target_(target), chip_(target.slice.chip) {}

  OpCost Price(const FusedOp& op, const Amount& copied) const {
    if (op.root->opcode == Opcode::kWhile || op.root->opcode == Opcode::kConditional) {
      return copied.tiled > 0 ? PriceCopy(copied, target_) : OpCost();
    }
    OpCost cost{.bytes = copied * 2 + Traffic(op)};
    if (op.root->op_class() == OpClass::kCollective) {
      PriceCollective(*op.root, cost);
    } else if (op.root->opcode == Opcode::kCustomCall) {
      PriceCustomCall(*op.root, cost);
    } else {
      PriceArithmetic(op, cost);
    }
    return cost;
  }

 private:
  Amount Work(const Instruction& op, double operations) const {
    const auto padding_of = [&](Value x) -> const PaddedDims& { return info_[x].padding; };
    return {operations, operations, operations * RealWorkShare(op, padding_of)};
  }

  Amount Traffic(const FusedOp& op) const {
    const Instruction& root = *op.root;
    const ValueSpan updated = ValueSpan(root.operands).first(OperandsUpdatedInPlace(root));
    Amount bytes;
    for (const FusedOp::Read& read : op.reads) {
      if (std::ranges::find(updated, read.value) != updated.end()) continue;
      bytes += footprints_.Whole(read.value) * read.fraction;
    }
    for (Value value : op.writes) {
      if (value.instruction != &root || updated.empty()) {
        bytes += footprints_.Stored(value);
      } else if (root.opcode == Opcode::kScatter) {  // Reads what it changes, too.
        bytes += footprints_.Whole(root.operands[updated.size() + 1 + value.index]) * 2;
      } else {
        bytes += footprints_.Whole(root.operands[1]);
      }
    }
    return bytes;
  }

  // A thin product, such as a depthwise convolution, is quicker on the vector unit.
  Amount MatrixSeconds(const Instruction& op) const {
    const Cost cost = CostOf(op);
    const Amount flops = Work(op, cost.flops);
    if (flops.tiled == 0 || !cost.matrix) return {};
    Amount padded = flops;
    padded.tiled *= MatrixPadding(*cost.matrix, chip_.mxu_size);
    return ForEachCount([](double a, double b) { return std::min(a, b); },
                        Seconds(chip_, padded, MatrixRate(op, target_) * chip_.mxu_efficiency),
                        Seconds(chip_, flops, chip_.vector_ops));
  }

  void PriceArithmetic(const FusedOp& op, OpCost& cost) const {
    Amount vector_ops;
    for (const auto& [part, fraction] : op.parts) {
      if (part == op.matrix) continue;
      const Cost own = CostOf(*part);
      const double flops = own.flops * fraction;
      cost.flops += flops;
      vector_ops += Work(*part, flops * (own.transcendental ? kTranscendentalOps : 1));
    }
    if (op.matrix != nullptr) cost.flops = Flops(*op.matrix);
    Overlap(op.matrix != nullptr ? MatrixSeconds(*op.matrix) : Amount(), vector_ops, cost);
  }

  void PriceCustomCall(const Instruction& call, OpCost& cost) const {
    const std::optional<StatedCost> known = StatedCostOf(call);
    const StatedCost stated = known.value_or(StatedCost());
    cost.is_guess = !known;
    cost.flops = stated.flops;
    if (stated.bytes > 0) cost.bytes = Work(call, stated.bytes);
    Overlap(Seconds(chip_, Work(call, stated.flops), chip_.bf16_flops * chip_.mxu_efficiency),
            Work(call, stated.transcendentals * kTranscendentalOps), cost);
  }

  // The units work at once, but the matrix unit waits for its first block to load and for its last
  // to be stored.
  void Overlap(const Amount& matrix_seconds, const Amount& vector_ops, OpCost& cost) const {
    const Amount vector_seconds = Seconds(chip_, vector_ops, chip_.vector_ops);
    const Amount memory_seconds = MemorySeconds(chip_, cost.bytes);
    const double block =
        MemorySeconds(chip_, Amount::Plain(static_cast<double>(chip_.block_bytes))).tiled;
    cost.seconds = ForEachCount(
        [&](double matrix, double vector, double memory) {
          return chip_.launch_seconds + std::max({matrix, vector, memory}) +
                 std::min({matrix, memory, block});
        },
        matrix_seconds, vector_seconds, memory_seconds);
    if (std::max(matrix_seconds.tiled, vector_seconds.tiled) > memory_seconds.tiled) {
      cost.bound = Bound::kCompute;
    }
  }

  void PriceCollective(const Instruction& op, OpCost& cost) const {
    const bool permutes = op.opcode == Opcode::kCollectivePermute;
    const auto group = static_cast<double>(GroupSize(op, target_.replicas));
    if (!permutes && group == 1) return Overlap({}, {}, cost);

    Amount sent;
    Amount added;
    double rounds = 1;
    for (Value result : op.results()) {
      const Amount bytes =
          footprints_.Whole(op.opcode == Opcode::kAllGather ? result : op.operands[result.index]);
      const bool gathers_too = op.opcode == Opcode::kAllReduce && !footprints_.IsScattered(result);
      sent += bytes * (gathers_too ? 2 : 1);
      if (gathers_too) rounds = 2;
      if (op.opcode == Opcode::kAllReduce || op.opcode == Opcode::kReduceScatter) {
        added += bytes * ((group - 1) / group);
      }
    }
    const Transfer transfer = CollectiveTransfer(op, target_.slice, target_.replicas);
    // What arrives must be added, in HBM, before it can be sent on.
    const Amount on_links =
        sent * transfer.seconds_per_byte + MemorySeconds(chip_, added * kAccessesToAdd);
    cost.bound = Bound::kIci;
    cost.is_scattering = op.opcode == Opcode::kAllReduce && rounds == 1;
    cost.seconds = ForEachCount(
        [&](double links, double memory) {
          return chip_.collective_seconds + rounds * transfer.latency + std::max(links, memory);
        },
        on_links, MemorySeconds(chip_, cost.bytes));
  }

  const ValueInfoMap& info_;
  const Footprints& footprints_;
  const Target& target_;
  const Chip& chip_;
};

}  // namespace

absl::string_view BoundName(Bound bound) {
  constexpr absl::string_view kNames[] = {"compute", "memory", "ici"};
  return kNames[static_cast<int>(bound)];
}

OpCost PriceOp(const FusedOp& op, const Amount& copied, const ValueInfoMap& info,
               const Footprints& footprints, const Target& target) {
  return Pricer(info, footprints, target).Price(op, copied);
}

OpCost PriceCopy(const Amount& bytes, const Target& target) {
  const Chip& chip = target.slice.chip;
  return {.seconds = Amount::Plain(chip.launch_seconds) + MemorySeconds(chip, bytes * 2),
          .bytes = bytes * 2};
}

}  // namespace tpusim
