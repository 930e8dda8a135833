// An estimate for programs, for the terminal and for the report.
#pragma once

#include "sim/estimate/scenario_estimate.h"
#include "sim/html/report.h"

namespace tpusim {

std::string EstimateJson(const ScenarioEstimate& predicted);
void PrintEstimate(const ScenarioEstimate& predicted, Terminal& terminal);
void AddEstimate(const ScenarioEstimate& predicted, Report& report);

}  // namespace tpusim
