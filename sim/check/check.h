// The law: the real results depend on the examples alone, and not on how they were padded, packed
// or dealt out.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sim/check/finding.h"
#include "sim/scenario/scenario.h"

namespace tpusim {

struct CheckResult {
  struct LeftOut {
    std::vector<std::string> outputs;
    std::string reason;
  };

  Interface interface = Interface::kScenario;
  std::vector<Finding> findings;
  std::map<Test, std::string> skipped;  // Why, and what would let it run.
  std::set<Test> inapplicable;       // Skipped for what the program is, not for how it was set up.
  std::map<Test, LeftOut> left_out;  // What a test should have judged, and could not.

  // "leak", "fragile" or "clean".
  absl::string_view verdict() const;
};

struct CheckOptions {
  Tolerance tolerance;
  std::vector<std::string> select;  // Outputs; all if empty.
  Interface interface = Interface::kScenario;
  std::function<void(int64_t done, int64_t total)> progress;
};

// Runs each step of the scenario again with its examples laid out in other ways. It is an error if
// nothing could be varied, and nothing was found.
absl::StatusOr<CheckResult> Check(const Scenario& scenario, const PodOptions& pod,
                                  const CheckOptions& options);

// For a front end that can lower its program again: by dimension, the sizes at which an example
// has no padding. The test `bound` makes the most of the first.
absl::StatusOr<std::vector<std::map<int, int64_t>>> UnpaddedSizes(const Scenario& scenario,
                                                                  const PodOptions& pod);

}  // namespace tpusim
