// fft, as one pass for each dimension. KissFFT transforms one line at a time, in double precision.
#include <bit>
#include <kissfft/kissfft.hh>
#include <mutex>
#include <numbers>

#include "ops/cpu/kernel/kernel_def.h"

namespace tpusim {
namespace {

using Line = std::vector<std::complex<double>>;

// KissFFT takes time n p, where p is the largest prime factor of n.
bool HasLargeFactor(int64_t length) {
  constexpr int64_t kMaxFactor = 31;
  for (int64_t factor = 2; factor <= kMaxFactor; ++factor) {
    while (length > 1 && length % factor == 0) length /= factor;
  }
  return length > 1;
}

int64_t LibraryLength(int64_t length) {
  if (!HasLargeFactor(length)) return length;
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
}

// The forward transform of one length, for one thread.
//
// An awkward length, such as 101, goes by Bluestein's identity jk = (j^2 + k^2 - (k - j)^2) / 2.
// With the chirp w[j] = exp(-i pi j^2 / 101), result k is w[k] times the convolution of x w with
// conj(w), and that convolution is done by transforms of length 256.
class LineTransform {
 public:
  LineTransform(int64_t length, bool is_real)
      : result_(LibraryLength(length)),
        reals_(is_real && length % 2 == 0 && !HasLargeFactor(length) ? length : 0),
        library_(reals_.empty() ? result_.size() : length / 2, /*inverse=*/false) {
    if (!HasLargeFactor(length)) return;
    padded_.resize(result_.size());
    for (int64_t j = 0; j < length; ++j) {
      const double angle = static_cast<double>(j * j % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * angle));
      padded_[j] = padded_[(padded_.size() - j) % padded_.size()] =
          std::conj(chirp_[j]) / static_cast<double>(padded_.size());
    }
    filter_.resize(result_.size());
    library_.transform(padded_.data(), filter_.data());
  }

  // Valid until the next call. It may be longer than the line. Of real numbers, only the first half
  // of the spectrum is sure to be there.
  const Line& Of(const Line& line) {
    if (!reals_.empty()) {
      std::ranges::transform(line, reals_.begin(), [](auto z) { return z.real(); });
      library_.transform_real(reals_.data(), result_.data());
      // The two ends of the spectrum are real, and come as one number.
      result_[reals_.size() / 2] = result_[0].imag();
      result_[0].imag(0);
      for (std::complex<double>& z : result_) z += std::complex(0.0, 0.0);  // No -0.
      return result_;
    }
    if (chirp_.empty()) {
      library_.transform(line.data(), result_.data());
      return result_;
    }
    const auto end = std::ranges::transform(line, chirp_, padded_.begin(), std::multiplies()).out;
    std::fill(end, padded_.end(), 0);
    library_.transform(padded_.data(), result_.data());
    // The inverse transform is the forward one between two conjugations.
    for (size_t k = 0; k < padded_.size(); ++k) padded_[k] = std::conj(result_[k] * filter_[k]);
    library_.transform(padded_.data(), result_.data());
    for (size_t k = 0; k < chirp_.size(); ++k) result_[k] = std::conj(result_[k]) * chirp_[k];
    return result_;
  }

 private:
  Line result_;
  std::vector<double> reals_;  // If they go through a transform of half the length.
  kissfft<double> library_;
  Line chirp_, filter_, padded_;
};

// Transforms along one dimension. A side that is real, or half a spectrum, shows in its shape.
class Pass {
 public:
  Pass(Shape result, int axis, int64_t length, bool inverse)
      : result_(std::move(result)), axis_(axis), length_(length), inverse_(inverse) {}

  const Shape& result() const { return result_; }

