#include "sim/estimate/estimate.h"

#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "runtime/passes/pipeline.h"
#include "sim/estimate/liveness.h"
#include "sim/estimate/op_order.h"
#include "sim/estimate/tiling.h"

namespace tpusim {
namespace {

constexpr size_t kLargestBuffers = 10;
constexpr double kMaxSeconds = 1e30;  // Sums and shares of less stay finite.
constexpr double kNegligible = 1e-4;  // Of the peak.

// The estimate of one computation, which may be a part of another.
struct Section {
  std::vector<OpEstimate> ops;
  double peak = 0;
  std::vector<LiveRange> at_peak;
  std::vector<std::string> unpriced;

  double Seconds() const {
    double seconds = 0;
    for (const OpEstimate& op : ops) seconds += op.seconds.tiled;
    return seconds;
  }
};

template <class T>
void Append(std::vector<T>& to, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(to));
}

Origin OriginOf(const Instruction& instruction) {
  return instruction.origin ? *instruction.origin
                            : Origin{.name = std::string(OpcodeName(instruction.opcode))};
}

OpEstimate Describe(const FusedOp& op, const OpCost& cost) {
  const Instruction& main = op.main();
  Origin origin = OriginOf(main);
  const absl::string_view opcode =
      OpcodeName(cost.is_scattering ? Opcode::kReduceScatter : main.opcode);
  return {cost,
          std::move(origin.name),
          std::string(opcode),
          std::move(origin.source),
          main.shapes.empty() ? "" : main.shape().ToString(),
          op.matrix != nullptr || main.opcode == Opcode::kCustomCall};
}

Section EstimateSection(const Computation& computation, absl::Span<const ValueInfo> parameters,
                        const Convention& convention, const Target& target);

Section EstimateLoop(const Instruction& loop, const ValueInfoMap& info, const Target& target) {
  const ValueInfos state = LoopStateInfo(loop, info);
  Section body =
      EstimateSection(*loop.called[1], state, {.donated = Sequence(std::ssize(state))}, target);
  Append(body.ops, EstimateSection(*loop.called[0], state, {}, target).ops);
  const std::optional<double> known = TripCount(loop, info);
  if (!known) {
    body.unpriced.push_back(
        absl::StrCat("the trips of ", loop.Describe(), " depend on data; one is counted"));
  }
  const double trips = known.value_or(1);
  for (OpEstimate& op : body.ops) {
    op.trips *= trips;
    op.seconds = op.seconds * trips;
    op.flops *= trips;
    op.bytes = op.bytes * trips;
  }
  return body;
}

// The time of the slowest branch, and the memory of the largest.
Section EstimateConditional(const Instruction& op, const ValueInfoMap& info, const Target& target) {
  Section worst;
  for (int i = 0; i < std::ssize(op.called); ++i) {
    Section branch = EstimateSection(*op.called[i], info.Get(BranchArguments(op, i)), {}, target);
    if (branch.Seconds() > worst.Seconds()) worst.ops = std::move(branch.ops);
    if (branch.peak > worst.peak) {
      worst.peak = branch.peak;
      worst.at_peak = std::move(branch.at_peak);
    }
    Append(worst.unpriced, std::move(branch.unpriced));
  }
  return worst;
}

// The op itself, and whatever runs inside it.
Section EstimateOp(const FusedOp& op, const Amount& copied, const ValueInfoMap& info,
                   const Footprints& footprints, const Target& target) {
  const Instruction& root = *op.root;
  if (op.IsScalar() || !op.Renamed().empty()) return {};
  Section section;
  if (root.opcode == Opcode::kWhile) section = EstimateLoop(root, info, target);
  if (root.opcode == Opcode::kConditional) section = EstimateConditional(root, info, target);
  const OpCost cost = PriceOp(op, copied, info, footprints, target);
  if (cost.seconds.tiled > 0) section.ops.insert(section.ops.begin(), Describe(op, cost));
  if (cost.is_guess) {
    section.unpriced.push_back(absl::StrCat(root.Describe(), " calls ", Quoted(root.attrs().target),
                                            " with no cost_estimate; only its traffic is counted"));
  }
  return section;
}

Section EstimateSection(const Computation& computation, absl::Span<const ValueInfo> parameters,
                        const Convention& convention, const Target& target) {
  const ValueInfoMap info = Analyze(computation, parameters);
  const Footprints footprints(computation, info, target.slice.chip, target.replicas);
  const std::vector<FusedOp> ops = OrderOps(computation, Fuse(computation), convention.donated);
  const Liveness liveness = FindLiveness(computation, ops, footprints, convention);

  Section section{.peak = liveness.live_bytes.back()};
  int peak_time = static_cast<int>(ops.size());
  for (int now = 0; now < std::ssize(ops); ++now) {
    Section inner = EstimateOp(ops[now], liveness.copied[now], info, footprints, target);
    const double around = liveness.live_bytes[now];
    if (around + inner.peak > section.peak) {
      section.peak = around + inner.peak;
      section.at_peak = std::move(inner.at_peak);
      peak_time = now;
    }
    for (OpEstimate& op : inner.ops) op.live_bytes += around;
    Append(section.ops, std::move(inner.ops));
    Append(section.unpriced, std::move(inner.unpriced));
  }
  if (liveness.copied.back().tiled > 0) {
    section.ops.push_back({PriceCopy(liveness.copied.back(), target), "copy of results", "copy"});
    section.ops.back().live_bytes = liveness.live_bytes.back();
  }
  std::ranges::copy_if(
      liveness.buffers, std::back_inserter(section.at_peak),
      [&](const LiveRange& range) { return range.first <= peak_time && peak_time <= range.last; });
  return section;
}

BufferEstimate Describe(const LiveRange& buffer, const Chip& chip) {
  const Shape& shape = buffer.value.shape();
  const Layout layout = LayoutOf(buffer.value, chip);
  Origin origin = OriginOf(*buffer.value.instruction);
  return {std::move(origin.name), std::move(origin.source), shape.ToString() + LayoutText(layout),
          buffer.bytes, TilingHint(shape, layout, chip)};
}

double RowMajorBytes(const LiveRange& buffer, const Chip& chip) {
  const Value value = buffer.value;
  if (value.rank() < 3 || StatedLayout(value) != nullptr || buffer.bytes.tiled == 0) {
    return buffer.bytes.tiled;
  }
  const auto bytes = [&](const Layout& layout) {
    return static_cast<double>(TiledBytes(value.shape(), layout));
  };
  return buffer.bytes.tiled * bytes(RowMajorLayout(value.shape(), chip)) /
         bytes(LayoutOf(value, chip));
}

MemoryEstimate SummariseMemory(std::vector<LiveRange> buffers, const Chip& chip) {
  MemoryEstimate memory{.capacity = static_cast<double>(chip.hbm_bytes_per_device)};
  std::ranges::stable_sort(buffers, std::greater(),
                           [](const LiveRange& buffer) { return buffer.bytes.tiled; });
  for (const LiveRange& buffer : buffers) {
    memory.peak += buffer.bytes;
    memory.row_major_peak += RowMajorBytes(buffer, chip);
    if (buffer.is_argument) memory.arguments += buffer.bytes;
    if (memory.largest.size() < kLargestBuffers &&
        buffer.bytes.tiled >= kNegligible * memory.peak.tiled)
      memory.largest.push_back(Describe(buffer, chip));
  }
  return memory;
}

}  // namespace

