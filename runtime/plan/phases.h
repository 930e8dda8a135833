#pragma once

#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// A step runs in stages. The host runs the even ones once, for all replicas. Each core runs the odd
// ones, the phases, and then waits for the collectives that it started there.
inline bool IsSharedStage(int stage) { return stage % 2 == 0; }

// Cuts a computation into the fewest phases that its collectives allow, and gives each
// instruction's stage by id. Whatever crosses from one phase to the next is stored for every
// replica, so work goes as late as it can, unless doing it early lets something larger go.
std::vector<int> AssignStages(const Computation& computation,
                              const std::vector<bool>& runs_on_host);

}  // namespace tpusim
