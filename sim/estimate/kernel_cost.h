// The time of a Pallas kernel, from the loop over its grid that JAX's interpreter makes of it.
//
// The index arithmetic of each step is worked out, with the tables that the kernel is given. That
// tells which branches run and which blocks are new. In causal attention on 2 x 2 blocks:
//
//   step      (0,0)      (0,1)   (1,0)      (1,1)
//   fetches   q0 k0 v0   -       q1         k1 v1
//   body      runs       -       runs       runs
//
// A step takes the longer of its body and the next step's transfers.
#pragma once

#include "sim/estimate/amount.h"
#include "sim/estimate/known_integers.h"
#include "sim/estimate/target.h"

namespace tpusim {

struct KernelCost {
  Amount seconds;
  Amount matrix_seconds;
  double flops = 0;  // Of its matrix products.
  double bytes = 0;  // To and from HBM.
};

// Nothing if the call has no body, or the trips of a loop in it depend on data.
std::optional<KernelCost> PriceKernelBody(const Instruction& call,
                                          absl::Span<const KnownInteger> operands,
                                          const Target& target);

// From its `cost_estimate`, if it has one.
std::optional<KernelCost> PriceStatedCost(const Instruction& call, const Chip& chip);

}  // namespace tpusim