double Estimate::SecondsBoundBy(Bound bound) const {
  double total = 0;
  for (const OpEstimate& op : ops) total += op.bound == bound ? op.seconds.tiled : 0;
  return total;
}

double Estimate::OverlappedSeconds() const {
  const double ici = SecondsBoundBy(Bound::kIci);
  return std::max(ici, seconds.tiled - ici);
}

absl::StatusOr<Estimate> EstimateModule(const Module& module, const Target& target,
                                        absl::Span<const ValueInfo> parameters) {
  ASSIGN_OR_RETURN(const ComputationPtr entry, InlineModule(module, target.replicas));
  const Convention convention{
      .owns_parameters = true, .owns_results = true, .donated = module.donated_parameters};
  Section section = EstimateSection(*entry, parameters, convention, target);
  Estimate estimate{.ops = std::move(section.ops),
                    .memory = SummariseMemory(std::move(section.at_peak), target.slice.chip),
                    .unpriced = std::move(section.unpriced)};
  for (const OpEstimate& op : estimate.ops) {
    estimate.seconds += op.seconds;
    if (op.is_matrix) estimate.matrix_flops += op.flops;
  }
  REQUIRE_LIMIT(estimate.seconds.tiled < kMaxSeconds,
                "with the trips of its loops, a step takes over ", kMaxSeconds, " seconds");
  return estimate;
}

}  // namespace tpusim
