#pragma once

#include <map>

#include "sim/check/step_data.h"
#include "sim/run/simulation.h"

namespace tpusim {

// One way to run a step.
struct Trial {
  std::shared_ptr<const StepSpec> spec;
  std::shared_ptr<const Carried> carried;
  std::vector<Argument> arguments;  // They refer to both.
  bool holds_draws = false;
};

enum class Arithmetic : bool { kAsWritten, kF64 };

// A trial that has run. Its results still have their padding.
struct Observation {
  Trial trial;
  Outputs results;
  std::optional<Outputs> wide;  // The same in f64, once that was needed.
};

// Runs trials, on the forms of their programs that `check` needs.
class TrialRunner {
 public:
  explicit TrialRunner(Simulation& simulation) : simulation_(simulation) {}

  // `hlo_file` is as in Variation. It is an error if the step does not fit.
  absl::StatusOr<Trial> Prepare(int64_t step, Carried carried, int hlo_file = -1);
  absl::StatusOr<Trial> Prepare(int64_t step, const StepData& data, int hlo_file = -1);

  absl::StatusOr<Outputs> Run(const Trial& trial, Arithmetic arithmetic = Arithmetic::kAsWritten);
  absl::StatusOr<Observation> Observe(Trial trial);

  // The same step with its draws held still. The first call chooses what they are held at.
  absl::StatusOr<Observation> HoldingDraws(const Observation& drawn);

  // The trial's program, inlined.
  absl::StatusOr<ComputationPtr> EntryOf(const Trial& trial,
                                         Arithmetic arithmetic = Arithmetic::kAsWritten);

  // Runs a program that was made from such an entry, without rounding its products.
  absl::StatusOr<Outputs> RunOnce(const ComputationPtr& entry,
                                  absl::Span<const Argument> arguments);

 private:
  struct Form {
    StepProgram program;
    std::optional<StepProgram> wide;
  };

  // One of the simulation's programs, and what has been made from it.
  struct Forms {
    std::shared_ptr<StepProgram> original;
    Form inlined;
    std::map<uint8_t, std::optional<Form>> held;  // By the byte. Empty if it draws nothing.
  };

  absl::StatusOr<Trial> Prepare(int64_t step, Carried carried, const Variation& variation);
  absl::StatusOr<Form*> FormOf(const Trial& trial);
  absl::StatusOr<StepProgram*> ProgramOf(const Trial& trial, Arithmetic arithmetic);

  Simulation& simulation_;
  std::map<const StepProgram*, Forms> forms_;
  uint8_t held_byte_ = 0;
  bool has_chosen_byte_ = false;
};

}  // namespace tpusim
