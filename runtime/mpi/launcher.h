#pragma once

#include <memory>

#include "runtime/collectives/transport.h"

namespace tpusim {

// The link to the other processes if mpirun or srun started this one, and else null. Starting MPI
// takes about 400 ms, so it is never done without a launcher.
absl::StatusOr<std::unique_ptr<Transport>> JoinLaunchedJob();

}  // namespace tpusim
