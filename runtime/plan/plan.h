// What the compiler makes and cores run: a flat list of prepared thunks, with jumps.
#pragma once

#include <memory>
#include <vector>

#include "runtime/collectives/collective.h"
#include "runtime/plan/dynamic_kernel.h"

namespace tpusim {

// Where a value is kept: in the frame that all replicas share, or in a core's own.
struct Slot {
  int index = 0;
  bool shared = false;
  bool operator==(const Slot&) const = default;
};

using Slots = absl::InlinedVector<Slot, 2>;

// A thunk reads its operands, empties the slots in `releases`, and then stores its results.
struct Thunk {
  enum class Kind : uint8_t {
    kKernel,
    kMove,  // Result i is operand i.
    kFeed,  // The result is argument `index`.
    kCoreId,
    kCallback,    // Host callback `index`. The last operand is a token, and is the last result.
    kBranch,      // To the target that the operand selects. A pred selects the first if true.
    kJump,        // To targets[0].
    kRepeat,      // The same, back to the start of a loop.
    kContribute,  // Hands the operands to collective `index`, and goes on.
    kWait,        // For each of `arrivals`.
    kOutput,      // Operand i is the program's result targets[i].
    kEnd,
  };

  struct Arrival {
    int collective;
    Slots results;
    const Instruction* instruction;
  };

  Kind kind = Kind::kMove;
  bool shared = false;  // The host runs it once, when all cores have come this far.
  int index = 0;
  Slots operands;
  Slots results;
  absl::InlinedVector<int, 4> releases;  // In the frame of whoever runs the thunk.
  Kernel kernel;
  std::unique_ptr<DynamicKernel> dynamic;  // Instead of `kernel`.
  std::vector<int> targets;
  std::vector<Arrival> arrivals;
  const Instruction* instruction = nullptr;
};

struct MemoryPlan {
  double shared_bytes = 0;
  double running_bytes = 0;  // For each core that a thread is running.
  double waiting_bytes = 0;  // For each core.
  std::string largest;       // Which array.
};

struct Plan {
  std::vector<Thunk> thunks;
  std::vector<Collective> collectives;
  Tensors shared_frame;  // As at the start, with the constants in it.
  int core_slots = 0;
  std::vector<bool> shared_results;
  MemoryPlan memory;
  double core_nanoseconds = 0;           // A rough guess, to tell whether threads are worth waking.
  std::vector<ComputationPtr> programs;  // What the thunks point into.
};

}  // namespace tpusim
