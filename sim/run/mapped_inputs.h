#pragma once

#include "runtime/exec/pod.h"
#include "sim/scenario/scenario.h"

namespace tpusim {

// A step's results, with copies in place of those that are views of a mapped input file. If such a
// file has been overwritten, that is the error, whatever the step made of it.
absl::StatusOr<std::vector<PerReplica>> DetachFromFiles(
    const Scenario& scenario, absl::StatusOr<std::vector<PerReplica>> results);

}  // namespace tpusim
