// The one door to oneDNN. Each call runs on the calling thread alone. Operands are f32 or bf16, and
// results are f32.
#pragma once

#include <functional>
#include <optional>

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/attributes.h"

namespace tpusim::onednn {

// Images are [batch, spatial..., features], and the kernel is [spatial..., input, output].
using Convolution =
    std::function<void(const Tensor& images, const Tensor& kernel, const Tensor& result, Worker&)>;

struct ConvolutionShape {
  DType type;
  Dims images, kernel, result;
  int64_t groups;
  std::vector<WindowDim> window;  // With explicit padding that is not negative.
};

// Empty where oneDNN has only its reference code, which is a thousand times slower, and for an odd
// number of a group's input features in bf16. It skips the padding, where it should multiply zeros,
// so the kernel must be finite.
std::optional<Convolution> MakeConvolution(const ConvolutionShape& shape);

}  // namespace tpusim::onednn
