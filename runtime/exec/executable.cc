#include "runtime/exec/executable.h"

#include "runtime/passes/inliner.h"
#include "runtime/passes/passes.h"
#include "runtime/plan/planner.h"

namespace tpusim {

absl::StatusOr<Executable> Executable::Compile(const Module& module, int64_t replicas,
                                               const CompileOptions& options) {
  Executable executable;
  executable.replicas_ = replicas;
  ASSIGN_OR_RETURN(const ComputationPtr inlined, InlineModule(module, replicas));
  ASSIGN_OR_RETURN(executable.entry_, ExpandForKernels(*inlined, options));
  return executable;
}

absl::StatusOr<std::shared_ptr<const Plan>> Executable::PlanFor(
    const std::vector<bool>& shared_arguments) {
  if (const auto known = plans_.find(shared_arguments); known != plans_.end()) return known->second;
  ASSIGN_OR_RETURN(ComputationPtr program,
                   PackReusedOperands(*entry_, shared_arguments, replicas_));
  ASSIGN_OR_RETURN(program, HoistLoopInvariants(*program));
  ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan,
                   MakePlan(program, shared_arguments, replicas_));
  return plans_[shared_arguments] = std::move(plan);
}

}  // namespace tpusim
