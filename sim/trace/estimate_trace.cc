#include "sim/trace/estimate_trace.h"

#include "sim/trace/trace_file.h"

namespace tpusim {

absl::Status WriteEstimateTrace(const ScenarioEstimate& predicted, AtomicFile file) {
  constexpr int64_t kTrack = 0;
  TraceFile trace(std::move(file), predicted.target.slice.name);
  trace.NameTrack(kTrack, "one device");
  double now = 0;
  for (const CompilationEstimate& one : predicted.compilations) {
    const double end = now + TraceFile::Duration(one.estimate.ops);
    trace.Span(kTrack, "step", "step", now, end).Key("shapes").String(one.shapes);
    trace.End();
    trace.AddOps(kTrack, one.estimate.ops, now);
    now = end;
  }
  trace.BeginOtherData().Key("tpu").String(predicted.target.slice.name);
  return trace.Commit();
}

}  // namespace tpusim
