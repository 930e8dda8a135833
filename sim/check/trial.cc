#include "sim/check/trial.h"

#include "runtime/passes/pipeline.h"
#include "sim/check/difference.h"
#include "sim/check/draws.h"
#include "sim/check/widen.h"

namespace tpusim {
namespace {

// Uniform draws of 0.45, which any usual dropout keeps, and then 0.02 and 0.98.
constexpr std::array<uint8_t, 3> kHeldBytes = {0x73, 0x05, 0xfa};

std::vector<Randomness> RandomnessOf(const StepSpec& spec) {
  std::vector<Randomness> kinds(spec.module().entry->parameters.size(), Randomness::kData);
  for (size_t i = 0; i < spec.padded.size(); ++i) {
    const Input& input = spec.scenario->inputs[i];
    if (input.random_key) {
      kinds[i] = Randomness::kKey;
    } else if (input.axes.empty()) {
      kinds[i] = Randomness::kNone;
    }
  }
  return kinds;
}

bool IsBlank(const PerReplica& value) {
  return std::ranges::all_of(value.tensors, [](const Tensor& tensor) {
    return FindNonFinite(tensor) ||
           std::ranges::count(tensor.bytes(), 0) == std::ssize(tensor.bytes());
  });
}

// Draws that drop everything, or mask no token, would leave nothing to compare.
bool LosesAResult(const Outputs& drawn, const Outputs& held) {
  for (size_t i = 0; i < drawn.size(); ++i) {
    if (IsBlank(held[i]) && !IsBlank(drawn[i])) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Trial> TrialRunner::Prepare(int64_t step, Carried carried, int hlo_file) {
  return Prepare(step, std::move(carried), Variation{hlo_file});
}

absl::StatusOr<Trial> TrialRunner::Prepare(int64_t step, const StepData& data, int hlo_file) {
  ASSIGN_OR_RETURN(Trial trial, Prepare(step, data.inputs, Variation{hlo_file, data.dimensions}));
  trial.holds_draws = true;
  return trial;
}

absl::StatusOr<Trial> TrialRunner::Prepare(int64_t step, Carried carried,
                                           const Variation& variation) {
  ASSIGN_OR_RETURN(StepSpec spec, simulation_.SpecOf(step, carried, variation));
  Trial trial{std::make_shared<StepSpec>(std::move(spec)),
              std::make_shared<Carried>(std::move(carried))};
  ASSIGN_OR_RETURN(trial.arguments, simulation_.Arguments(*trial.spec, *trial.carried));
  return trial;
}

absl::StatusOr<TrialRunner::Form*> TrialRunner::FormOf(const Trial& trial) {
  const StepSpec& spec = *trial.spec;
  // It names no HLO file, or it would get the executable that the file keeps.
  const auto form_with = [](ComputationPtr entry) {
    return Form{{.module = {.entry = std::move(entry)}}};
  };
  if (!forms_.contains(spec.program.get())) {
    // Forgets the programs that the simulation no longer keeps.
    std::erase_if(forms_, [](const auto& entry) { return entry.second.original.use_count() == 1; });
    ASSIGN_OR_RETURN(ComputationPtr inlined, InlineModule(spec.module(), spec.scenario->cores()));
    forms_.emplace(spec.program.get(), Forms{spec.program, form_with(std::move(inlined))});
  }
  Forms& forms = forms_.at(spec.program.get());
  if (!trial.holds_draws) return &forms.inlined;
  if (!forms.held.contains(held_byte_)) {
    ASSIGN_OR_RETURN(ComputationPtr held, HoldDraws(*forms.inlined.program.module.entry,
                                                    RandomnessOf(spec), held_byte_));
    forms.held[held_byte_] = held ? std::optional(form_with(std::move(held))) : std::nullopt;
  }
  std::optional<Form>& held = forms.held[held_byte_];
  return held ? &*held : &forms.inlined;
}

absl::StatusOr<StepProgram*> TrialRunner::ProgramOf(const Trial& trial, Arithmetic arithmetic) {
  ASSIGN_OR_RETURN(Form* const form, FormOf(trial));
  if (arithmetic == Arithmetic::kAsWritten) return &form->program;
  if (!form->wide) {
    ASSIGN_OR_RETURN(ComputationPtr wide, WidenToF64(*form->program.module.entry));
    form->wide = StepProgram{.module = {.entry = std::move(wide)}};
  }
  return &*form->wide;
}

absl::StatusOr<ComputationPtr> TrialRunner::EntryOf(const Trial& trial, Arithmetic arithmetic) {
  ASSIGN_OR_RETURN(const StepProgram* const program, ProgramOf(trial, arithmetic));
  return program->module.entry;
}

absl::StatusOr<Outputs> TrialRunner::Run(const Trial& trial, Arithmetic arithmetic) {
  ASSIGN_OR_RETURN(StepProgram* const program, ProgramOf(trial, arithmetic));
  const bool is_original = program == &forms_.at(trial.spec->program.get()).inlined.program;
  return simulation_.Run(is_original ? *trial.spec->program : *program, trial.arguments);
}

absl::StatusOr<Observation> TrialRunner::Observe(Trial trial) {
  ASSIGN_OR_RETURN(Outputs results, Run(trial));
  return Observation{std::move(trial), std::move(results)};
}

absl::StatusOr<Observation> TrialRunner::HoldingDraws(const Observation& drawn) {
  Trial trial = drawn.trial;
  trial.holds_draws = true;
  if (!has_chosen_byte_) held_byte_ = kHeldBytes[0];
  ASSIGN_OR_RETURN(const Form* const held, FormOf(trial));
  ASSIGN_OR_RETURN(const Form* const own, FormOf(drawn.trial));
  if (held == own) return Observation{std::move(trial), drawn.results, drawn.wide};
  for (size_t i = 0; !has_chosen_byte_ && i < kHeldBytes.size(); ++i) {
    held_byte_ = kHeldBytes[i];
    ASSIGN_OR_RETURN(Observation observed, Observe(trial));
    has_chosen_byte_ = !LosesAResult(drawn.results, observed.results);
    if (has_chosen_byte_) return observed;
  }
  if (!std::exchange(has_chosen_byte_, true)) held_byte_ = kHeldBytes[0];
  return Observe(std::move(trial));
}

absl::StatusOr<Outputs> TrialRunner::RunOnce(const ComputationPtr& entry,
                                             absl::Span<const Argument> arguments) {
  StepProgram program{.module = {.entry = entry}};
  ASSIGN_OR_RETURN(program.executable,
                   Executable::Compile(program.module, simulation_.scenario().cores(),
                                       {.round_products = false}));
  return simulation_.Run(program, arguments);
}

}  // namespace tpusim
