// What is known of loops before they run. The compiler, `check` and `estimate` all ask here.
//
//   for (i = 0; i < 10; i += 2) stack[8 - i] = f(x)
//
// has 5 trips, `x` passes through, and the index 8 - i is the induction {start 8, step -2}.
#pragma once

#include <optional>

#include "ops/ir/module.h"

namespace tpusim {

// The value of a scalar, if constants alone give it.
using Scalar = std::optional<double>;
using Scalars = ValueMap<Scalar>;

// Of one value, given those before it.
Scalar FoldScalar(Value value, const Scalars& known);

// Nothing is known of a parameter that is not listed.
Scalars FoldScalars(const Computation& computation, absl::Span<const Scalar> parameters = {});

// Whether a loop hands element `i` of its state on unchanged. Copies and barriers change nothing.
bool PassesThrough(const Instruction& loop, size_t i);

// By id: whether an instruction of a loop's body gives the same in every iteration.
std::vector<bool> InvariantInstructions(const Computation& body);

// A scalar that is `start + step * n` in iteration n.
struct Induction {
  double start = 0;
  double step = 0;
  bool operator==(const Induction&) const = default;
};

enum class Sweep : uint8_t { kUp, kDown };

class LoopAnalysis {
 public:
  // `initial` is what is known of the loop's operands. Without it, those that are constants count.
  LoopAnalysis(const Instruction& loop, absl::Span<const Scalar> initial);
  explicit LoopAnalysis(const Instruction& loop);

  // What is known of the state in every iteration.
  absl::Span<const Scalar> state() const { return state_; }

  // Known where the condition compares an induction with a constant. Of two such tests joined by
  // `and`, the first to fail counts; a test on data may then end the loop sooner.
  std::optional<double> max_trips() const { return max_trips_; }

  // The same, where nothing can end the loop sooner.
  std::optional<double> trips() const { return is_exact_ ? max_trips_ : std::nullopt; }

  // For a value of the body.
  std::optional<Induction> InductionOf(Value value) const { return in_body_[value]; }

  // The order in which a slice at `index` of the first dimension takes the rows of `whole`, if it
  // takes each once.
  std::optional<Sweep> SweepOf(const Shape& whole, const Shape& slice, Value index) const;

 private:
  using Inductions = ValueMap<std::optional<Induction>>;

  void CountTrips(const Computation& condition, const Inductions& inductions);

  std::vector<Scalar> state_;
  Inductions in_body_;
  std::optional<double> max_trips_;
  bool is_exact_ = false;
};

}  // namespace tpusim
