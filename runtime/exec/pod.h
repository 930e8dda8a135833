#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "ops/cpu/kernel/kernel.h"
#include "runtime/exec/executable.h"

namespace tpusim {

class Transport;

inline constexpr int kMaxThreads = 1024;

// A value on every replica. One that is the same on all is stored once.
struct PerReplica {
  Tensors tensors;

  bool shared() const { return tensors.size() == 1; }
  const Tensor& on(int64_t replica) const { return tensors[shared() ? 0 : replica]; }
};

// One argument of a step. `make` gives a tensor of the parameter's type and sizes (the real sizes,
// where the parameter is bounded). It is called when a core first needs the argument, from any
// thread, and only for replica 0 if the argument is `shared`.
struct Argument {
  bool shared = false;
  std::function<Tensor(int64_t replica, Worker& worker)> make;
};

// Serves the program's callback number `index`, whose results have `shapes`. Cores call it from any
// thread, each in the order of its program.
using HostCallback = std::function<absl::StatusOr<Tensors>(int64_t index, const Tensors& operands,
                                                           absl::Span<const Shape> shapes)>;

struct PodOptions {
  int64_t replicas = 1;
  int threads = 0;  // 0: one for each processor that the process may use.
  int64_t max_iterations = 100'000'000;
  int64_t max_memory = std::numeric_limits<int64_t>::max();
  const std::atomic<bool>* cancelled = nullptr;
  Transport* transport = nullptr;  // Spreads the replicas over several processes.
  HostCallback host_callback;      // Without it, a callback that gives no results is skipped.
};

// Simulated cores on a pool of host threads. Results are the same bits for any number of threads.
class Pod {
 public:
  explicit Pod(const PodOptions& options);
  ~Pod();

  // Runs one step and gives each result at its real shape. A deadlock is kAborted, a cancelled run
  // is kCancelled, a limit is kResourceExhausted, and anything else that the user can mend is
  // kInvalidArgument. What `rng` draws depends on `step`.
  absl::StatusOr<std::vector<PerReplica>> Run(Executable& executable,
                                              absl::Span<const Argument> arguments,
                                              int64_t step = 0);

  // For the host's own work between steps.
  Worker& worker();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tpusim
