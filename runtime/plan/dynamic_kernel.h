#pragma once

#include <memory>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// An instruction on bounded shapes: a kernel for each set of real sizes, prepared when first met.
class DynamicKernel {
 public:
  explicit DynamicKernel(const Instruction& instruction);

  absl::StatusOr<std::shared_ptr<const Kernel>> For(Operands operands);

 private:
  using Key = absl::InlinedVector<int64_t, 8>;

  const Instruction& instruction_;
  const Ints size_operands_;
  std::mutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace tpusim
