// A slow and plain HLO interpreter: the oracle for the compiler and the kernels.
#pragma once

#include "runtime/exec/pod.h"

namespace tpusim {

// Runs the module as `Pod::Run` should. Groups must list core numbers, and sizes that have to agree
// must do so without XLA's cutting of fixed operands.
absl::StatusOr<std::vector<PerReplica>> Evaluate(const Module& module,
                                                 absl::Span<const PerReplica> arguments,
                                                 int64_t replicas, bool round_products);

}  // namespace tpusim
