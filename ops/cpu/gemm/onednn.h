// The one door to oneDNN. Each call runs on the calling thread alone. Operands are f32 or bf16, and
// results are f32.
#pragma once

#include <functional>
#include <optional>

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/attributes.h"

namespace tpusim::onednn {

// Whether the processor multiplies bf16, which is then about twice as fast as f32.
bool HasBFloat16();

// c = a b, where c is dense. a and b are dense too, or transposes of dense matrices.
using MatrixProduct =
    std::function<void(const std::byte* a, const std::byte* b, std::byte* c, Worker&)>;

struct ProductShape {
  DType type;
  int64_t rows, depth, columns;
  bool a_transposed, b_transposed;
};

// Empty where oneDNN has only its reference code, which is a thousand times slower, and for an odd
// depth in bf16.
std::optional<MatrixProduct> MakeProduct(const ProductShape& shape);

// Images are [batch, spatial..., features], and the kernel is [spatial..., input, output].
using Convolution =
    std::function<void(const Tensor& images, const Tensor& kernel, const Tensor& result, Worker&)>;

struct ConvolutionShape {
  DType type;
  Dims images, kernel, result;
  int64_t groups;
  std::vector<WindowDim> window;  // With explicit padding that is not negative.
};

// Empty as above, with a group's input features as the depth. It skips the padding, where it should
// multiply zeros, so the kernel must be finite.
std::optional<Convolution> MakeConvolution(const ConvolutionShape& shape);

}  // namespace tpusim::onednn
