#include <nlohmann/json.hpp>

#include "sim/check/check.h"
#include "sim/estimate/scenario_estimate.h"
#include "sim/formats/json.h"
#include "sim/run/simulation.h"
#include "sim/scenario/reader.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tpusim;
  const absl::StatusOr<Json> json = Json::Parse(fuzz::Text(data, size));
  // Without a slash, every path stays in a folder that does not exist.
  if (!json.ok() || json->raw().dump().find('/') != std::string::npos) return 0;
  const ReadOptions options{.max_memory = fuzz::kSmallPod.max_memory};
  const absl::StatusOr<Scenario> scenario = ReadScenario(*json, "no such folder/a.json", options);
  if (!scenario.ok() || scenario->replicas > fuzz::kMaxFuzzedReplicas || scenario->steps > 5)
    return 0;
  Simulation simulation(*scenario, fuzz::kSmallPod);
  if (!simulation.RunAll().ok()) return 0;
  EstimateScenario(*scenario, fuzz::kSmallPod).IgnoreError();
  Check(*scenario, fuzz::kSmallPod, {}).IgnoreError();
  return 0;
}
