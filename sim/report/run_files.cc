#include "sim/report/run_files.h"

#include "sim/estimate/estimate_output.h"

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

absl::Status RunFiles::Add(const StepSpec& spec) {
  if (page_.wanted()) {
    padding_.Add(spec);
    estimator_.Add(spec);
  }
  return trace_ ? trace_->AddStep(spec) : absl::OkStatus();
}

absl::Status RunFiles::Commit() {
  if (trace_) RETURN_IF_ERROR(trace_->Commit());
  if (!page_.wanted()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ScenarioEstimate estimate, estimator_.Finish());
  padding_.Write(page_.report());
  AddEstimate(estimate, page_.report());
  return page_.Commit();
}

}  // namespace tpusim
