// The results of `test`, for people and for programs.
#pragma once

#include "sim/expect/test_suite.h"
#include "sim/text/terminal.h"

namespace tpusim {

void PrintTestResult(const TestResult& result, Terminal& terminal);
void PrintTestTotals(const std::vector<TestResult>& results, Terminal& terminal);

std::string TestResultsJson(const std::vector<TestResult>& results);
std::string JUnitXml(const std::vector<TestResult>& results);

}  // namespace tpusim
