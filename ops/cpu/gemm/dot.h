#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// A dot of two views and a transpose of its result, which may then be added to a parameter.
absl::StatusOr<Kernel> PrepareDotFusion(const Computation& fused);

}  // namespace tpusim
