#include "sim/check/poison.h"

#include <cmath>
#include <cstring>
#include <random>

#include "ops/cpu/copy/box_list.h"
#include "sim/check/difference.h"
#include "sim/run/bounds.h"
#include "sim/run/segments.h"

namespace tpusim {
namespace {

// Padding repeats a list of values. A prime length keeps it from lining up with any dimension.
constexpr int64_t kPaletteSize = 1021;

// A maximum shows only large positive values, a softmax's tail only modest ones, and so on.
struct FloatDraw {
  double least_exponent, most_exponent;  // Of ten, times the largest real value.
  double positive_share;
};
constexpr std::array kFloatDraws = {FloatDraw{-1, 3, 0.5}, FloatDraw{2, 3, 1},
                                    FloatDraw{-1, 0, 0.5}, FloatDraw{2, 3, 0},
                                    FloatDraw{0, 1, 0.5},  FloatDraw{0, 1.5, 1}};

Number FiniteValue(DType type, double low, double high, const FloatDraw& draw,
                   std::mt19937_64& random) {
  const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  if (IsComplex(type)) {
    const auto part = [&] {
      return ToDouble(FiniteValue(PartType(type), low, high, draw, random));
    };
    return std::complex<double>{part(), part()};
  }
  if (!IsFloat(type)) return std::min(high, low + std::floor(uniform() * (high - low + 1)));
  const double size = std::max(-low, high) *
                      std::pow(10, std::lerp(draw.least_exponent, draw.most_exponent, uniform()));
  return std::clamp(uniform() < draw.positive_share ? size : -size, InfoOf(type).min,
                    InfoOf(type).max);
}

Number ExtremeValue(DType type, bool first_kind, std::mt19937_64& random) {
  constexpr double kFarOut = 1e9;
  if (first_kind && InfoOf(type).has_nan) return std::nan("");
  if (IsInexact(type)) return random() % 2 == 0 ? Highest(type) : Lowest(type);
  return first_kind || !IsSigned(type) ? std::min(ToDouble(Highest(type)), kFarOut)
                                       : std::max(ToDouble(Lowest(type)), -kFarOut);
}

}  // namespace

int DrawsOf(Poison poison) {
  return poison == Poison::kFinite ? static_cast<int>(kFloatDraws.size()) : 2;
}

Poisoner::Poisoner(const StepSpec& spec, absl::Span<const Argument> arguments, Worker& worker)
    : spec_(spec), arguments_(arguments), ranges_(spec.padded.size()) {
  for (int64_t i = 0; i < std::ssize(spec.padded); ++i) {
    const StepSpec::Elements elements = spec.ElementsOf(i);
    const bool is_read = !Contains(spec.module().shapeless_parameters, i);
    if (elements.real == elements.padded || !is_read) continue;
    padded_.push_back(i);
    const Input& input = spec.scenario->inputs[i];
    if (input.trust_padding || input.source.kind == Source::Kind::kFill ||
        input.source.kind == Source::Kind::kSizeOf)
      continue;
    targets_.push_back(i);
    ranges_[i] = RealRange(i, worker);
  }
}

// Without the leading 1 that a pmap's parameter adds.
Tensor Poisoner::Unwrapped(int64_t input, const Tensor& argument) const {
  const int leading = LeadingDims(argument.shape(), spec_.padded[input].rank());
  return argument.Alias({argument.type(), IntSpan(argument.dims()).subspan(leading)});
}

Tensor Poisoner::PaddingMask(int64_t input, int64_t replica, const Tensor& argument,
                             Worker& worker) const {
  const Dims dims = Unwrapped(input, argument).dims();
  return PadRegion(Tensor::Scalar(DType::kPred, 0.0), View{}.Broadcast(dims, {}),
                   spec_.RegionOf(input, replica), dims, Tensor::Scalar(DType::kPred, 1.0), worker)
      .Alias(argument.shape().WithType(DType::kPred));
}

Poisoner::Range Poisoner::RealRange(int64_t input, Worker& worker) const {
  constexpr int kSampledReplicas = 16;
  const int64_t replicas = arguments_[input].shared ? 1 : spec_.scenario->replicas;
  Range range;
  for (int64_t replica = 0, sampled = 0; replica < replicas && sampled < kSampledReplicas;
       ++replica) {
    if (spec_.RegionOf(input, replica).elements() == 0) continue;
    ++sampled;
    const Tensor data = arguments_[input].make(replica, worker);
    const Tensor is_padding = PaddingMask(input, replica, data, worker);
    const bool* skipped = is_padding.data<bool>();
    VisitType(data.type(), [&]<class T>(T) {
      const T* elements = data.data<T>();
      for (int64_t i = 0, count = data.elements(); i < count; ++i) {
        const std::complex<double> value = Widen(elements[i]);
        if (skipped[i] || !IsFiniteNumber(value)) continue;
        const double other = ComplexElement<T> ? value.imag() : value.real();
        range = {std::min({range.low, value.real(), other}),
                 std::max({range.high, value.real(), other})};
      }
    });
  }
  // Doubles hold integers exactly up to here.
  if (!IsInexact(spec_.padded[input].type))
    range = {std::max(range.low, -0x1p53), std::min(range.high, 0x1p53)};
  return range.low < range.high ? range
                                : Range{std::min(range.low, 0.0), std::max(range.high, 1.0)};
}

Tensor Poisoner::Poisoned(int64_t input, int64_t replica, const Tensor& argument,
                          PoisonSample sample, Worker& worker) const {
  const Tensor data = Unwrapped(input, argument);
  // Neighbours get different kinds, so that one run tries several.
  const int64_t kind = (sample.draw + replica) % DrawsOf(sample.poison);
  std::mt19937_64 random((sample.draw * kMaxReplicas + replica) * kPaletteSize + input);
  const auto [low, high] = ranges_[input];
  const Tensor poisoned = worker.Allocate(data.shape());
  for (int64_t i = 0; i < std::min(kPaletteSize, data.elements()); ++i) {
    const Number value = sample.poison == Poison::kFinite
                             ? FiniteValue(data.type(), low, high, kFloatDraws[kind], random)
                             : ExtremeValue(data.type(), kind == 0, random);
    // All are within the type's range.
    StoreNumber(value, data.type(), poisoned.element(i)).IgnoreError();
  }
  for (int64_t i = kPaletteSize; i < data.elements(); i += kPaletteSize) {
    std::memcpy(poisoned.element(i), poisoned.data(),
                std::min(kPaletteSize, data.elements() - i) * data.width());
  }
  const Tensor result = Materialize(data, View::Dense(data.dims()), worker);
  CopyPadding(RealMask(spec_, input, replica, data.dims(), worker), poisoned, result);
  return result.Alias(argument.shape());
}

std::vector<Argument> Poisoner::Arguments(IntSpan inputs, PoisonSample sample) const {
  std::vector<Argument> arguments(arguments_.begin(), arguments_.end());
  for (int64_t input : inputs) {
    arguments[input].make = [=, this](int64_t replica, Worker& worker) {
      return Poisoned(input, replica, arguments_[input].make(replica, worker), sample, worker);
    };
  }
  return arguments;
}

std::vector<Argument> Poisoner::BlameArguments(absl::Span<const Argument> poisoned) const {
  std::vector<Argument> arguments(arguments_.begin(), arguments_.end());
  for (int64_t input : padded_) {
    const auto mask = [=, this](int64_t replica, Worker& worker) {
      return PaddingMask(input, replica, arguments_[input].make(replica, worker), worker);
    };
    arguments.insert(arguments.end(), {poisoned[input], {arguments_[input].shared, mask}});
  }
  return arguments;
}

}  // namespace tpusim
