#pragma once

#include <vector>

#include "sim/run/step_spec.h"
#include "sim/trace/trace_file.h"

namespace tpusim {

// Writes a run's trace, on the time that the cost model predicts.
class TraceWriter {
 public:
  // The scenario must outlive it.
  static absl::StatusOr<TraceWriter> Create(const std::string& path, const Scenario& scenario);

  absl::Status AddStep(const StepSpec& spec);
  absl::Status Commit();

 private:
  TraceWriter(AtomicFile file, const Scenario& scenario);

  double AddHostWork(const StepSpec& spec);

  TraceFile file_;
  const Scenario* scenario_;
  int64_t core_tracks_ = 0;
  std::vector<std::vector<OpEstimate>> programs_;  // By compilation.
  StepSpec::Elements elements_;
  int64_t core_events_ = 0;
  double now_ = 0;
};

}  // namespace tpusim
