#pragma once

#include "sim/run/step_spec.h"

namespace tpusim {

enum class Poison : uint8_t {
  kFinite,   // Floats of both signs up to 1,000 times the real ones, and integers in their range.
  kExtreme,  // NaN, infinities, and integers far out of range.
};

// How many draws it takes for every replica to have had each kind of value.
int DrawsOf(Poison poison);

struct PoisonSample {
  Poison poison = Poison::kFinite;
  int64_t draw = 0;  // The same draw gives the same values.
};

// Puts other values into the padding of one step's arguments. It refers to both.
class Poisoner {
 public:
  Poisoner(const StepSpec& spec, absl::Span<const Argument> arguments, Worker& worker);

  // The inputs that have padding in this step, and those of them whose padding may be changed.
  const Ints& padded() const { return padded_; }
  const Ints& targets() const { return targets_; }

  // All arguments, with those of `inputs` poisoned.
  std::vector<Argument> Arguments(IntSpan inputs, PoisonSample sample) const;

  // What BlameForPadding takes: the step's own arguments, and then for each padded input its
  // counterpart in `poisoned` and a pred that is true in its padding.
  std::vector<Argument> BlameArguments(absl::Span<const Argument> poisoned) const;

 private:
  struct Range {
    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();
  };

  Range RealRange(int64_t input, Worker& worker) const;
  // These take one replica's argument for an input.
  Tensor Unwrapped(int64_t input, const Tensor& argument) const;
  Tensor PaddingMask(int64_t input, int64_t replica, const Tensor& argument, Worker& worker) const;
  Tensor Poisoned(int64_t input, int64_t replica, const Tensor& argument, PoisonSample sample,
                  Worker& worker) const;

  const StepSpec& spec_;
  absl::Span<const Argument> arguments_;
  Ints padded_;
  Ints targets_;
  std::vector<Range> ranges_;  // By input.
};

}  // namespace tpusim
