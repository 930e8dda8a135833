// A check's result for programs, for the terminal and for the report.
#pragma once

#include "sim/check/check.h"
#include "sim/html/report.h"

namespace tpusim {

std::string CheckJson(const CheckResult& result, const Scenario& scenario);
void PrintCheck(const CheckResult& result, const Scenario& scenario, Terminal& terminal);

// With the pictures of the scenario's padding, for which it plans the steps again.
absl::Status AddCheck(const CheckResult& result, const Scenario& scenario,
                      const PodOptions& options, Report& report);

}  // namespace tpusim
