#pragma once

#include <optional>

#include "ops/cpu/gemm/gemm.h"
#include "ops/cpu/gemm/onednn.h"

namespace tpusim {

// A `Gemm` on oneDNN, which takes plain matrices. Operands are copied where they are neither dense
// nor transposed.
class LibraryProduct {
 public:
  // For one that has been arranged. Empty where the library should not run it.
  static std::optional<LibraryProduct> Make(const Gemm& gemm, DType operand_type);

  void Run(const Tensor& lhs, const Tensor& rhs, const Tensor& result, Worker& worker) const;

 private:
  onednn::MatrixProduct product_;
  View a_, b_, c_;
  bool swapped_ = false;
  int64_t batch_ = 1;
  int64_t parts_ = 1;
};

}  // namespace tpusim
