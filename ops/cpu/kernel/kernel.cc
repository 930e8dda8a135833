#include "ops/cpu/kernel/kernel.h"

#include <cstring>

namespace tpusim {
namespace {

Tensor CopyOf(const Tensor& tensor, Worker& worker) {
  constexpr int64_t kTaskBytes = 256 << 10;
  Tensor copy = worker.Allocate(tensor.shape());
  worker.ParallelRanges(tensor.shape().bytes(), kTaskBytes,
                        [&](int64_t at, int64_t bytes, Worker&) {
                          std::memcpy(copy.data() + at, tensor.data() + at, bytes);
                        });
  return copy;
}

}  // namespace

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
      call.results[i] = CopyOf(call.operand(first_updated + i), call.worker);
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
