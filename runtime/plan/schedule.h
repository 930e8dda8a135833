#pragma once

#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// One kernel, collective or piece of control flow. It reads and gives values of the computation
// that it was made from.
struct Task {
  const Instruction* instruction;  // The original, or a fusion of several.
  Values operands;
  Values results;
  int stage;
};

struct Schedule {
  std::vector<Task> tasks;  // Stage by stage.
  ComputationPtr fusions;   // Keeps the fused instructions alive.
};

// Fuses a computation, and orders the work within each stage so that memory is let go early.
Schedule ScheduleComputation(const Computation& computation, const std::vector<int>& stages);

}  // namespace tpusim
