#pragma once

#include <vector>

#include "sim/estimate/estimate.h"
#include "sim/formats/json_writer.h"
#include "sim/io/atomic_file.h"
#include "sim/run/step_spec.h"

namespace tpusim {

// Writes a run in Chrome's trace format, which Perfetto opens, on the time that the cost model
// predicts. Steps go to the file as they come.
class TraceWriter {
 public:
  // The scenario must outlive it.
  static absl::StatusOr<TraceWriter> Create(const std::string& path, const Scenario& scenario);

  absl::Status AddStep(const StepSpec& spec);
  absl::Status Commit();

 private:
  TraceWriter(AtomicFile file, const Scenario& scenario);

  void NameTrack(int64_t track, absl::string_view name);

  // These leave the event's "args" open for `End`. Times are in whole nanoseconds.
  JsonWriter& Begin(absl::string_view phase, int64_t track, absl::string_view name);
  JsonWriter& Span(int64_t track, absl::string_view category, absl::string_view name, double start,
                   double end);
  void End();

  double AddHostWork(const StepSpec& spec);
  void AddOps(int64_t track, const std::vector<OpEstimate>& ops, double start);

  AtomicFile file_;
  const Scenario* scenario_;
  JsonWriter json_;
  int64_t core_tracks_ = 0;
  std::vector<std::vector<OpEstimate>> programs_;  // By compilation.
  StepSpec::Elements elements_;
  int64_t core_events_ = 0;
  double now_ = 0;
};

}  // namespace tpusim
