#pragma once

#include "ops/defs/inference.h"

namespace tpusim {

// Checks operands (arrays..., initial values...) and the reducer. Returns the arrays' sizes.
absl::StatusOr<Extents> CheckReduction(Inference& in);

}  // namespace tpusim
