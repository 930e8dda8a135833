// convolution. oneDNN runs the usual forward shapes. All others, such as a weight gradient with its
// image-sized window, are one matrix product whose rows are windows of the padded input.
//
// For the input [a, b, c, d] and a kernel of 3, the rows are [a, b, c] and [b, c, d]. They are only
// strides over the input, and are never written out.
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/gemm/narrow_gemm.h"
#include "ops/cpu/gemm/onednn.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/defs/op_table.h"
#include "ops/defs/products.h"
#include "ops/defs/window.h"

namespace tpusim {
namespace {

using namespace labels;  // NOLINT: these name the dimensions throughout.

// The padded copy of the input.
double ConvolutionWorkingBytes(const Instruction& op) {
  const Ints sizes = Pick(op.operand_shape(0).dims, op.attrs().input_labels);
  double bytes = ByteWidth(op.shape().type);
  for (int d = 0; d < std::ssize(sizes); ++d) {
    bytes *= static_cast<double>(
        d < kSpatial ? sizes[d] : WindowedSize(sizes[d], op.attrs().window[d - kSpatial]));
  }
  return bytes;
}

// The three arrays as views in label order, with the window as the real sizes make it.
struct Geometry {
  explicit Geometry(const Instruction& op)
      : input(View::Dense(op.operand_shape(0).dims).Select(op.attrs().input_labels)),
        kernel(View::Dense(op.operand_shape(1).dims).Select(op.attrs().kernel_labels)),
        output(View::Dense(op.shape().dims).Select(op.attrs().output_labels)),
        window(op.attrs().window),
        spatial(Sequence(std::ssize(window), kSpatial)),
        padding(input.rank()) {
    for (int64_t d : spatial) {
      WindowDim& dim = window[d - kSpatial];
      dim.size = kernel.dims[d];
      padding[d] = WindowPadding(input.dims[d], dim);
      dim.low = padding[d].low;
      dim.high = padding[d].high;
      if (dim.reversed != 0) kernel.Narrow(d, dim.size - 1, dim.size, -1);
    }
  }

