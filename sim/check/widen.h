#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// An inlined program with all its float arithmetic in f64. It takes the same arguments, and its
// float results are f64. What still differs between two such runs is not rounding.
absl::StatusOr<ComputationPtr> WidenToF64(const Computation& entry);

}  // namespace tpusim
