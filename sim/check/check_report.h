// A check's result for people and for programs.
#pragma once

#include "sim/check/check.h"
#include "sim/text/terminal.h"

namespace tpusim {

// The line of the user's code that a finding names, if the file is there.
std::string SourceLine(const Finding& finding, const Scenario& scenario);

// The instruction, the step, and the other outputs.
std::vector<std::string> Notes(const Finding& finding, const Scenario& scenario);

Text VerdictText(const CheckResult& result);

// What came of each test.
Table TestTable(const CheckResult& result);

void PrintCheck(const CheckResult& result, const Scenario& scenario, Terminal& terminal);
std::string CheckJson(const CheckResult& result);
absl::StatusOr<std::string> CheckHtml(const CheckResult& result, const Scenario& scenario,
                                      const PodOptions& options);

}  // namespace tpusim
