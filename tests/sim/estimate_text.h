// Estimates of HLO text on a chip of round figures.
#pragma once

#include "absl/strings/str_replace.h"
#include "runtime/passes/pipeline.h"
#include "sim/estimate/estimate.h"
#include "tests/support/status_matchers.h"

namespace tpusim {

inline constexpr double kMiB = 1 << 20;

// Round figures and no overheads, so that each expected time can be worked out by hand.
inline Target IdealTarget(Ints topology = {1}, bool wraps = false) {
  Target target;
  target.slice.chip = {.mxu_size = 128,
                       .bf16_flops = 1e12,
                       .int8_ops = 2e12,
                       .vector_ops = 1e10,
                       .hbm_bytes_per_device = 1 << 30,
                       .hbm_bandwidth = 1e18,
                       .link_bandwidth = 1e9,
                       .host_bandwidth = 1e8};
  target.slice.wraps.assign(topology.size(), wraps);
  target.slice.topology = std::move(topology);
  target.replicas = target.slice.devices();
  return target;
}

inline constexpr absl::string_view kSum = R"(
  sum {
    a = f32[] parameter(0)
    b = f32[] parameter(1)
    ROOT c = f32[] add(a, b)
  })";

inline Estimate EstimateText(absl::string_view text, const Target& target = IdealTarget()) {
  const absl::StatusOr<Module> module = ImportHlo(text, /*shapes_only=*/true);
  const absl::StatusOr<Estimate> estimate =
      module.ok() ? EstimateModule(*module, target) : module.status();
  EXPECT_EQ(estimate.status(), absl::OkStatus());
  return estimate.value_or(Estimate());
}

// In `body`, M stands for a matrix of 1 MiB.
inline Estimate EstimateMain(absl::string_view body, const Target& target = IdealTarget(),
                             absl::string_view header = "", absl::string_view callees = "") {
  const std::string text =
      absl::StrCat("HloModule m", header, kSum, callees, "\nENTRY main {\n", body, "\n}");
  return EstimateText(absl::StrReplaceAll(text, {{"= M ", "= f32[512,512] "}}), target);
}

inline std::vector<std::string> Names(const Estimate& estimate) {
  std::vector<std::string> names;
  for (const OpEstimate& op : estimate.ops) names.push_back(op.name);
  return names;
}

inline void ExpectSeconds(const Estimate& estimate, double seconds) {
  EXPECT_NEAR(estimate.seconds.tiled, seconds, seconds * 1e-5);
}

}  // namespace tpusim
