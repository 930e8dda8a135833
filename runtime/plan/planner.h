#pragma once

#include "runtime/plan/plan.h"

namespace tpusim {

// Stages, fuses and schedules a computation and those that it calls, and prepares its kernels.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(const ComputationPtr& entry,
                                                     const std::vector<bool>& shared_parameters,
                                                     int64_t replicas);

}  // namespace tpusim
