#include "sim/check/poison.h"

#include <cmath>
#include <cstring>
#include <random>

#include "ops/cpu/copy/box_list.h"
#include "sim/run/segments.h"

namespace tpusim {
namespace {

// Padding repeats a list of values. A prime length keeps it from lining up with any dimension.
constexpr int64_t kPaletteSize = 1021;

// By Poison. A maximum shows only large positive values, a softmax's tail only modest ones.
struct FloatRange {
  double min_exponent, max_exponent;  // Of ten.
  double positive_share;
};
constexpr auto kFloatRanges = std::to_array<FloatRange>(
    {{2, 3, 1}, {2, 3, 0}, {-1, 0, 0.5}, {-1, 3, 0.5}, {0, 1, 0.5}, {0, 1.5, 1}});

bool IsFinite(Poison poison) { return poison < Poison::kNan; }

Number FiniteValue(DType type, double low, double high, Poison poison, std::mt19937_64& random) {
  const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  if (IsComplex(type)) {
    const auto part = [&] {
      return ToDouble(FiniteValue(PartType(type), low, high, poison, random));
    };
    return std::complex<double>{part(), part()};
  }
  if (!IsFloat(type)) {
    if (poison < Poison::kModest) return poison == Poison::kLarge ? high : low;
    return std::min(high, low + std::floor(uniform() * (high - low + 1)));
  }
  const FloatRange& range = kFloatRanges[static_cast<int>(poison)];
  const double size = std::max(-low, high) *
                      std::pow(10, std::lerp(range.min_exponent, range.max_exponent, uniform()));
  return std::clamp(uniform() < range.positive_share ? size : -size, InfoOf(type).min,
                    InfoOf(type).max);
}

Number ExtremeValue(DType type, Poison poison, std::mt19937_64& random) {
  constexpr double kFarOut = 1e9;
  if (poison == Poison::kNan && InfoOf(type).has_nan) return std::nan("");
  if (IsInexact(type)) return random() % 2 == 0 ? Highest(type) : Lowest(type);
  return poison == Poison::kNan || !IsSigned(type) ? std::min(ToDouble(Highest(type)), kFarOut)
                                                   : std::max(ToDouble(Lowest(type)), -kFarOut);
}

}  // namespace

Poisoner::Poisoner(const Trial& trial, Worker& worker) : trial_(trial), spec_(*trial.spec) {
  for (int64_t i = 0; i < std::ssize(spec_.padded); ++i) {
    const StepSpec::Elements elements = spec_.ElementsOf(i);
    if (elements.real == elements.padded || Contains(spec_.module().shapeless_parameters, i))
      continue;
    has_padding_ = true;
    const Input& input = spec_.scenario->inputs[i];
    if (!input.trust_padding && !input.describes_padding()) ranges_[i] = RealRange(i, worker);
  }
}

Ints Poisoner::TargetsOf(Poison poison) const {
  Ints targets;
  for (const auto& [input, range] : ranges_) {
    if (IsFinite(poison) || !spec_.scenario->inputs[input].keep_in_range) targets.push_back(input);
  }
  return targets;
}

// A pmap's parameter has a leading 1 that the input lacks.
Tensor Poisoner::MaskOf(int64_t input, int64_t replica, const Tensor& argument,
                        Worker& worker) const {
  return RealMask(spec_, input, replica, IntSpan(argument.dims()).last(spec_.padded[input].rank()),
                  worker);
}

Poisoner::Range Poisoner::RealRange(int64_t input, Worker& worker) const {
  const Argument& argument = trial_.arguments[input];
  Range range;
  for (int64_t replica = 0; replica < (argument.shared ? 1 : spec_.scenario->replicas); ++replica) {
    const Tensor data = argument.make(replica, worker);
    if (data.elements() == 0) continue;
    const Tensor real = MaskOf(input, replica, data, worker);
    const int64_t block = data.elements() / real.elements();
    VisitType(data.type(), [&]<class T>(T) {
      for (int64_t k = 0, blocks = real.elements(); k < blocks; ++k) {
        for (int64_t i = k * block; real.data<bool>()[k] && i < (k + 1) * block; ++i) {
          const std::complex<double> value = Widen(data.data<T>()[i]);
          if (!IsFiniteNumber(value)) continue;
          const double other = ComplexElement<T> ? value.imag() : value.real();
          range = {std::min({range.low, value.real(), other}),
                   std::max({range.high, value.real(), other})};
        }
      }
    });
  }
  // Doubles hold integers exactly up to here.
  if (!IsInexact(spec_.padded[input].type))
    range = {std::max(range.low, -0x1p53), std::min(range.high, 0x1p53)};
  return range.low < range.high ? range
                                : Range{std::min(range.low, 0.0), std::max(range.high, 1.0)};
}

Tensor Poisoner::Poisoned(int64_t input, int64_t replica, Poison poison, Worker& worker) const {
  const Tensor data = trial_.arguments[input].make(replica, worker);
  std::mt19937_64 random((static_cast<int>(poison) * kMaxReplicas + replica) * kPaletteSize +
                         input);
  const auto [low, high] = ranges_.at(input);
  const Tensor palette = worker.Allocate(data.shape());
  for (int64_t i = 0; i < std::min(kPaletteSize, data.elements()); ++i) {
    const Number value = IsFinite(poison) ? FiniteValue(data.type(), low, high, poison, random)
                                          : ExtremeValue(data.type(), poison, random);
    // All are within the type's range.
    StoreNumber(value, data.type(), palette.element(i)).IgnoreError();
  }
  for (int64_t i = kPaletteSize; i < data.elements(); i += kPaletteSize) {
    std::memcpy(palette.element(i), palette.data(),
                std::min(kPaletteSize, data.elements() - i) * data.width());
  }
  Tensor poisoned = Materialize(data, View::Dense(data.dims()), worker);
  CopyPadding(MaskOf(input, replica, data, worker), palette, poisoned);
  return poisoned;
}

Trial Poisoner::Poisoned(IntSpan inputs, Poison poison) const {
  Trial trial = trial_;
  for (int64_t input : inputs) {
    trial.arguments[input].make = [=, this](int64_t replica, Worker& worker) {
      return Poisoned(input, replica, poison, worker);
    };
  }
  return trial;
}

}  // namespace tpusim
