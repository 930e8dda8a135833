#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// A tree of pads, concatenates and views. Only slices, reverses and transposes may stand above a
// pad or a concatenate, and only the root may pad between elements.
absl::StatusOr<Kernel> PrepareCopyFusion(const Computation& fused);

}  // namespace tpusim
