#pragma once

#include "sim/estimate/scenario_estimate.h"
#include "sim/io/atomic_file.h"

namespace tpusim {

// One step of each compilation on one device, with its transfers beside the work that hides them.
absl::Status WriteEstimateTrace(const ScenarioEstimate& predicted, AtomicFile file);

}  // namespace tpusim