  template <class T>
  void Run(const Tensor& from, const Tensor& to, Worker& worker) const {
    constexpr int64_t kTaskElements = 1 << 15;
    // Its tables are as large as the data, so they wait until the memory limit has been checked.
    std::call_once(shared_->once,
                   [&] { shared_->transform.emplace(length_, !IsComplex(from.type())); });
    const int64_t stride = Product(IntSpan(to.dims()).subspan(axis_ + 1));
    const int64_t lines = to.elements() / to.dims()[axis_];
    worker.ParallelRanges(
        lines, kTaskElements / length_, [&](int64_t first, int64_t count, Worker&) {
          LineTransform transform = *shared_->transform;
          Line line(length_);
          for (int64_t i = first; i < first + count; ++i) {
            Read<T>(from, i / stride * from.dims()[axis_] * stride + i % stride, stride, line);
            Write<T>(transform.Of(line), to, i / stride * to.dims()[axis_] * stride + i % stride,
                     stride);
          }
        });
  }

 private:
  template <class T>
  void Read(const Tensor& from, int64_t at, int64_t stride, Line& line) const {
    const int64_t stored = from.dims()[axis_];
    const bool is_complex = IsComplex(from.type());
    for (int64_t j = 0; j < stored; ++j, at += stride) {
      line[j] = is_complex ? from.data<std::complex<T>>()[at] : std::complex(from.data<T>()[at]);
      if (inverse_) line[j] = std::conj(line[j]);
    }
    for (int64_t j = stored; j < length_; ++j) line[j] = std::conj(line[length_ - j]);
  }

  template <class T>
  void Write(const Line& line, const Tensor& to, int64_t at, int64_t stride) const {
    const bool is_complex = IsComplex(to.type());
    for (int64_t k = 0, stored = to.dims()[axis_]; k < stored; ++k, at += stride) {
      const std::complex<T> value(inverse_ ? std::conj(line[k]) / static_cast<double>(length_)
                                           : line[k]);
      if (is_complex) {
        to.data<std::complex<T>>()[at] = value;
      } else {
        to.data<T>()[at] = value.real();
      }
    }
  }

  struct Shared {
    std::once_flag once;
    std::optional<LineTransform> transform;
  };

  Shape result_;
  int axis_;
  int64_t length_;
  bool inverse_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

// Real numbers meet the last dimension: in the first pass of an RFFT, and the last of an IRFFT.
absl::StatusOr<Kernel> PrepareFft(const Instruction& op) {
  const Ints& lengths = op.attrs().sizes;
  const FftType kind = op.attrs().fft_type;
  const bool inverse = kind == FftType::kIfft || kind == FftType::kIrfft;
  const auto count = static_cast<int>(lengths.size());
  std::vector<Pass> passes;
  for (int step = 0; step < count; ++step) {
    const int i = inverse ? step : count - 1 - step;
    passes.emplace_back(inverse && step + 1 < count ? op.operand_shape(0) : op.shape(),
                        op.shape().rank() - count + i, lengths[i], inverse);
  }
  return Kernel{[passes](const KernelCall& call) {
    Tensor from = call.operand(0);
    for (const Pass& pass : passes) {
      const Tensor to =
          &pass == &passes.back() ? call.result() : call.worker.Allocate(pass.result());
      PartType(to.type()) == DType::kF32 ? pass.Run<float>(from, to, call.worker)
                                         : pass.Run<double>(from, to, call.worker);
      from = to;
    }
  }};
}

// What lies between the passes, and two copies of each one's tables and lines.
double FftWorkingBytes(const Instruction& op) {
  constexpr double kLines = 10;
  const Ints& lengths = op.attrs().sizes;
  double bytes = lengths.size() > 1 ? 2 * static_cast<double>(op.shape().bytes()) : 0;
  for (int64_t length : lengths)
    bytes += kLines * sizeof(Line::value_type) * static_cast<double>(LibraryLength(length));
  return bytes;
}

}  // namespace

KernelDefs FftKernels() { return {{Opcode::kFft, PrepareFft, FftWorkingBytes}}; }

}  // namespace tpusim
