// HLO has no gamma functions, so for the CPU JAX makes them custom calls. These spell them out.
#pragma once

#include "ops/builder/builder.h"

namespace tpusim {

// Of an f64.
Value LogGamma(Value x, Builder& b);
Value Digamma(Value x, Builder& b);

}  // namespace tpusim
