#include "sim/check/trial.h"

#include <cmath>

#include "runtime/passes/pipeline.h"
#include "sim/check/poison.h"
#include "sim/check/widen.h"

namespace tpusim {
namespace {

// Whether an output still holds padding after it is cut: it has an axis that grows with the padded
// size and that its `shape` does not name, as [rows * words] has, or rows of different lengths that
// do not lie along its first axis.
bool KeepsPadding(const StepSpec& spec, int output) {
  const Scenario& scenario = *spec.scenario;
  const std::vector<Axis> axes = scenario.outputs[output].axes.value_or(std::vector<Axis>());
  if (axes.size() > 1 && scenario.IsPerRow(axes[0])) return true;
  const bool has_rows = std::ranges::any_of(scenario.dimensions, &Dimension::per_row);
  const Shape& shape = spec.module().entry->results[output].shape();
  for (int d = 0; d < shape.rank(); ++d) {
    const int64_t axis = d + std::ssize(axes) - shape.rank();
    if (axis >= 0 && !axes[axis].fixed()) continue;
    const auto has_another_size = [&](const HloFile& file) {
      const Shape& other = file.module.entry->results[output].shape();
      return other.rank() == shape.rank() && other.dims[d] != shape.dims[d];
    };
    if (shape.bounded(d) ? has_rows : std::ranges::any_of(scenario.hlo_files, has_another_size)) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<TrialRunner::Forms*> TrialRunner::FormsOf(const StepSpec& spec) {
  if (const auto known = forms_.find(spec.program.get()); known != forms_.end()) {
    return &known->second;
  }
  // Forgets the programs that the simulation no longer keeps.
  std::erase_if(forms_, [](const auto& entry) { return entry.second.original.use_count() == 1; });
  Forms forms{spec.program};
  ASSIGN_OR_RETURN(forms.inlined, InlineModule(spec.module(), spec.scenario->cores()));
  for (int output = 0; output < std::ssize(spec.scenario->outputs); ++output) {
    forms.keeps_padding.push_back(KeepsPadding(spec, output));
  }
  return &(forms_[spec.program.get()] = std::move(forms));
}

absl::StatusOr<Program> TrialRunner::Unrounded(const absl::StatusOr<ComputationPtr>& entry) const {
  RETURN_IF_ERROR(entry.status());
  Program program{.module = {.entry = *entry}};
  ASSIGN_OR_RETURN(program.executable,
                   Executable::Compile(program.module, simulation_.scenario().cores(),
                                       {.round_products = false}));
  return program;
}

absl::StatusOr<Outputs> TrialRunner::Run(Program& program, const Trial& trial) {
  ASSIGN_OR_RETURN(std::vector<PerReplica> results, simulation_.Run(program, trial.arguments));
  return simulation_.Cut(trial.spec, std::move(results));
}

absl::StatusOr<Outputs> TrialRunner::RunWide(const Trial& trial) {
  ASSIGN_OR_RETURN(Forms* const forms, FormsOf(trial.spec));
  if (!forms->wide) {
    ASSIGN_OR_RETURN(forms->wide, Unrounded(WidenToF64(*forms->inlined)));
  }
  return Run(*forms->wide, trial);
}

absl::StatusOr<Outputs> TrialRunner::RunBlame(const BlameProgram& blame, const Trial& trial) {
  ASSIGN_OR_RETURN(Program program, Unrounded(blame.entry));
  return blame.gives_scalars ? simulation_.Run(program, trial.arguments) : Run(program, trial);
}

absl::StatusOr<Baseline> TrialRunner::RunBaseline(const StepSpec& spec, const Carried& carried) {
  ASSIGN_OR_RETURN(std::vector<Argument> arguments, simulation_.Arguments(spec, carried));
  ASSIGN_OR_RETURN(Outputs outputs, simulation_.Execute(spec, arguments));
  ASSIGN_OR_RETURN(Forms* const forms, FormsOf(spec));
  Trial trial{spec, std::move(arguments)};
  ASSIGN_OR_RETURN(Outputs own_padding, OwnPadding(trial, *forms));
  return Baseline{std::move(trial), carried, *forms->inlined, std::move(outputs),
                  std::move(own_padding)};
}

absl::StatusOr<Outputs> TrialRunner::OwnPadding(const Trial& trial, Forms& forms) {
  Outputs own(forms.keeps_padding.size());
  if (std::ranges::count(forms.keeps_padding, true) == 0) return own;
  const Poisoner poisoner(trial.spec, trial.arguments, simulation_.worker());
  const auto [entry, is_new] = forms.own_padding.try_emplace(poisoner.padded());
  absl::StatusOr<Program>& program = entry->second;
  if (is_new) program = Unrounded(PaddingOfResults(*forms.inlined, poisoner.padded()));
  const absl::StatusOr<Outputs> masks =
      program.ok() ? Run(*program, {trial.spec, poisoner.BlameArguments(trial.arguments)})
                   : program.status();
  if (absl::IsCancelled(masks.status())) return masks.status();
  // Where padding cannot be followed, every element counts as real.
  for (size_t i = 0; i < own.size() && masks.ok(); ++i) {
    if (forms.keeps_padding[i]) own[i] = (*masks)[i];
  }
  return own;
}

std::vector<Difference> TrialRunner::Changes(const Baseline& baseline, const Outputs& results,
                                             absl::Span<const int> outputs) const {
  std::vector<Difference> differences;
  for (int output : outputs) {
    if (const std::optional<Difference> difference = Compare(
            baseline.outputs[output], results[output], baseline.own_padding[output], tolerance_)) {
      differences.emplace_back(*difference).output = output;
    }
  }
  return differences;
}

absl::StatusOr<std::vector<Difference>> TrialRunner::RealChanges(const Baseline& baseline,
                                                                 const Trial& trial,
                                                                 const Outputs& results,
                                                                 absl::Span<const int> outputs) {
  const std::vector<Difference> differences = Changes(baseline, results, outputs);
  const auto may_be_rounding = [](const Difference& one) { return std::isfinite(one.size); };
  if (std::ranges::none_of(differences, may_be_rounding)) return differences;
  Baseline wide = baseline;
  ASSIGN_OR_RETURN(wide.outputs, RunWide(baseline.trial));
  ASSIGN_OR_RETURN(const Outputs wide_results, RunWide(trial));
  std::vector<Difference> real;
  for (const Difference& difference : differences) {
    std::ranges::copy(may_be_rounding(difference) ? Changes(wide, wide_results, {difference.output})
                                                  : std::vector{difference},
                      std::back_inserter(real));
  }
  return real;
}

absl::StatusOr<Ints> TrialRunner::Labels(const absl::StatusOr<BlameProgram>& blame,
                                         const Trial& trial,
                                         absl::Span<const Difference> differences) {
  const absl::StatusOr<Outputs> labels = blame.ok() ? RunBlame(*blame, trial) : blame.status();
  if (absl::IsCancelled(labels.status())) return labels.status();
  Ints found(differences.size(), Label::kUnchanged);
  for (size_t i = 0; i < found.size() && labels.ok(); ++i) {
    const Tensor& tensor = (*labels)[differences[i].output].on(differences[i].replica);
    const int64_t element = blame->gives_scalars ? 0 : differences[i].element;
    if (element < tensor.elements()) found[i] = ToInt(tensor.at(element));
  }
  return found;
}

absl::StatusOr<std::vector<Place>> TrialRunner::Locate(const absl::StatusOr<BlameProgram>& blame,
                                                       const Trial& trial,
                                                       absl::Span<const Difference> differences) {
  ASSIGN_OR_RETURN(const Ints labels, Labels(blame, trial, differences));
  ASSIGN_OR_RETURN(const Forms* forms, FormsOf(trial.spec));
  std::vector<Place> places;
  for (size_t i = 0; i < labels.size(); ++i) {
    // Without a trail, all that is known is which instruction gave the output.
    places.push_back(labels[i] == Label::kUnchanged
                         ? forms->inlined->results[differences[i].output]->origin
                         : blame->PlaceOf(labels[i]));
  }
  return places;
}

}  // namespace tpusim
