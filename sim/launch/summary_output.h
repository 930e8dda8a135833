// A launch's summary for programs, for the terminal and for the report.
#pragma once

#include "sim/html/report.h"
#include "sim/launch/summary.h"

namespace tpusim {

std::string LaunchJson(const LaunchSummary& summary);
void PrintLaunch(const LaunchSummary& summary, Terminal& terminal);
absl::Status AddLaunch(const LaunchSummary& summary, Report& report);

}  // namespace tpusim
