#include "sim/report/run_files.h"

#include "sim/estimate/forecast_output.h"

namespace tpusim {

absl::StatusOr<RunFiles> RunFiles::Create(const Scenario& scenario, const std::string& trace,
                                          const std::string& report) {
  ASSIGN_OR_RETURN(ReportFile page, ReportFile::Create(report, "run", scenario.path));
  RunFiles files(scenario, std::move(page));
  if (!trace.empty()) {
    ASSIGN_OR_RETURN(files.trace_, TraceWriter::Create(trace, scenario));
  }
  return files;
}

absl::Status RunFiles::Add(const StepPlan& plan) {
  if (page_.wanted()) {
    padding_.Add(plan);
    forecaster_.Add(plan);
  }
  return trace_ ? trace_->AddStep(plan) : absl::OkStatus();
}

absl::Status RunFiles::Commit() {
  if (trace_) RETURN_IF_ERROR(trace_->Commit());
  if (!page_.wanted()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Forecast forecast, forecaster_.Finish());
  padding_.Write(page_.report());
  AddForecast(forecast, page_.report());
  return page_.Commit();
}

}  // namespace tpusim
