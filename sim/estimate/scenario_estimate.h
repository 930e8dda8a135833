// The estimates of all the programs that a scenario compiles.
#pragma once

#include "sim/estimate/estimate.h"
#include "sim/run/simulation.h"
#include "sim/scenario/reader.h"

namespace tpusim {

struct CompilationEstimate {
  std::string shapes;  // "tokens [8,512], mask [8,512]": the padded shapes of ragged inputs.
  int64_t steps = 0;
  Estimate estimate;
};

struct ScenarioEstimate {
  Target target;
  std::vector<CompilationEstimate> compilations;  // In the order of their first use.

  const Estimate& slowest() const;
  const MemoryEstimate& largest_memory() const;
  bool fits() const { return largest_memory().fits(); }

  // Of all steps.
  int64_t steps() const;
  Amount TotalSeconds() const;
  double ChipHours() const;

  // What could not be priced in any of them.
  std::vector<std::string> Unpriced() const;
};

Target TargetOf(const Scenario& scenario);

// Where there is no scenario: --tpu, or else the default.
absl::StatusOr<Slice> SliceOf(const ReadOptions& options);

// By parameter. With these, a loop that runs to a real size is counted at the bound.
std::vector<ValueInfo> BoundsOfSizes(const StepSpec& spec);

// Collects the steps of a run, or of its spec, and estimates each compilation once.
class ScenarioEstimator {
 public:
  explicit ScenarioEstimator(const Scenario& scenario) : scenario_(scenario) {}

  void Add(const StepSpec& spec);
  absl::StatusOr<ScenarioEstimate> Finish() const;

 private:
  struct Seen {
    Module module;
    std::string shapes;
    std::vector<ValueInfo> parameters;  // Shares are means over the steps.
    int64_t steps = 0;
  };

  const Scenario& scenario_;
  std::vector<Seen> seen_;  // By compilation.
};

// Both refuse a sharded module that is not yet partitioned: its shapes are not one device's.
absl::StatusOr<ScenarioEstimate> EstimateScenario(const Scenario& scenario,
                                                  const PodOptions& options);
absl::StatusOr<ScenarioEstimate> EstimateHlo(const Module& module, const ReadOptions& options);

// A scenario if the name ends in ".json", and otherwise HLO text.
absl::StatusOr<ScenarioEstimate> EstimateFile(const std::string& path, ReadOptions read,
                                              const PodOptions& pod);

}  // namespace tpusim
