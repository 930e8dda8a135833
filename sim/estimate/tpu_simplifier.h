#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// What a TPU's compiler does before it fuses, to an inlined program: drops repeats, views and moves
// that change nothing, and the copies that sharding constraints leave. `on_host` is by parameter.
absl::StatusOr<ComputationPtr> SimplifyForTpu(const Computation& computation,
                                              absl::Span<const bool> on_host);

}  // namespace tpusim
