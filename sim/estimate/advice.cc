#include "sim/estimate/advice.h"

namespace tpusim {
namespace {

constexpr size_t kMaxAdvice = 3;
constexpr double kNegligibleSaving = 0.01;  // Of the step.

struct Cause {
  const char* name;
  const char* change;
  double (*loss)(const OpEstimate& op, const Chip& chip);  // The op's time that goes to it.
};

double IfSo(bool condition, double seconds) { return condition ? std::max(seconds, 0.0) : 0; }

double BesideMatrixUnit(const OpEstimate& op) {
  return op.exposed_seconds - op.matrix_seconds.tiled;
}

constexpr Cause kCauses[] = {
    {"communication", "give each device a larger batch, or shard so that less crosses the links",
     [](const OpEstimate& op, const Chip&) {
       return IfSo(op.bound == Bound::kIci, op.exposed_seconds);
     }},
    {"offloading", "offload less to the host",
     [](const OpEstimate& op, const Chip&) {
       return IfSo(op.bound == Bound::kHost, op.exposed_seconds);
     }},
    {"recomputation", "save or offload more in jax.checkpoint, as far as memory allows",
     [](const OpEstimate& op, const Chip&) {
       return IfSo(op.is_recomputed && !op.is_transfer(), op.exposed_seconds);
     }},
    {"ragged_padding", "pad less, with more buckets or by packing",
     [](const OpEstimate& op, const Chip&) {
       return op.exposed_seconds * op.seconds.ragged_share();
     }},
    {"tile_padding", "choose sizes that fill the tiles and the matrix unit",
     [](const OpEstimate& op, const Chip&) {
       return op.exposed_seconds * op.seconds.tile_share();
     }},
    {"precision", "multiply in bf16, or at the default precision",
     [](const OpEstimate& op, const Chip& chip) {
       const double one_pass = op.flops / chip.PerDevice(chip.bf16_flops * chip.mxu_efficiency);
       return IfSo(op.is_matrix && op.bound == Bound::kCompute,
                   op.matrix_seconds.untiled - one_pass);
     }},
    {"kernel", "tune the kernel's blocks and vector work, which leave the matrix unit idle",
     [](const OpEstimate& op, const Chip&) { return IfSo(op.is_kernel, BesideMatrixUnit(op)); }},
    {"operand_traffic", "products wait for HBM: use a larger batch, or narrower operands",
     [](const OpEstimate& op, const Chip&) {
       return IfSo(op.is_matrix && !op.is_kernel && op.bound == Bound::kMemory,
                   BesideMatrixUnit(op));
     }},
    {"elementwise", "fuse the passes between products into a kernel, or narrow their types",
     [](const OpEstimate& op, const Chip&) {
       return IfSo(!op.is_matrix && !op.is_transfer(), op.exposed_seconds);
     }},
};

}  // namespace

std::vector<Advice> Advise(const Estimate& estimate, const Chip& chip) {
  std::vector<Advice> all;
  for (const Cause& cause : kCauses) {
    const auto loss = [&](const OpEstimate& op) { return cause.loss(op, chip); };
    double seconds = 0;
    for (const OpEstimate& op : estimate.ops) seconds += loss(op);
    if (seconds <= kNegligibleSaving * estimate.seconds.tiled) continue;
    const OpEstimate& worst = *std::ranges::max_element(estimate.ops, {}, loss);
    all.push_back({cause.name, cause.change, seconds, worst.name, worst.source});
  }
  std::ranges::stable_sort(all, std::greater(), &Advice::seconds);
  all.resize(std::min(all.size(), kMaxAdvice));
  return all;
}

}  // namespace tpusim
