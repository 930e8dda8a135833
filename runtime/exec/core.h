#pragma once

#include <deque>

#include "runtime/collectives/rendezvous.h"
#include "runtime/exec/pod.h"
#include "runtime/plan/plan.h"

namespace tpusim {

// A simulated core between its turns on a thread: a place in the plan, and the values that it
// holds.
struct Core {
  int next_thunk = 0;
  int64_t iterations = 0;
  std::vector<std::pair<int, Tensor>> held;  // By slot.
};

// What all cores have in common during one step of the program.
struct PodContext {
  const Plan& plan;
  const PodOptions& options;
  absl::Span<const Argument> arguments;
  Tensors shared_frame;
  std::deque<Rendezvous> rendezvous;
  std::vector<PerReplica> results;
};

// Runs a plan's thunks on one thread.
class Interpreter {
 public:
  Interpreter(PodContext& pod, Worker& worker) : pod_(pod), worker_(worker) {}

  // Until the core must wait: for a collective, or for the host to run the shared thunks.
  absl::Status RunCore(Core& core, int64_t replica);

  // Until a thunk that is for the cores, or the end.
  absl::Status RunHost(Core& host);

 private:
  absl::Status Run(Core& core, bool on_host);
  absl::Status Execute(const Thunk& thunk, Core& core);
  absl::Status RunKernel(const Thunk& thunk);
  absl::Status CallHost(const Thunk& thunk);

  PodContext& pod_;
  Worker& worker_;
  Tensors own_frame_;
  Tensors* frame_ = nullptr;  // The one that thunks write to.
  int64_t replica_ = 0;
  std::vector<const Tensor*> operands_;
  Tensors results_;
};

}  // namespace tpusim
