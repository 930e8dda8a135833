#pragma once

#include <map>
#include <memory>
#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

struct Plan;

struct CompileOptions {
  // As on a TPU, dot and convolution round f32 operands to bf16 unless the instruction asks for
  // more.
  bool round_products = true;

  // Matrix products go to oneDNN, in bf16 if they are rounded, even where the processor has no bf16
  // instructions.
  bool prefer_onednn = false;
};

// A module, compiled for a number of replicas.
class Executable {
 public:
  // Refuses what cannot run, by name and source line.
  static absl::StatusOr<Executable> Compile(const Module& module, int64_t replicas,
                                            const CompileOptions& options);

  // What is equal on all replicas is computed once, so the plan depends on which arguments are.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(const std::vector<bool>& shared_arguments);

  const Computation& entry() const { return *entry_; }

 private:
  ComputationPtr entry_;
  int64_t replicas_ = 1;
  std::map<std::vector<bool>, std::shared_ptr<const Plan>> plans_;
};

}  // namespace tpusim
