#include "ops/cpu/gemm/onednn.h"

#include <cstring>
#include <dnnl.hpp>

#include "absl/strings/match.h"
#include "ops/tensor/view.h"

// All that is needed of OpenMP, whose header differs between compilers.
extern "C" void omp_set_num_threads(int count);

namespace tpusim::onednn {
namespace {

using Descriptor = dnnl::memory::desc;

// oneDNN sizes its work by the calling thread's OpenMP setting, when it makes a primitive as well
// as when it runs one. tpusim has its own threads.
const dnnl::engine& EngineOnOneThread() {
  omp_set_num_threads(1);
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::memory::data_type DataType(DType type) {
  return type == DType::kBF16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

Descriptor Describe(DType type, const View& view) {
  return {Join({view.dims}), DataType(type), Join({view.strides})};
}

// A primitive with a scratchpad of its own could not be shared between threads.
dnnl::primitive_attr CallerScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

template <class Description>
bool IsFast(const Description& description) {
  return static_cast<bool>(description) && !absl::StrContains(description.impl_info_str(), "ref");
}

// bf16 instructions take two terms at a time. For an odd last term oneDNN reads whatever follows
// it, such as the next pixel, and gives that the weight 0. An infinity there would become NaN here.
bool ReadsPastTheEnd(DType type, int64_t terms) { return type == DType::kBF16 && terms % 2 != 0; }

struct Argument {
  int role;
  Descriptor layout;
  const std::byte* data;
};

void Execute(const dnnl::primitive& primitive, const dnnl::primitive_desc_base& description,
             std::initializer_list<Argument> arguments, Worker& worker) {
  const dnnl::engine& engine = EngineOnOneThread();
  const Descriptor scratch = description.scratchpad_desc();
  std::unordered_map<int, dnnl::memory> memories;
  memories[DNNL_ARG_SCRATCHPAD] = {scratch, engine,
                                   worker.Scratch(static_cast<int64_t>(scratch.get_size()) + 1)};
  for (const Argument& argument : arguments) {
    memories[argument.role] = {argument.layout, engine, const_cast<std::byte*>(argument.data)};
  }
  dnnl::stream stream(engine);
  primitive.execute(stream, memories);
  stream.wait();
}

// One image, in oneDNN's order of dimensions: batch, feature, spatial.
Descriptor DescribeImage(DType type, Dims dims) {
  dims[0] = 1;
  const auto last = std::ssize(dims) - 1;
  return Describe(type, View::Dense(dims).Select(Join({{0, last}, Sequence(last - 1, 1)})));
}

// Group (if there are several), output, input, spatial.
View KernelView(const ConvolutionShape& shape) {
  const auto spatial = std::ssize(shape.window);
  Dims dims = shape.kernel;
  dims.back() /= shape.groups;
  dims.insert(dims.end() - 1, shape.groups);
  const Ints order = Join({{spatial + 1, spatial + 2, spatial}, Sequence(spatial)});
  return View::Dense(dims).Select(IntSpan(order).subspan(shape.groups > 1 ? 0 : 1));
}

// An image that repeats the one before, as padding does, gets a copy of its result.
void ForDistinctImages(const Tensor& images, const Tensor& results, Worker& worker,
                       absl::FunctionRef<void(const std::byte*, std::byte*, Worker&)> convolve) {
  const int64_t batch = images.dims()[0];
  const int64_t image_bytes = images.shape().bytes() / batch;
  const int64_t result_bytes = results.shape().bytes() / batch;
  Ints firsts;
  for (int64_t i = 0; i < batch; ++i) {
    const std::byte* image = images.data() + i * image_bytes;
    if (i == 0 || std::memcmp(image, image - image_bytes, image_bytes) != 0) firsts.push_back(i);
  }
  firsts.push_back(batch);
  worker.ParallelFor(std::ssize(firsts) - 1, [&](int64_t run, Worker& helper) {
    std::byte* result = results.data() + firsts[run] * result_bytes;
    convolve(images.data() + firsts[run] * image_bytes, result, helper);
    for (int64_t i = 1; i < firsts[run + 1] - firsts[run]; ++i)
      std::memcpy(result + i * result_bytes, result, result_bytes);
  });
}

}  // namespace

// The primitive takes one image, so any batch can use it and the threads can share the images.
std::optional<Convolution> MakeConvolution(const ConvolutionShape& shape) {
  if (ReadsPastTheEnd(shape.type, shape.kernel[shape.window.size()])) return std::nullopt;
  const dnnl::engine& engine = EngineOnOneThread();
  const Descriptor image = DescribeImage(shape.type, shape.images);
  const Descriptor result = DescribeImage(DType::kF32, shape.result);
  const View kernel_view = KernelView(shape);
  const Descriptor given = Describe(shape.type, kernel_view);
  const Descriptor any(Join({kernel_view.dims}), DataType(shape.type),
                       dnnl::memory::format_tag::any);
  dnnl::memory::dims strides;
  dnnl::memory::dims gaps;
  dnnl::memory::dims low;
  dnnl::memory::dims high;
  for (const WindowDim& dim : shape.window) {
    strides.push_back(dim.stride);
    gaps.push_back(dim.dilation - 1);
    low.push_back(dim.low);
    high.push_back(dim.high);
  }
  constexpr auto kForward = dnnl::prop_kind::forward_inference;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::convolution_forward::primitive_desc description(engine, kForward, kDirect, image, any,
                                                              result, strides, gaps, low, high,
                                                              CallerScratch(), true);
#else
  const dnnl::convolution_forward::primitive_desc description(
      {kForward, kDirect, image, any, result, strides, gaps, low, high}, CallerScratch(), engine,
      true);
#endif
  if (!IsFast(description)) return std::nullopt;
  const Descriptor blocked = description.weights_desc();
  const dnnl::reorder::primitive_desc reordering(engine, given, engine, blocked, CallerScratch());
  return
      [=, reorder = dnnl::reorder(reordering), convolve = dnnl::convolution_forward(description)](
          const Tensor& images, const Tensor& kernel, const Tensor& results, Worker& worker) {
        const Tensor weights =
            worker.Allocate({DType::kU8, {static_cast<int64_t>(blocked.get_size())}});
        Execute(reorder, reordering,
                {{DNNL_ARG_FROM, given, kernel.data()}, {DNNL_ARG_TO, blocked, weights.data()}},
                worker);
        ForDistinctImages(images, results, worker,
                          [&](const std::byte* from, std::byte* to, Worker& helper) {
                            Execute(convolve, description,
                                    {{DNNL_ARG_SRC, image, from},
                                     {DNNL_ARG_WEIGHTS, blocked, weights.data()},
                                     {DNNL_ARG_DST, result, to}},
                                    helper);
                          });
      };
}

}  // namespace tpusim::onednn
