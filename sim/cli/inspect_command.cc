#include "absl/strings/str_split.h"
#include "ops/base/text.h"
#include "ops/import/hlo/printer.h"
#include "runtime/exec/dump.h"
#include "sim/cli/options.h"
#include "sim/io/file.h"
#include "sim/run/run_output.h"
#include "sim/run/step_stream.h"
#include "sim/trace/trace_reader.h"

namespace tpusim {
namespace {

absl::StatusOr<std::string> ProgramText(Simulation& simulation, const StepSpec& spec,
                                        const std::string& after) {
  if (after.empty()) return PrintModule(spec.module());
  const Scenario& scenario = simulation.scenario();
  PassContext context{scenario.cores(), {.round_products = !scenario.highest_precision}};
  const Carried none;
  ASSIGN_OR_RETURN(const std::vector<Argument> arguments, simulation.Arguments(spec, none));
  for (const Argument& argument : arguments)
    context.shared_parameters.push_back(argument.shared || context.replicas == 1);
  return At("--after", Dump(after, spec.module(), std::move(context)));
}

absl::Status PrintPrograms(Simulation& simulation, const std::string& after, Terminal& terminal) {
  return simulation.ForEachSpec([&](const StepSpec& spec) {
    if (spec.cache_hit) return absl::OkStatus();
    if (spec.compilation > 0) {
      terminal.Line(
          {absl::StrCat("// Compilation ", spec.compilation + 1, ", at step ", spec.step)});
    }
    ASSIGN_OR_RETURN(const std::string text, ProgramText(simulation, spec, after));
    for (absl::string_view line : absl::StrSplit(text, '\n')) terminal.Line({std::string(line)});
    return absl::OkStatus();
  });
}

// Prints the steps of a scenario or of a trace, for people or as JSON.
class StepPrinter {
 public:
  StepPrinter(const RunHeader& settings, int64_t steps, bool json, Terminal& terminal)
      : settings_(settings), terminal_(terminal) {
    if (json) stream_.emplace(settings, steps, terminal);
  }

  absl::Status Add(const StepRecord& step, const Module* program = nullptr) {
    ++steps_;
    if (stream_) return stream_->AddStep(step, program);
    PrintStep(step, terminal_);
    return absl::OkStatus();
  }

  void Finish(const PaddingTotals& totals) {
    if (stream_) return stream_->Finish(totals);
    terminal_.Line(
        {{absl::StrCat(Plural(steps_, "step"), " on ", Plural(settings_.replicas, "replica"),
                       " of ", settings_.tpu, ": ", Plural(totals.compilations, "compilation"),
                       ", ", PercentText(totals.waste), " waste"),
          Style::kBold}});
  }

  absl::Status Abandon(const absl::Status& error) {
    if (stream_) stream_->Abandon(error);
    return error;
  }

 private:
  RunHeader settings_;
  Terminal& terminal_;
  std::optional<StepStream> stream_;
  int64_t steps_ = 0;
};

absl::Status InspectScenario(const Json& root, const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Scenario scenario, ReadScenario(root, options.path, options.read));
  Simulation simulation(scenario, options.pod);
  REQUIRE(options.after.empty() || !options.json, "--after prints text; leave out --json");
  if ((options.hlo || !options.after.empty()) && !options.json)
    return PrintPrograms(simulation, options.after, terminal);
  StepPrinter printer(SettingsOf(scenario), scenario.steps, options.json, terminal);
  StepSpec::Elements total;
  const absl::Status status = simulation.ForEachSpec([&](const StepSpec& spec) {
    total += spec.elements();
    const Module* program = options.hlo && !spec.cache_hit ? &spec.module() : nullptr;
    return At(scenario.path, printer.Add(RecordOf(spec), program));
  });
  if (!status.ok()) return printer.Abandon(status);
  printer.Finish({simulation.compilations(), total.waste()});
  return absl::OkStatus();
}

absl::Status InspectTrace(const Json& root, const Bytes& text, const Options& options,
                          Terminal& terminal) {
  const ReadOptions& read = options.read;
  REQUIRE(!options.hlo && options.after.empty(),
          "a trace holds no program; give --hlo or --after its scenario");
  REQUIRE(read.tpu.empty() && read.precision.empty() && !read.replicas && !read.steps,
          "a trace is of a finished run, which --tpu, --replicas, --precision and --steps cannot "
          "change");
  ASSIGN_OR_RETURN(const TracedRun run, ReadTrace(root));
  StepPrinter printer(run.settings, /*steps=*/0, options.json, terminal);
  const absl::Status status =
      ForEachTracedStep(text, run, [&](const StepRecord& step) { return printer.Add(step); });
  if (!status.ok()) return printer.Abandon(status);
  printer.Finish(run.totals);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Outcome> InspectCommand(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Bytes text, ReadTextBytes(options.path));
  ASSIGN_OR_RETURN(const Json root, ParseScenarioJson(text, options.path, options.read));
  RETURN_IF_ERROR(IsTrace(root) ? At(options.path, InspectTrace(root, text, options, terminal))
                                : InspectScenario(root, options, terminal));
  return Outcome::kFine;
}

}  // namespace tpusim
