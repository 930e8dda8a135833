// Products of bf16 and of bytes. Some processors multiply a 32-bit word of neighbouring terms at
// once. Operands are then read as such words, and the rest of the matrix kernel is that of f32.
//
//   x[2,4] = [a b c d]   has the words   [ab cd]     where it lies, and
//            [e f g h]                   [ef gh]
//
//   w[4,2] = [i j]       has             [ik jl]     once each two rows are interleaved.
//            [k l]                       [mo np]
//            [m n]
//            [o p]
//
// On other processors, or with an odd number of terms, the operands are widened instead.
#pragma once

#include "ops/cpu/gemm/gemm.h"

namespace tpusim {

// A `Gemm` on tensors, whose elements may be narrower than its type.
class NarrowGemm {
 public:
  // `gemm` is not arranged yet.
  NarrowGemm(Gemm gemm, const Shape& a, const Shape& b);

  void Run(const Tensor& a, const Tensor& b, std::byte* c, Worker& worker) const;

 private:
  Gemm gemm_;
  std::array<int64_t, 2> term_strides_{};  // In a and in b, between the terms of a word.
};

// A copy in the lane type, of a tensor that is narrower.
Tensor Widen(const Tensor& tensor, Worker& worker);

}  // namespace tpusim
