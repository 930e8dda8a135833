#include "runtime/exec/core.h"

#include "ops/base/limit.h"
#include "ops/cpu/kernel/subnormals.h"

namespace tpusim {

using Kind = Thunk::Kind;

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
    const Thunk& thunk = pod_.plan.thunks[core.next_thunk];
    if (thunk.shared != on_host || thunk.kind == Kind::kWait || thunk.kind == Kind::kEnd)
      return absl::OkStatus();
    if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed))
      return absl::CancelledError("interrupted");
    operands_.clear();
    for (const Slot slot : thunk.operands)
      operands_.push_back(&(slot.shared ? pod_.shared_frame : own_frame_)[slot.index]);
    if (results_.size() < thunk.results.size()) results_.resize(thunk.results.size());
    ++core.next_thunk;
    RETURN_IF_ERROR(Execute(thunk, core));
    for (int slot : thunk.releases) (*frame_)[slot].Release();
    for (size_t i = 0; i < thunk.results.size(); ++i)
      (*frame_)[thunk.results[i].index] = std::move(results_[i]);
  }
}

absl::Status Interpreter::Execute(const Thunk& thunk, Core& core) {
  switch (thunk.kind) {
    case Kind::kKernel:
      return RunKernel(thunk);
    case Kind::kMove:
      for (size_t i = 0; i < operands_.size(); ++i) results_[i] = *operands_[i];
      break;
    case Kind::kFeed:
      results_[0] = pod_.arguments[thunk.index].make(replica_, worker_);
      REQUIRE(thunk.instruction->shape().Holds(results_[0].shape()), "argument ", thunk.index,
              " is ", results_[0].shape().ToString(), ", but the program takes ",
              thunk.instruction->shape().ToString());
      break;
    case Kind::kCoreId:
      results_[0] = Tensor::Scalar(DType::kU32, replica_);
      break;
    case Kind::kCallback:
      return At(thunk.instruction->Describe(), CallHost(thunk));
    case Kind::kBranch: {
      const int64_t selector = ToInt(operands_[0]->at(0));
      const int64_t branch = operands_[0]->type() == DType::kPred ? 1 - selector : selector;
      core.next_thunk = branch >= 0 && branch < std::ssize(thunk.targets) ? thunk.targets[branch]
                                                                          : thunk.targets.back();
      break;
    }
    case Kind::kRepeat:
      REQUIRE_LIMIT(++core.iterations <= pod_.options.max_iterations, thunk.instruction->Describe(),
                    ": loops ran for more than ", pod_.options.max_iterations,
                    " iterations in one step; --max-iterations raises the limit");
      [[fallthrough]];
    case Kind::kJump:
      core.next_thunk = thunk.targets[0];
      break;
    case Kind::kContribute: {
      Tensors operands;
      for (const Tensor* operand : operands_) operands.push_back(*operand);
      // Letting go first leaves the rendezvous as sole owner, so it can add in place.
      for (int slot : thunk.releases) (*frame_)[slot].Release();
      pod_.rendezvous[thunk.index].Contribute(replica_, std::move(operands), worker_);
      break;
    }
    case Kind::kOutput:
      for (size_t i = 0; i < operands_.size(); ++i)
        pod_.results[thunk.targets[i]].tensors[replica_] = *operands_[i];
      break;
    case Kind::kWait:
    case Kind::kEnd:
      break;
  }
  return absl::OkStatus();
}

absl::Status Interpreter::CallHost(const Thunk& thunk) {
  const size_t count = thunk.results.size() - 1;
  results_[count] = *operands_.back();
  if (!pod_.options.host_callback) {
    REQUIRE(count == 0, "this is a Python callback, which only runs from Python");
    return absl::OkStatus();
  }
  Tensors operands;
  for (size_t i = 0; i + 1 < operands_.size(); ++i) operands.push_back(*operands_[i]);
  const absl::Span<const Shape> shapes(thunk.instruction->shapes.data(), count);
  const SubnormalsScope as_on_the_host(Subnormals::kKept);
  ASSIGN_OR_RETURN(Tensors given, pod_.options.host_callback(thunk.index, operands, shapes));
  REQUIRE(std::ranges::equal(shapes, given, {}, {}, &Tensor::shape), "the callback does not give ",
          ShapesText(shapes));
  std::ranges::move(given, results_.begin());
  return absl::OkStatus();
}

absl::Status Interpreter::RunKernel(const Thunk& thunk) {
  std::shared_ptr<const Kernel> for_real_sizes;
  if (thunk.dynamic) {
    ASSIGN_OR_RETURN(for_real_sizes, thunk.dynamic->For(operands_));
  }
  const Kernel& kernel = thunk.dynamic ? *for_real_sizes : thunk.kernel;
  const size_t count = thunk.results.size();
  for (size_t i = 0; i < count && kernel.storage == Kernel::Storage::kInPlace; ++i) {
    const Slot slot = thunk.operands[kernel.first_updated + i];
    const bool last_use = slot.shared == thunk.shared &&
                          std::ranges::count(thunk.releases, slot.index) > 0 &&
                          std::ranges::count(thunk.operands, slot) == 1;
    if (last_use && (*frame_)[slot.index].IsSoleOwner())
      results_[i] = std::move((*frame_)[slot.index]);
  }
  kernel({operands_, absl::MakeSpan(results_).first(count), worker_});
  return absl::OkStatus();
}

}  // namespace tpusim
