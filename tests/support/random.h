#pragma once

#include <random>

#include "ops/tensor/tensor.h"

namespace tpusim {

// Seeded choices that are the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // From `low` to `high`, both included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  int64_t Below(int64_t count) { return Between(0, count - 1); }
  bool OneIn(int64_t count) { return Below(count) == 0; }

  template <class T>
  T Of(const std::vector<T>& choices) {
    return choices[Below(std::ssize(choices))];
  }
  template <class T>
  T Of(std::initializer_list<T> choices) {
    return Of(std::vector<T>(choices));
  }

  Ints Permutation(int64_t count) {
    Ints order = Sequence(count);
    for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[Below(i + 1)]);
    return order;
  }

  // Each number below `count`, or not, in order.
  Ints Subset(int64_t count) {
    Ints subset = Sequence(count);
    std::erase_if(subset, [&](int64_t) { return OneIn(2); });
    return subset;
  }

  // Whole numbers of `unit`, at most `max` of them either side of 0, as far as the type goes.
  Tensor Elements(const Shape& shape, int64_t max, double unit = 1) {
    const auto within = [&](double end) {
      return static_cast<int64_t>(std::clamp(end / unit, -1.0 * max, 1.0 * max));
    };
    const TypeInfo& info = InfoOf(shape.type);
    const auto draw = [&] {
      return unit * static_cast<double>(Between(within(info.min), within(info.max)));
    };
    std::vector<Number> numbers(shape.elements());
    for (Number& number : numbers)
      number = IsComplex(shape.type) ? Number(std::complex<double>{draw(), draw()}) : draw();
    return Tensor::FromNumbers(shape, numbers).value();
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace tpusim
