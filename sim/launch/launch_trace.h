#pragma once

#include "sim/io/atomic_file.h"
#include "sim/launch/summary.h"

namespace tpusim {

// A launch's compilations, calls and ops for Perfetto, on the time that the cost model predicts.
absl::Status WriteLaunchTrace(const LaunchSummary& summary, AtomicFile file);

}  // namespace tpusim
