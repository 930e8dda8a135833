#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/tensor/view.h"

namespace tpusim {

// c[batch, row, column] = the sum over depth of a[batch, row, depth] * b[batch, depth, column].
// Each of the four indices may span any number of dimensions with any strides, so this is every
// dot, and with windows of the input as rows and depth, every convolution.
struct Gemm {
  struct Matrices {
    View batch, rows, columns;  // The offset is that of `batch`.
    Ints elements;              // Of a tiny product, `Arrange` lists their offsets in one matrix.
  };

  DType type;  // A lane type.
  Matrices a, b, c;
  bool adds = false;      // To what c holds.
  bool in_words = false;  // Each element of a and b holds several terms; see narrow_gemm.h.

  // Puts it into the form that runs fastest. Call once, before Run.
  void Arrange();

  // The bits of the result depend on the shapes alone, not on how the work was shared.
  void Run(const std::byte* a_data, const std::byte* b_data, std::byte* c_data,
           Worker& worker) const;

  bool IsTiny() const;

  bool swapped = false;  // It computes c' = b' a'.
};

// Several of a product's indices as one walk, from the first one's offset.
View Concatenated(std::initializer_list<const View*> parts);

}  // namespace tpusim
