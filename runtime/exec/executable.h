#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/passes/pipeline.h"

namespace tpusim {

struct Plan;

// A module, compiled for a number of replicas. Copies share their plans, also between threads.
class Executable {
 public:
  static absl::StatusOr<Executable> Compile(const Module& module, int64_t replicas,
                                            const CompileOptions& options);

  // What is equal on all replicas is computed once, so the plan depends on which arguments are.
  // Refuses what cannot run, by name and source line.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(const std::vector<bool>& shared_arguments);

  const Computation& entry() const { return *module_.entry; }

  // Whether `entry` has one more parameter than the module had, for the stateful `rng`.
  bool takes_rng_key() const { return takes_rng_key_; }

  // The module's own. `entry` may have a token after them.
  size_t result_count() const { return result_count_; }

 private:
  bool takes_rng_key_ = false;
  Module module_;
  PassContext context_;
  size_t result_count_ = 0;

  struct Plans {
    std::mutex mutex;
    std::map<std::vector<bool>, std::shared_ptr<const Plan>> by_shared_arguments;
  };
  std::shared_ptr<Plans> plans_ = std::make_shared<Plans>();
};

}  // namespace tpusim
