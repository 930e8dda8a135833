#pragma once

#include <map>

#include "sim/check/blame.h"
#include "sim/check/difference.h"
#include "sim/run/simulation.h"

namespace tpusim {

// One way to run a step.
struct Trial {
  const StepSpec& spec;
  std::vector<Argument> arguments;
};

// A step that has run on the scenario's own padding.
struct Baseline {
  Trial trial;
  const Carried& carried;
  const Computation& entry;  // Inlined.
  Outputs outputs;

  // By output: true in the padding that its `shape` does not cut off. No tensors if it has none.
  Outputs own_padding;
};

// Runs trials, and tells which of their differences are real and where they come from.
class TrialRunner {
 public:
  TrialRunner(Simulation& simulation, Tolerance tolerance)
      : simulation_(simulation), tolerance_(tolerance) {}

  // It refers to both.
  absl::StatusOr<Baseline> RunBaseline(const StepSpec& spec, const Carried& carried);

  absl::StatusOr<Outputs> Run(const Trial& trial) { return Run(*trial.spec.program, trial); }

  // Those of `outputs` that differ from the baseline's.
  std::vector<Difference> Changes(const Baseline& baseline, const Outputs& results,
                                  absl::Span<const int> outputs) const;

  // The same for the results of `trial`, less what goes away when both runs are repeated in f64. No
  // tolerance would do: Adam turns the rounding in a zero gradient into changes as large as a
  // leak's.
  absl::StatusOr<std::vector<Difference>> RealChanges(const Baseline& baseline, const Trial& trial,
                                                      const Outputs& results,
                                                      absl::Span<const int> outputs);

  // The label of each difference. The trial has the blame program's arguments. A finding stands
  // even where its trail cannot be followed, as when a real size depends on the padding: if the
  // program could not be made or run, all are Label::kUnchanged.
  absl::StatusOr<Ints> Labels(const absl::StatusOr<BlameProgram>& blame, const Trial& trial,
                              absl::Span<const Difference> differences);

  // The places that those labels blame.
  absl::StatusOr<std::vector<Place>> Locate(const absl::StatusOr<BlameProgram>& blame,
                                            const Trial& trial,
                                            absl::Span<const Difference> differences);

 private:
  // One of the simulation's programs, and what has been made from it.
  struct Forms {
    std::shared_ptr<Program> original;
    ComputationPtr inlined;
    std::vector<bool> keeps_padding;  // By output.
    std::optional<Program> wide;
    std::map<Ints, absl::StatusOr<Program>> own_padding;  // By the inputs that are padded.
  };

  absl::StatusOr<Forms*> FormsOf(const StepSpec& spec);
  absl::StatusOr<Outputs> OwnPadding(const Trial& trial, Forms& forms);
  absl::StatusOr<Program> Unrounded(const absl::StatusOr<ComputationPtr>& entry) const;
  absl::StatusOr<Outputs> Run(Program& program, const Trial& trial);
  absl::StatusOr<Outputs> RunWide(const Trial& trial);
  absl::StatusOr<Outputs> RunBlame(const BlameProgram& blame, const Trial& trial);

  Simulation& simulation_;
  const Tolerance tolerance_;
  std::map<const Program*, Forms> forms_;
};

}  // namespace tpusim
