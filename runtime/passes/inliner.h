#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// The program as `replicas` cores see it, with nothing optimised yet:
//  - calls and fusions are inlined, so only while, conditional and reducers call anything;
//  - every bounded dimension is marked, and operands that must agree have been cut or stretched;
//  - a select's condition and a clamp's limits have the result's shape;
//  - groups list core numbers (`global_ids`), and replica-id and partition-id come from core-id.
// Custom calls stay. Dead instructions may too; see Computation::Live.
absl::StatusOr<ComputationPtr> InlineModule(const Module& module, int64_t replicas);

}  // namespace tpusim
