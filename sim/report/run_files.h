#pragma once

#include "sim/estimate/scenario_estimate.h"
#include "sim/html/report_file.h"
#include "sim/report/padding_report.h"
#include "sim/trace/trace_writer.h"

namespace tpusim {

// The trace and the report of a run. An empty path is a file that is not wanted.
class RunFiles {
 public:
  // The scenario must outlive it.
  static absl::StatusOr<RunFiles> Create(const Scenario& scenario, const std::string& trace,
                                         const std::string& report);

  absl::Status Add(const StepSpec& spec);
  absl::Status Commit();

 private:
  RunFiles(const Scenario& scenario, ReportFile page)
      : page_(std::move(page)), padding_(scenario), estimator_(scenario) {}

  std::optional<TraceWriter> trace_;
  ReportFile page_;
  PaddingReport padding_;
  ScenarioEstimator estimator_;
};

}  // namespace tpusim
