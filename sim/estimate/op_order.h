#pragma once

#include "sim/estimate/fusion.h"

namespace tpusim {

// Orders ops as the program does, but as XLA's scheduler would to save memory:
//  - an op stands where its matrix product stood, so a gradient that is fused into the optimiser's
//    update does not hold its activations until the end;
//  - an op that frees as much as it writes runs as soon as it can.
std::vector<FusedOp> OrderOps(const Computation& computation, std::vector<FusedOp> ops,
                              IntSpan donated_parameters);

}  // namespace tpusim
