// A launch's journal, added up by function.
#pragma once

#include "sim/estimate/estimate.h"
#include "sim/launch/recompilations.h"

namespace tpusim {

struct FunctionSummary {
  std::string name;
  bool is_builtin = false;
  std::vector<CalledCompilation> compilations;
  int64_t calls = 0;
  double seconds = 0;  // Of all calls.

  // Of the worst compilation.
  double step_seconds = 0;
  int64_t peak_bytes = 0;

  std::vector<Recompilation> recompilations;
  std::vector<BucketOffer> offers;
};

struct LaunchSummary {
  const LaunchSettings& settings;
  const Slice& slice;
  const Journal& journal;

  std::vector<FunctionSummary> functions;  // Those that take longest come first.
  double seconds = 0;
  int64_t peak_bytes = 0;

  static absl::StatusOr<LaunchSummary> Of(const LaunchSettings& settings, const Slice& slice,
                                          const Journal& journal);

  // Needs the timeline, which keeps the programs.
  absl::StatusOr<Estimate> EstimateAgain(const Compilation& compilation) const;
  Target TargetOf(const Compilation& compilation) const;
};

}  // namespace tpusim
