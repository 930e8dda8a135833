#include "sim/check/padding_masks.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxMaskElements = 1 << 28;

void MarkReal(absl::Span<const Runs> axes, IntSpan dims, bool* mask) {
  const int64_t stride = Product(dims.subspan(1));
  for (const Run& run : axes[0]) {
    if (axes.size() == 1) std::fill_n(mask + run.start, run.length, false);
    for (int64_t i = run.start; axes.size() > 1 && i < run.start + run.length; ++i) {
      MarkReal(axes.subspan(1), dims.subspan(1), mask + i * stride);
    }
  }
}

}  // namespace

Tensor PaddingMasks::Evaluate(const PaddedDims& dims) const {
  Ints sizes;
  for (const PaddedDim& dim : dims) sizes.push_back(dim.layout->size);
  const Shape shape(DType::kPred, Join({{replicas_}, sizes}));
  if (ExampleMap::IsFragment(dims) || shape.elements() > kMaxMaskElements) return {};
  Tensor mask(shape);
  std::fill_n(mask.data<bool>(), mask.elements(), true);
  for (int64_t replica = 0; replica < replicas_; ++replica) {
    const std::optional<std::vector<Part>> parts = examples_.PartsOf(dims, sizes, replica);
    if (!parts) return {};
    for (const Part& part : *parts)
      MarkReal(part.axes, sizes, mask.data<bool>() + replica * Product(sizes));
  }
  return mask;
}

Value PaddingMasks::Of(Value value, const PaddedDims& dims, Builder& b) {
  Ints axes;
  PaddedDims followed;
  std::vector<std::pair<size_t, std::shared_ptr<const Owner>>> key;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    if (!dims[d].layout) continue;
    if (dims[d].layout->size != value.dims()[d]) return {};
    axes.push_back(d);
    followed.push_back(dims[d]);
    key.emplace_back(dims[d].layout->fingerprint, dims[d].owner);
  }
  if (axes.empty()) return b.Splat(b.Scalar(DType::kPred, 0.0), value);
  const auto [known, is_new] = masks_.try_emplace(key);
  if (is_new) known->second = Evaluate(followed);
  const Tensor& all = known->second;
  if (!all.has_value()) return {};
  Value mask = replicas_ == 1
                   ? b.Constant(all.Alias({DType::kPred, IntSpan(all.dims()).subspan(1)}))
                   : b.Take(b.Constant(all), b.Convert(b.Op(Opcode::kCoreId, {}), DType::kS32), 0);
  const Sizes sizes = b.SizesOf(value);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (const Value real = sizes[axes[i]].real) mask = b.SetSize(mask, i, real);
  }
  return b.Broadcast(mask, sizes, axes);
}

}  // namespace tpusim
