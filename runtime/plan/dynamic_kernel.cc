#include "runtime/plan/dynamic_kernel.h"

#include "ops/cpu/specialize.h"

namespace tpusim {

DynamicKernel::DynamicKernel(const Instruction& instruction)
    : instruction_(instruction), size_operands_(SizeOperands(instruction)) {}

absl::StatusOr<std::shared_ptr<const Kernel>> DynamicKernel::For(Operands operands) {
  constexpr size_t kMaxKernels = 256;
  Key key;
  for (int64_t i : size_operands_) key.push_back(ToInt(operands[i]->at(0)));
  for (int i = 0; i < std::ssize(operands); ++i) {
    const Dims& dims = operands[i]->dims();
    if (!instruction_.operand_shape(i).is_static()) key.insert(key.end(), dims.begin(), dims.end());
  }
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = kernels_.find(key); known != kernels_.end()) return known->second;
  }
  ASSIGN_OR_RETURN(Kernel kernel, PrepareForRealSizes(instruction_, operands));
  const std::lock_guard lock(mutex_);
  if (kernels_.size() >= kMaxKernels) kernels_.clear();
  return kernels_[key] = std::make_shared<const Kernel>(std::move(kernel));
}

}  // namespace tpusim
