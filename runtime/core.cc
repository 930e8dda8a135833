#include "runtime/core.h"

#include "ops/base/limit.h"

namespace tpusim {

using Kind = Step::Kind;

absl::Status Interpreter::RunCore(Core& core, int64_t replica) {
  own_frame_.resize(pod_.plan.core_slots);
  frame_ = &own_frame_;
  replica_ = replica;
  for (auto& [slot, tensor] : core.held) own_frame_[slot] = std::move(tensor);
  core.held.clear();
  const absl::Status status = Run(core, /*on_host=*/false);
  for (int slot = 0; slot < std::ssize(own_frame_); ++slot) {
    if (own_frame_[slot].has_value()) core.held.emplace_back(slot, std::move(own_frame_[slot]));
  }
  return status.ok() ? status : At(absl::StrCat("on replica ", replica), status);
}

absl::Status Interpreter::RunHost(Core& host) {
  frame_ = &pod_.shared_frame;
  replica_ = 0;
  return At(pod_.options.replicas == 1 ? "on replica 0" : "on every replica",
            Run(host, /*on_host=*/true));
}

absl::Status Interpreter::Run(Core& core, bool on_host) {
  const std::atomic<bool>* cancelled = pod_.options.cancelled;
  for (;;) {
    const Step& step = pod_.plan.steps[core.next_step];
    if (step.shared != on_host || step.kind == Kind::kWait || step.kind == Kind::kEnd)
      return absl::OkStatus();
    if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed))
      return absl::CancelledError("interrupted");
    operands_.clear();
    for (const Slot slot : step.operands)
      operands_.push_back(&(slot.shared ? pod_.shared_frame : own_frame_)[slot.index]);
    if (results_.size() < step.results.size()) results_.resize(step.results.size());
    ++core.next_step;
    RETURN_IF_ERROR(Execute(step, core));
    for (int slot : step.releases) (*frame_)[slot].Release();
    for (size_t i = 0; i < step.results.size(); ++i)
      (*frame_)[step.results[i].index] = std::move(results_[i]);
  }
}

absl::Status Interpreter::Execute(const Step& step, Core& core) {
  switch (step.kind) {
    case Kind::kKernel:
      return RunKernel(step);
    case Kind::kMove:
      for (size_t i = 0; i < operands_.size(); ++i) results_[i] = *operands_[i];
      break;
    case Kind::kFeed:
      results_[0] = pod_.arguments[step.index].make(replica_, worker_);
      REQUIRE(step.instruction->shape().Holds(results_[0].shape()), "argument ", step.index, " is ",
              results_[0].shape().ToString(), ", but the program takes ",
              step.instruction->shape().ToString());
      break;
    case Kind::kCoreId:
      results_[0] = Tensor::Scalar(DType::kU32, replica_);
      break;
    case Kind::kBranch: {
      const int64_t selector = ToInt(operands_[0]->at(0));
      const int64_t branch = operands_[0]->type() == DType::kPred ? 1 - selector : selector;
      core.next_step = branch >= 0 && branch < std::ssize(step.targets) ? step.targets[branch]
                                                                        : step.targets.back();
      break;
    }
    case Kind::kRepeat:
      REQUIRE_LIMIT(++core.iterations <= pod_.options.max_iterations, step.instruction->Describe(),
                    ": loops ran for more than ", pod_.options.max_iterations,
                    " iterations in one step; --max-iterations raises the limit");
      [[fallthrough]];
    case Kind::kJump:
      core.next_step = step.targets[0];
      break;
    case Kind::kContribute: {
      Tensors operands;
      for (const Tensor* operand : operands_) operands.push_back(*operand);
      // Letting go first leaves the meeting as sole owner, so it can add in place.
      for (int slot : step.releases) (*frame_)[slot].Release();
      pod_.rooms[step.index].Contribute(replica_, std::move(operands), worker_);
      break;
    }
    case Kind::kOutput:
      for (size_t i = 0; i < operands_.size(); ++i)
        pod_.results[step.targets[i]].tensors[replica_] = *operands_[i];
      break;
    case Kind::kWait:
    case Kind::kEnd:
      break;
  }
  return absl::OkStatus();
}

absl::Status Interpreter::RunKernel(const Step& step) {
  std::shared_ptr<const Kernel> for_real_sizes;
  if (step.dynamic) {
    ASSIGN_OR_RETURN(for_real_sizes, step.dynamic->For(operands_));
  }
  const Kernel& kernel = step.dynamic ? *for_real_sizes : step.kernel;
  const size_t count = step.results.size();
  for (size_t i = 0; i < count && kernel.storage == Kernel::Storage::kInPlace; ++i) {
    const Slot slot = step.operands[kernel.first_updated + i];
    const bool last_use = slot.shared == step.shared &&
                          std::ranges::count(step.releases, slot.index) > 0 &&
                          std::ranges::count(step.operands, slot) == 1;
    if (last_use && (*frame_)[slot.index].IsSoleOwner())
      results_[i] = std::move((*frame_)[slot.index]);
  }
  kernel({operands_, absl::MakeSpan(results_).first(count), worker_});
  return absl::OkStatus();
}

}  // namespace tpusim
