// Each op as its definition reads: one result element at a time, at the real sizes. Nothing here
// uses the kernels or their shape rules.
#pragma once

#include <stdexcept>

#include "tests/support/reference_scalars.h"

namespace tpusim::reference {

// The program is wrong for the real sizes that it was given.
struct Mismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void Check(bool condition, const char* what);

using Index = Dims;

// Calls `visit` with each index of an array of `dims`, in row-major order.
void ForEachIndex(IntSpan dims, absl::FunctionRef<void(const Index&)> visit);

struct Array {
  static Array Generate(IntSpan dims, absl::FunctionRef<Number(const Index&)> element);

  int64_t Position(const Index& index) const;
  bool Holds(const Index& index) const;
  Number operator[](const Index& index) const { return data[Position(index)]; }
  Number& operator[](const Index& index) { return data[Position(index)]; }

  Dims dims;
  Numbers data;
};

using Arrays = std::vector<Array>;

Array Concatenate(const Arrays& parts, int64_t axis);
Array Fft(const Instruction& op, const Array& x);

// Any op that calls nothing but scalar functions and needs no other core. With `round_products`,
// dot and convolution round f32 operands to bf16.
Arrays EvaluateOp(const Instruction& op, const Arrays& in, bool round_products);

}  // namespace tpusim::reference
