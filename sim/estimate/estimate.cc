#include "sim/estimate/estimate.h"

#include "ops/base/limit.h"
#include "runtime/passes/passes.h"
#include "sim/estimate/interconnect.h"
#include "sim/estimate/section.h"
#include "sim/estimate/tiling.h"
#include "sim/estimate/tpu_simplifier.h"
#include "sim/hardware/placement.h"

namespace tpusim {
namespace {

constexpr size_t kLargestBuffers = 10;
constexpr double kNegligible = 1e-4;  // Of the peak.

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

Ints PlaceCores(const Module& module, const Computation& entry, const Target& target) {
  const bool is_mesh = module.partition_count > 1 && target.replicas == target.slice.devices();
  return is_mesh ? PlaceMesh(MeshOfCollectives(entry, target.replicas), target.slice)
                 : Sequence(target.replicas);
}

}  // namespace

double Estimate::SecondsBoundBy(Bound bound) const {
  double total = 0;
  for (const OpEstimate& op : ops) total += op.bound == bound ? op.exposed_seconds : 0;
  return total;
}

double Estimate::SerialSeconds() const {
  double total = 0;
  for (const OpEstimate& op : ops) total += op.seconds.tiled;
  return std::max(total, seconds.tiled);
}

double Estimate::OverlappedSeconds() const {
  double ici = 0;
  for (const OpEstimate& op : ops) ici += op.bound == Bound::kIci ? op.seconds.tiled : 0;
  return std::min(std::max(ici, seconds.tiled - SecondsBoundBy(Bound::kIci)), seconds.tiled);
}

double Estimate::ModelFlopsUtilization(const Chip& chip) const {
  return model_flops > 0 ? model_flops / (seconds.tiled * chip.PerDevice(chip.bf16_flops)) : 0;
}

absl::StatusOr<Estimate> EstimateModule(const Module& module, const Target& target,
                                        absl::Span<const ValueInfo> parameters) {
  ASSIGN_OR_RETURN(const Module ordered, RunPasses(Stage::kOrder, module, {}));
  ASSIGN_OR_RETURN(const ComputationPtr inlined,
                   InlineModule(ordered, target.replicas, Inlining::kAsOnTpu));
  Arguments arguments{.info = {parameters.begin(), parameters.end()},
                      .on_host = HostFlags(inlined->parameters.size())};
  for (int64_t index : module.host_parameters) arguments.on_host[index] = true;
  Module optimized;
  ASSIGN_OR_RETURN(optimized.entry, SimplifyForTpu(*inlined, arguments.on_host));
  RETURN_IF_ERROR(LeaveStacksUnfilled(optimized, {}));
  const ComputationPtr& entry = optimized.entry;
  Target placed = target;
  placed.devices = PlaceCores(module, *entry, target);
  Section section = EstimateEntry(*entry, arguments, module.donated_parameters, placed);
  Estimate estimate{.ops = std::move(section.ops),
                    .seconds = section.seconds,
                    .memory = SummariseMemory(std::move(section.at_peak), target.slice.chip),
                    .unpriced = std::move(section.unpriced)};
  for (const OpEstimate& op : estimate.ops) {
    if (op.is_matrix) estimate.matrix_flops += op.flops;
    if (op.is_matrix && !op.is_recomputed) estimate.model_flops += op.flops;
  }
  REQUIRE_LIMIT(estimate.seconds.tiled < kMaxSeconds,
                "with the trips of its loops, a step takes over ", kMaxSeconds, " seconds");
  return estimate;
}

}  // namespace tpusim
