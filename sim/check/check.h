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
  std::vector<Finding> findings;
  std::map<Test, std::string> skipped;  // Why, and what would let it run.
  std::set<Test> inapplicable;  // Skipped for what the program is, not for how it was set up.

  // Of a test that ran: the outputs that it could not judge.
  std::map<Test, std::vector<std::string>> left_out;

  // "leak", "fragile" or "clean".
  absl::string_view verdict() const;
};

struct CheckOptions {
  Tolerance tolerance;
  std::vector<std::string> select;  // Outputs; all if empty.
  std::function<void(int64_t steps_done)> progress;
};

// Runs each step of the scenario again with other padding, another bound and other shares of the
// rows. It is an error if nothing could be varied, and nothing was found.
absl::StatusOr<CheckResult> Check(const Scenario& scenario, const PodOptions& pod,
                                  const CheckOptions& options);

}  // namespace tpusim
