#include "ops/cpu/gemm/narrow_gemm.h"

#include "ops/cpu/gemm/gemm_tiles.h"
#include "ops/cpu/loop/lanes.h"

namespace tpusim {
namespace {

constexpr int kWordBytes = 4;
constexpr int64_t kTaskElements = 1 << 16;

// The same matrices over a tensor in which each `terms` runs of `stride` elements have become one
// run of words. Every walk must either stay inside a run, or step over whole blocks of runs.
std::optional<Gemm::Matrices> OverWords(Gemm::Matrices matrices, View Gemm::Matrices::*depth,
                                        int dim, int64_t terms, int64_t elements) {
  const int64_t stride = (matrices.*depth).strides[dim];
  const int64_t block = terms * stride;
  if (stride <= 0 || (matrices.*depth).dims[dim] % terms != 0 || elements % block != 0)
    return std::nullopt;
  (matrices.*depth).Narrow(dim, 0, (matrices.*depth).dims[dim] / terms, terms);
  int64_t& offset = matrices.batch.offset;
  int64_t min = offset % block;
  int64_t max = min;
  offset = (offset - min) / terms + min;
  for (View* walk : {&matrices.batch, &matrices.rows, &matrices.columns}) {
    for (int d = 0; d < walk->rank(); ++d) {
      if (int64_t& step = walk->strides[d]; step % block == 0) {
        step /= terms;
      } else {
        (step < 0 ? min : max) += step * (walk->dims[d] - 1);
      }
    }
  }
  return min >= 0 && max < stride ? std::optional(matrices) : std::nullopt;
}

template <class T>
void Interleave(const T* from, int64_t stride, int64_t count, uint32_t* words) {
  constexpr int kTerms = kWordBytes / sizeof(T);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    uint32_t word = 0;
    for (int k = 0; k < kTerms; ++k) word |= uint32_t{from[k * stride + i]} << (k * 8 * sizeof(T));
    words[i] = word;
  }
}

Tensor Words(const Tensor& tensor, int64_t stride, Worker& worker) {
  if (stride == 1 && reinterpret_cast<uintptr_t>(tensor.data()) % kWordBytes == 0) return tensor;
  const int64_t terms = kWordBytes / tensor.width();
  Tensor words = worker.Allocate({DType::kU32, {tensor.elements() / terms}});
  worker.ParallelRanges(words.elements(), kTaskElements, [&](int64_t at, int64_t count, Worker&) {
    for (int64_t run = at / stride, done = at % stride; count > 0; ++run, done = 0) {
      const int64_t length = std::min(count, stride - done);
      const int64_t from = run * stride * terms + done;
      uint32_t* to = words.data<uint32_t>() + run * stride + done;
      terms == 2 ? Interleave(tensor.data<uint16_t>() + from, stride, length, to)
                 : Interleave(tensor.data<uint8_t>() + from, stride, length, to);
      count -= length;
    }
  });
  return words;
}

}  // namespace

NarrowGemm::NarrowGemm(Gemm gemm, const Shape& a, const Shape& b) : gemm_(std::move(gemm)) {
  if (MultipliesWords(a.type, b.type) && !gemm_.IsTiny()) {
    const Gemm plain = gemm_;
    const int64_t terms = kWordBytes / ByteWidth(a.type);
    // Of the dimensions of the depth, take the one that needs the least interleaving.
    const auto cost = [](const Shape& shape, int64_t stride) {
      return stride == 1 ? 0.0 : static_cast<double>(shape.elements()) * (1 + 16.0 / stride);
    };
    double cheapest = std::numeric_limits<double>::infinity();
    for (int d = 0; d < plain.a.columns.rank(); ++d) {
      const auto left = OverWords(plain.a, &Gemm::Matrices::columns, d, terms, a.elements());
      const auto right = OverWords(plain.b, &Gemm::Matrices::rows, d, terms, b.elements());
      if (!left || !right) continue;
      const std::array strides = {plain.a.columns.strides[d], plain.b.rows.strides[d]};
      const double copied = cost(a, strides[0]) + cost(b, strides[1]);
      if (copied >= cheapest) continue;
      cheapest = copied;
      gemm_ = {plain.type, *left, *right, plain.c, plain.adds, /*in_words=*/true};
      term_strides_ = strides;
    }
  }
  gemm_.Arrange();
}

void NarrowGemm::Run(const Tensor& a, const Tensor& b, std::byte* c, Worker& worker) const {
  if (a.type() == gemm_.type && b.type() == gemm_.type)
    return gemm_.Run(a.data(), b.data(), c, worker);
  const auto operand = [&](const Tensor& tensor, int side) {
    return gemm_.in_words ? Words(tensor, term_strides_[side], worker) : Widen(tensor, worker);
  };
  gemm_.Run(operand(a, 0).data(), operand(b, 1).data(), c, worker);
}

Tensor Widen(const Tensor& tensor, Worker& worker) {
  const DType lane = LaneType(tensor.type());
  if (tensor.type() == lane) return tensor;
  Tensor wide = worker.Allocate(tensor.shape().WithType(lane));
  const LaneFn convert = FindConvert(tensor.type(), lane);
  worker.ParallelRanges(wide.elements(), kTaskElements, [&](int64_t first, int64_t count, Worker&) {
    const Lanes narrow{tensor.element(first), false};
    convert(&narrow, wide.element(first), count, 0);
  });
  return wide;
}

}  // namespace tpusim
