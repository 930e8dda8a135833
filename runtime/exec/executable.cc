#include "runtime/exec/executable.h"

#include "runtime/plan/planner.h"

namespace tpusim {

absl::StatusOr<Executable> Executable::Compile(const Module& module, int64_t replicas,
                                               const CompileOptions& options) {
  Executable executable;
  executable.context_ = {replicas, options};
  executable.result_count_ = module.entry->results.size();
  ASSIGN_OR_RETURN(const Module ordered, RunPasses(Stage::kOrder, module, executable.context_));
  ASSIGN_OR_RETURN(Module inlined, RunPasses(Stage::kInline, ordered, executable.context_));
  executable.takes_rng_key_ = inlined.entry->Contains(Opcode::kRng);
  ASSIGN_OR_RETURN(executable.module_,
                   RunPasses(Stage::kExpand, std::move(inlined), executable.context_));
  return executable;
}

absl::StatusOr<std::shared_ptr<const Plan>> Executable::PlanFor(
    const std::vector<bool>& shared_arguments) {
  const std::lock_guard lock(plans_->mutex);
  auto& plans = plans_->by_shared_arguments;
  if (const auto known = plans.find(shared_arguments); known != plans.end()) return known->second;
  context_.shared_parameters = shared_arguments;
  ASSIGN_OR_RETURN(const Module program, RunPasses(Stage::kSpecialize, module_, context_));
  ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan,
                   MakePlan(program.entry, shared_arguments, context_.replicas));
  return plans[shared_arguments] = std::move(plan);
}

}  // namespace tpusim
