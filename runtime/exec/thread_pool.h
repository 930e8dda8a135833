#pragma once

#include <memory>

#include "ops/cpu/kernel/kernel.h"

namespace tpusim {

// Host threads for nested parallel loops: over cores, and within a core's kernels, so that a thread
// with no core left helps the others. The calling thread works too, and the rest start when first
// needed.
class ThreadPool {
 public:
  // 0 is one for each processor that the process may use.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const;

  // The calling thread's.
  Worker& worker();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tpusim
