#include "ops/cpu/kernel/kernel.h"

#include "ops/cpu/copy/box_list.h"

namespace tpusim {

void Kernel::operator()(const KernelCall& call) const {
  if (storage == Storage::kAlias) {
    call.results[0] =
        call.operand(0).Alias(results[0], alias_offset ? alias_offset(call.operands) : 0);
    return;
  }
  bool empty = true;
  for (int i = 0; i < std::ssize(results); ++i) {
    empty &= results[i].elements() == 0;
    if (storage == Storage::kFresh) {
      call.results[i] = call.worker.Allocate(results[i]);
    } else if (!call.results[i].has_value()) {
      call.results[i] =
          Materialize(call.operand(first_updated + i), View::Dense(results[i].dims), call.worker);
    }
  }
  if (!empty) run(call);
}

Pointers DataOf(Operands tensors) {
  Pointers pointers;
  for (const Tensor* tensor : tensors) pointers.push_back(tensor->data());
  return pointers;
}

Pointers DataOf(absl::Span<const Tensor> tensors) {
  Pointers pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(tensor.data());
  return pointers;
}

}  // namespace tpusim
