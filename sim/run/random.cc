#include "sim/run/random.h"

#include <array>
#include <cmath>
#include <numbers>

#include "ops/cpu/loop/lanes.h"

namespace tpusim {
namespace {

constexpr int64_t kBlock = 1024;

// The `counter`th output of SplitMix64 from the state `key`.
uint64_t Bits(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

void Apply(Opcode opcode, const float* in, float* out, int64_t count) {
  const Lanes lanes{reinterpret_cast<const std::byte*>(in), /*splat=*/false};
  FindLaneOp(opcode, DType::kF32)(&lanes, reinterpret_cast<std::byte*>(out), count, 0);
}

// Box and Muller's transform: a radius and an angle give two neighbouring elements.
template <class T>
void DrawNormal(const RandomSpec& spec, uint64_t key, int64_t first, int64_t count, T* out) {
  using Lane = std::conditional_t<std::is_same_v<T, double>, double, float>;
  alignas(64) std::array<float, kBlock / 2> radius, sine, cosine;  // NOLINT: set as far as read.
  const int64_t pairs = RoundUp(CeilDiv(count, 2), kSplatLanes);
  for (int64_t i = 0; i < pairs; ++i) {
    const uint64_t bits = Bits(key, first / 2 + i);
    radius[i] = (static_cast<float>(static_cast<int32_t>(bits >> 33)) + 1) * 0x1p-31F;
    sine[i] = static_cast<float>(static_cast<int32_t>(bits)) * 0x1p-31F * std::numbers::pi_v<float>;
  }
  Apply(Opcode::kLog, radius.data(), radius.data(), pairs);
  for (int64_t i = 0; i < pairs; ++i) radius[i] *= -2;
  Apply(Opcode::kSqrt, radius.data(), radius.data(), pairs);
  Apply(Opcode::kCos, sine.data(), cosine.data(), pairs);
  Apply(Opcode::kSin, sine.data(), sine.data(), pairs);
  const auto stddev = static_cast<Lane>(spec.stddev);
  for (int64_t i = 0; i < count / 2; ++i) {
    out[2 * i] = static_cast<T>(stddev * radius[i] * cosine[i]);
    out[2 * i + 1] = static_cast<T>(stddev * radius[i] * sine[i]);
  }
  if (count % 2 != 0)
    out[count - 1] = static_cast<T>(stddev * radius[count / 2] * cosine[count / 2]);
}

template <class T>
void DrawUniform(const RandomSpec& spec, uint64_t key, int64_t first, int64_t count, T* out) {
  for (int64_t i = 0; i < count; ++i) {
    const double unit =
        static_cast<double>(static_cast<int64_t>(Bits(key, first + i) >> 11)) * 0x1p-53;
    double value = spec.low * (1 - unit) + spec.high * unit;
    if constexpr (std::is_integral_v<ArithmeticType<T>>) {
      value = std::floor(value);
      out[i] = Narrow<T>(value >= spec.low && value < spec.high ? value : spec.low);
    } else {
      // Rounding to T must not reach `high`.
      const auto rounded = static_cast<T>(static_cast<ArithmeticType<T>>(value));
      out[i] = Widen(rounded) < spec.high ? rounded : Narrow<T>(spec.low);
    }
  }
}

}  // namespace

Tensor RandomTensor(const RandomSpec& spec, uint64_t stream, const Shape& shape, Worker& worker) {
  constexpr int64_t kGrain = 64 * kBlock;
  Tensor whole = worker.Allocate(shape);
  const Tensor tensor = whole.Parts();
  const uint64_t key = Bits(Bits(spec.seed, 0), stream);
  worker.ParallelRanges(tensor.elements(), kGrain, [&](int64_t start, int64_t length, Worker&) {
    VisitRealType(tensor.type(), [&]<class T>(T) {
      for (int64_t first = start; first < start + length; first += kBlock) {
        const int64_t count = std::min(kBlock, start + length - first);
        if (!spec.normal) {
          DrawUniform(spec, key, first, count, tensor.data<T>() + first);
        } else if constexpr (!std::is_integral_v<ArithmeticType<T>>) {
          DrawNormal(spec, key, first, count, tensor.data<T>() + first);
        }
      }
    });
  });
  return whole;
}

}  // namespace tpusim
