#pragma once

#include "sim/run/step_spec.h"

namespace tpusim {

// Sets `spec.dimensions` from the step's data, and checks that all uses of a dimension agree.
absl::Status ResolveRealSizes(StepSpec& spec, const Carried& carried);

}  // namespace tpusim