  View input, kernel, output;
  std::vector<WindowDim> window;
  Ints spatial;
  std::vector<PadDim> padding;
};

std::optional<Kernel> LibraryKernel(const Instruction& op, const Geometry& geometry, DType type) {
  constexpr double kMinImageFlops = 1e5;  // Below this, a call costs more than it saves.
  const int64_t batch = geometry.input.dims[kBatch];
  if (op.shape().type != DType::kF32 || op.attrs().batch_groups > 1 || geometry.window.empty() ||
      geometry.window.size() > 3 || op.operand_shape(0).elements() == 0 ||
      Flops(op) < kMinImageFlops * static_cast<double>(batch)) {
    return std::nullopt;
  }
  for (int64_t d : geometry.spatial) {
    const WindowDim& dim = geometry.window[d - kSpatial];
    const auto [min, max] = std::minmax(dim.low, dim.high);
    if (dim.base_dilation > 1 || min < 0 || max >= dim.size || dim.size > geometry.output.dims[d])
      return std::nullopt;
  }
  const Ints channels_last = Join({{kBatch}, geometry.spatial, {kFeature}});
  const View images = geometry.input.Select(channels_last);
  const View kernel =
      geometry.kernel.Select(Join({geometry.spatial, {kInputFeature, kOutputFeature}}));
  const View output = geometry.output.Select(channels_last);
  const std::optional<onednn::Convolution> convolve = onednn::MakeConvolution(
      {type, images.dims, kernel.dims, output.dims, op.attrs().feature_groups, geometry.window});
  if (!convolve) return std::nullopt;
  return Kernel{[=](const KernelCall& call) {
    Worker& worker = call.worker;
    const Tensor result =
        output.IsContiguous() ? call.result() : worker.Allocate(call.result().shape());
    const auto operand = [&](int i, const View& view) {
      const Tensor dense = Densify(call.operand(i), view, worker);
      return type == DType::kF32 ? Widen(dense, worker) : dense;
    };
    (*convolve)(operand(0, images), operand(1, kernel), result, worker);
    if (!output.IsContiguous())
      BoxCopy(result.width(), output, View::Dense(output.dims))(call.result().data(),
                                                                result.data());
  }};
}

// Splits dimension `dim` into groups. It keeps one group, and the returned view steps over them.
View TakeGroups(View& view, int dim, int64_t groups) {
  view.dims[dim] /= groups;
  return {{groups}, {view.dims[dim] * view.strides[dim]}, view.offset};
}

Kernel ProductKernel(const Instruction& op, Geometry geometry) {
  const Attributes& attrs = op.attrs();
  // The input is padded in its own order of dimensions.
  std::vector<PadDim> padding(geometry.padding.size());
  Dims padded = op.operand_shape(0).dims;
  for (int64_t d : geometry.spatial) {
    const int64_t own = attrs.input_labels[d];
    padding[own] = geometry.padding[d];
    padded[own] = std::max<int64_t>(PaddedSize(padded[own], padding[own]), 0);
  }
  View input = View::Dense(padded).Select(attrs.input_labels);
  const int64_t groups = attrs.feature_groups * attrs.batch_groups;
  Gemm gemm{op.shape().type};
  gemm.a.batch = TakeGroups(input, attrs.batch_groups > 1 ? kBatch : kFeature, groups);
  gemm.b.batch = TakeGroups(geometry.kernel, kOutputFeature, groups);
  gemm.c.batch = TakeGroups(geometry.output, kFeature, groups);
  gemm.a.rows = input.Select({kBatch});
  gemm.a.columns = input.Select({kFeature});
  for (int64_t d : geometry.spatial) {
    const WindowDim& dim = geometry.window[d - kSpatial];
    const auto spaced = [&](int64_t count, int64_t step) {
      return count > 1 ? input.strides[d] * step : 0;
    };
    gemm.a.rows.Append(geometry.output.dims[d], spaced(geometry.output.dims[d], dim.stride));
    gemm.a.columns.Append(dim.size, spaced(dim.size, dim.dilation));
  }
  gemm.b.rows = geometry.kernel.Select(Join({{kInputFeature}, geometry.spatial}));
  gemm.b.columns = geometry.kernel.Select({kOutputFeature});
  gemm.c.rows = geometry.output.Select(Join({{kBatch}, geometry.spatial}));
  gemm.c.columns = geometry.output.Select({kFeature});
  const DType type = op.operand_shape(0).type;
  return Kernel{[product = NarrowGemm(gemm, {type, padded}, op.operand_shape(1)), padding,
                 zero = Tensor::Scalar(type, 0.0)](const KernelCall& call) {
    const Tensor& images = call.operand(0);
    product.Run(PadView(images, View::Dense(images.dims()), padding, zero, call.worker),
                call.operand(1), call.result().data(), call.worker);
  }};
}

// The gradient of a strided convolution has an input that is dilated with zeros. With a dilation of
// 2, the even outputs meet real inputs only at every other tap, and the odd ones at the rest. So it
// is two small convolutions of the undilated input, and no zero is multiplied.
std::vector<Geometry> Phases(const Geometry& whole) {
  constexpr int64_t kMaxPhases = 64;
  std::vector<Geometry> phases = {whole};
  for (int64_t d : whole.spatial) {
    const WindowDim& dim = whole.window[d - kSpatial];
    const int64_t step = dim.base_dilation;
    if (step == 1 || dim.stride > 1 || dim.dilation > 1 || step * std::ssize(phases) > kMaxPhases)
      continue;
    for (const Geometry& outer : std::exchange(phases, {})) {
      for (int64_t first = 0; first < std::min(step, whole.output.dims[d]); ++first) {
        const int64_t skipped = FloorDiv(dim.low - first, step);
        const int64_t first_tap = dim.low - first - skipped * step;
        const int64_t taps = CeilDiv(dim.size - first_tap, step);
        const int64_t count = CeilDiv(whole.output.dims[d] - first, step);
        Geometry& phase = phases.emplace_back(outer);
        phase.kernel.Narrow(d, first_tap, taps, step);
        phase.output.Narrow(d, first, count, step);
        phase.window[d - kSpatial] = {.size = taps};
        phase.padding[d] = {skipped, count + taps - 1 - skipped - whole.input.dims[d]};
      }
    }
  }
  return phases;
}

Kernel KernelInPhases(const Instruction& op, const Geometry& geometry) {
  std::vector<Kernel> parts;
  bool has_gaps = false;
  for (const Geometry& phase : Phases(geometry)) {
    has_gaps |= phase.kernel.elements() == 0;
    if (phase.kernel.elements() > 0) parts.push_back(ProductKernel(op, phase));
  }
  return Kernel{[=](const KernelCall& call) {
    if (has_gaps) std::fill_n(call.result().data(), call.result().shape().bytes(), std::byte{});
    for (const Kernel& part : parts) part.run(call);
  }};
}

// bf16 has the exponent of f32.
bool AllFinite(const Tensor& tensor) {
  const auto holds = [&]<class Bits>(Bits exponent) {
    const Bits* bits = tensor.data<Bits>();
    Bits largest = 0;
    for (int64_t i = 0, count = tensor.elements(); i < count; ++i)
      largest = std::max<Bits>(largest, bits[i] & exponent);
    return largest != exponent;
  };
  if (tensor.type() == DType::kBF16) return holds(uint16_t{0x7f80});
  if (tensor.type() == DType::kF32) return holds(uint32_t{0x7f800000});
  return tensor.type() != DType::kF64 || holds(uint64_t{0x7ff} << 52);
}

// Padding and dilation are zeros, and zero times an infinite weight is NaN. The library and the
// phases skip those zeros, so they serve only where all weights are finite.
absl::StatusOr<Kernel> PrepareConvolution(const Instruction& op) {
  const Geometry geometry(op);
  if (geometry.kernel.elements() == 0) return KernelInPhases(op, geometry);
  std::optional<Kernel> fast = LibraryKernel(op, geometry, op.operand_shape(0).type);
  if (!fast && op.operand_shape(0).type == DType::kBF16)
    fast = LibraryKernel(op, geometry, DType::kF32);
  const bool dilated =
      std::ranges::any_of(geometry.padding, [](PadDim pad) { return pad.interior > 0; });
  if (!fast && dilated) fast = KernelInPhases(op, geometry);
  Kernel plain = ProductKernel(op, geometry);
  if (!fast) return plain;
  return Kernel{[fast = *std::move(fast), plain](const KernelCall& call) {
    (AllFinite(call.operand(1)) ? fast : plain).run(call);
  }};
}

}  // namespace

KernelDefs ConvolutionKernels() {
  return {{Opcode::kConvolution, PrepareConvolution, ConvolutionWorkingBytes}};
}

}  // namespace tpusim
