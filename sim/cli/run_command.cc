#include "sim/cli/options.h"
#include "sim/report/run_files.h"
#include "sim/run/run_output.h"
#include "sim/run/saved_outputs.h"
#include "sim/run/step_stream.h"

namespace tpusim {
namespace {

// Runs the steps, writes the files that the flags ask for, and prints for people or through `json`.
absl::Status RunAndReport(const Scenario& scenario, const std::vector<int>& selected,
                          const Options& options, StepStream* json, Terminal& terminal) {
  const bool saves = options.writes_files && !options.save.empty();
  if (saves) RETURN_IF_ERROR(PrepareToSave(options.save, scenario, selected));
  ASSIGN_OR_RETURN(RunFiles files, options.writes_files
                                       ? RunFiles::Create(scenario, options.trace, options.report)
                                       : RunFiles::Create(scenario, "", ""));
  StepSpec::Elements elements;
  const auto observe = [&](const StepSpec& spec, const Outputs& outputs) -> absl::Status {
    terminal.Progress(spec.step + 1, scenario.steps);
    RETURN_IF_ERROR(files.Add(spec));
    if (json != nullptr) return json->AddStep(spec, outputs, selected, options.all_steps);
    elements += spec.elements();
    if (options.all_steps && spec.step + 1 < scenario.steps) {
      terminal.Line({absl::StrCat("Step ", spec.step)});
      PrintOutputs(scenario, selected, outputs, {}, terminal);
      terminal.Line();
    }
    return absl::OkStatus();
  };
  Simulation simulation(scenario, options.pod);
  ASSIGN_OR_RETURN(const RunResult run, simulation.RunAll(observe));
  if (saves) RETURN_IF_ERROR(SaveOutputs(options.save, run, selected));
  RETURN_IF_ERROR(files.Commit());
  if (json != nullptr) return json->Finish(run, selected);
  PrintSummary(scenario, run, elements, terminal);
  terminal.Line();
  if (scenario.steps > 1) terminal.Line({absl::StrCat("Step ", run.last_step.step, ", the last")});
  PrintOutputs(scenario, selected, run.outputs, run.collected, terminal);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Outcome> RunCommand(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Scenario scenario, LoadScenario(options.path, options.read));
  ASSIGN_OR_RETURN(const std::vector<int> selected, scenario.SelectOutputs(options.select));
  StepStream json(SettingsOf(scenario), scenario.steps, terminal);
  const absl::Status status =
      RunAndReport(scenario, selected, options, options.json ? &json : nullptr, terminal);
  if (status.ok()) return Outcome::kFine;
  json.Abandon(status);
  return status;
}

}  // namespace tpusim
