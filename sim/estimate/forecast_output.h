// A forecast for programs, for the terminal and for the report.
#pragma once

#include "sim/estimate/forecast.h"
#include "sim/report/report.h"

namespace tpusim {

std::string ForecastJson(const Forecast& forecast);
void PrintForecast(const Forecast& forecast, Terminal& terminal);
void AddForecast(const Forecast& forecast, Report& report);

}  // namespace tpusim
