#pragma once

#include "sim/check/trial.h"

namespace tpusim {

// What is put into padding. Floats are given in multiples of the largest real one.
enum class Poison : uint8_t {
  kLarge,     // 100 to 1,000, and the largest real integer.
  kNegative,  // -100 to -1,000, and the smallest.
  kModest,    // Up to 1 of either sign, and integers in their range, as in the next three.
  kMixed,     // 0.1 to 1,000 of either sign.
  kLarger,    // 1 to 10 of either sign.
  kPositive,  // 1 to 30.
  kNan,       // And an integer far above the range.
  kInfinite,  // Of either sign, and an integer far below.
};

// Puts other values into the padding of a trial's arguments.
class Poisoner {
 public:
  // The trial's spec says what is padding. The trial must outlive it and what it gives.
  Poisoner(const Trial& trial, Worker& worker);

  bool has_padding() const { return has_padding_; }

  // The inputs whose padding may hold this.
  Ints TargetsOf(Poison poison) const;

  Trial Poisoned(IntSpan inputs, Poison poison) const;

 private:
  struct Range {
    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();
  };

  Range RealRange(int64_t input, Worker& worker) const;
  Tensor MaskOf(int64_t input, int64_t replica, const Tensor& argument, Worker& worker) const;
  Tensor Poisoned(int64_t input, int64_t replica, Poison poison, Worker& worker) const;

  const Trial& trial_;
  const StepSpec& spec_;
  bool has_padding_ = false;
  std::map<int64_t, Range> ranges_;  // Of the inputs whose padding may change.
};

}  // namespace tpusim
