#pragma once

#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sim/run/step_spec.h"

namespace tpusim {

// By output, as in Scenario::outputs.
using Outputs = std::vector<PerReplica>;

struct RunResult {
  int64_t compilations = 0;
  StepSpec last_step;
  Outputs outputs;                  // Of the last step.
  std::map<int, Tensor> collected;  // By output.
};

// Takes a scenario through its steps. Errors start with the scenario's path.
//
//   spec = SpecOf(step, carried);              shapes only
//   outputs = Execute(spec, carried);        = Cut(spec, Run(*spec.program, Arguments(spec, ...)))
//   carried = Carry(outputs);
class Simulation {
 public:
  // The scenario must outlive it, and gives the number of replicas.
  Simulation(const Scenario& scenario, const PodOptions& options);
  ~Simulation();

  const Scenario& scenario() const { return scenario_; }
  int64_t compilations() const { return std::ssize(seen_); }

  // Runs every step. `observe` sees each one's outputs, and may stop the run with an error.
  using StepObserver = std::function<absl::Status(const StepSpec&, const Outputs&)>;
  absl::StatusOr<RunResult> RunAll(const StepObserver& observe = nullptr);

  // Gives the spec of every step. It executes them only if `carry` feeds sizes back that shapes do
  // not tell.
  absl::Status ForEachSpec(const std::function<absl::Status(const StepSpec&)>& observe);

  // Reads no tensor's elements. A dimension that nothing gives a size is taken to be at its bound.
  absl::StatusOr<StepSpec> SpecOf(int64_t step, const Carried& carried = {},
                                  const Variation& variation = {});

  absl::StatusOr<Outputs> Execute(const StepSpec& spec, const Carried& carried);
  absl::StatusOr<Outputs> Execute(const StepSpec& spec, absl::Span<const Argument> arguments);
  Carried Carry(const Outputs& outputs) const;

  // One for each parameter: the inputs in order, then the real sizes if the program takes them.
  // Each is made at its parameter's rank, which may add a leading 1 to the input's. They refer to
  // `spec` and `carried`.
  absl::StatusOr<std::vector<Argument>> Arguments(const StepSpec& spec, const Carried& carried);

  // The results as the program gives them. It need not be a spec's own. The caller adds the
  // scenario and the step to an error.
  absl::StatusOr<std::vector<PerReplica>> Run(StepProgram& program,
                                              absl::Span<const Argument> arguments);

  // Cuts the padding off the results whose outputs have a `shape`.
  absl::StatusOr<Outputs> Cut(const StepSpec& spec, std::vector<PerReplica> results);

  // For the host's own work between steps.
  Worker& worker() { return pod().worker(); }

 private:
  Pod& pod();
  absl::Status ChooseProgram(StepSpec& spec, int hlo_file);
  absl::Status InStep(int64_t step, const absl::Status& status) const;

  const Scenario& scenario_;
  PodOptions options_;
  std::unique_ptr<Pod> pod_;
  std::vector<Tensor> generated_;  // By input: a `fill` or `random` that every step shares.

  absl::flat_hash_map<std::pair<int, std::vector<Shape>>, int64_t> seen_;  // To its compilation.
  absl::flat_hash_map<int64_t, std::shared_ptr<StepProgram>> programs_;    // By compilation.
};

// The sizes of all dimensions on each replica and in each of its rows, in every step or in the
// last.
absl::StatusOr<std::set<Ints>> DistinctRealSizes(const Scenario& scenario,
                                                 const PodOptions& options, bool last_step);

}  // namespace tpusim
