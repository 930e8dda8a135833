#pragma once

#include "sim/estimate/fusion.h"
#include "sim/estimate/offloading.h"

namespace tpusim {

// XLA's multi-output fusion. Ops that are near each other and loop over the same data become one:
//
//   y = dot(x, w)    s = logistic(y)    stack = dynamic-update-slice(stack, s, i)    sum(y)
//
// is one pass that writes the slice and the sum, and neither y nor s unless another op needs it.
// `ops` are in the order in which they run, and so is the result.
std::vector<FusedOp> FuseSiblings(const Computation& computation, std::vector<FusedOp> ops,
                                  const OnHost& on_host);

}  // namespace tpusim
