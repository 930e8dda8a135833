#include "sim/check/poisoned.h"

#include <cmath>

namespace tpusim {
namespace {

// Gives each finding the first input whose padding is enough to cause it, if there is one. It
// poisons half of the suspects at a time, so that a thousand inputs take some twenty runs.
struct Bisection {
  Checker& checker;
  const Observation& plain;
  const Poisoner& poisoner;
  Poison poison;

  void Name(Finding& finding, int64_t input) const {
    finding.input = checker.scenario.inputs[input].name;
  }

  // The suspects together cause each of the findings.
  absl::Status Narrow(IntSpan suspects, const std::vector<Finding*>& findings) const {
    if (suspects.size() == 1) {
      for (Finding* finding : findings) Name(*finding, suspects[0]);
      return absl::OkStatus();
    }
    const size_t middle = suspects.size() / 2;
    for (IntSpan half : {suspects.first(middle), suspects.subspan(middle)}) {
      if (std::ranges::count(findings, "", &Finding::input) == 0) break;
      ASSIGN_OR_RETURN(const Observation poisoned,
                       checker.runner.Observe(poisoner.Poisoned(half, poison)));
      std::vector<Finding*> caused;
      for (Finding* finding : findings) {
        ASSIGN_OR_RETURN(const auto changes,
                         checker.comparer.Changes(plain, poisoned, {finding->difference.output}));
        if (finding->input.empty() && !changes.empty()) caused.push_back(finding);
      }
      RETURN_IF_ERROR(Narrow(half, caused));
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<std::vector<Difference>> PoisonedChanges(Checker& checker, Change change,
                                                        Observation& plain,
                                                        const Poisoner& poisoner, Poison poison,
                                                        absl::Span<const int> outputs) {
  absl::StatusOr<Observation> poisoned =
      checker.runner.Observe(poisoner.Poisoned(poisoner.TargetsOf(poison), poison));
  if (poisoned.ok()) return checker.comparer.RealChanges(plain, *poisoned, outputs);
  if (absl::IsCancelled(poisoned.status()) || outputs.empty()) return poisoned.status();
  // The step ran on its own padding, so padding that makes it fail or hang has reached what
  // matters.
  checker.Report({.change = change,
                  .step = checker.step(),
                  .outputs = {checker.scenario.outputs[outputs[0]].name},
                  .difference = {.output = outputs[0], .size = HUGE_VAL},
                  .failure = std::string(poisoned.status().message())});
  return std::vector<Difference>();
}

absl::Status ReportPoison(Checker& checker, Change change, const Observation& plain,
                          const Poisoner& poisoner, Poison poison,
                          absl::Span<const Difference> differences) {
  if (differences.empty()) return absl::OkStatus();
  // In f64, what saw the padding and cancels later leaves no trace. But it overflows later too.
  const bool are_finite = std::ranges::all_of(
      differences, [](const Difference& one) { return std::isfinite(one.size); });
  ASSIGN_OR_RETURN(
      const ComputationPtr entry,
      checker.runner.EntryOf(plain.trial, are_finite ? Arithmetic::kF64 : Arithmetic::kAsWritten));
  const Ints targets = poisoner.TargetsOf(poison);
  const Trial poisoned = poisoner.Poisoned(targets, poison);
  std::vector<Argument> arguments = plain.trial.arguments;
  for (int64_t input : targets) arguments.push_back(poisoned.arguments[input]);
  ASSIGN_OR_RETURN(
      const absl::Span<Finding> findings,
      checker.ReportLabels(change, plain.trial, BlameForPadding(*entry, *plain.trial.spec, targets),
                           arguments, differences));

  const Bisection bisection{checker, plain, poisoner, poison};
  const std::vector<InputRange> reaching = InputsReaching(*entry, targets);
  std::vector<Finding*> in_doubt;
  for (Finding& finding : findings) {
    const InputRange& suspects = reaching[entry->results[finding.difference.output]->id];
    if (suspects.first == suspects.last) {
      bisection.Name(finding, suspects.first);
    } else {
      in_doubt.push_back(&finding);
    }
  }
  return bisection.Narrow(targets, in_doubt);
}

std::vector<InputRange> InputsReaching(const Computation& entry, IntSpan inputs) {
  std::vector<InputRange> by_id(entry.size());
  for (int64_t input : inputs) by_id[entry.parameters[input]->id] = {input, input};
  for (const Instruction& op : entry.instructions()) {
    InputRange& range = by_id[op.id];
    for (Value operand : op.operands) {
      const InputRange& more = by_id[operand->id];
      range = {std::min(range.first, more.first), std::max(range.last, more.last)};
    }
  }
  return by_id;
}

}  // namespace tpusim
