#pragma once

#include "sim/formats/json.h"
#include "sim/run/step_record.h"

namespace tpusim {

// What a trace from TraceWriter says of the whole run.
struct TracedRun {
  RunHeader settings;
  PaddingTotals totals;
};

// These do not look at the events, so the root's list of them may be empty.
bool IsTrace(const Json& root);
absl::StatusOr<TracedRun> ReadTrace(const Json& root);

// What the padder did, one step at a time.
absl::Status ForEachTracedStep(const Bytes& text, const TracedRun& run,
                               const std::function<absl::Status(const StepRecord&)>& visit);

}  // namespace tpusim
