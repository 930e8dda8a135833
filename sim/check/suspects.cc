#include "sim/check/suspects.h"

namespace tpusim {
namespace {

// Poisons half of the suspects at a time, so that a thousand inputs take some twenty runs.
struct Bisection {
  TrialRunner& runner;
  const Baseline& baseline;
  const Poisoner& poisoner;
  PoisonSample sample;

  void Name(Finding& finding, int64_t input) const {
    finding.input = baseline.trial.spec.scenario->inputs[input].name;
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
      ASSIGN_OR_RETURN(const Outputs outputs,
                       runner.Run({baseline.trial.spec, poisoner.Arguments(half, sample)}));
      std::vector<Finding*> caused = findings;
      std::erase_if(caused, [&](const Finding* finding) {
        return !finding->input.empty() ||
               runner.Changes(baseline, outputs, {finding->difference.output}).empty();
      });
      RETURN_IF_ERROR(Narrow(half, caused));
    }
    return absl::OkStatus();
  }
};

}  // namespace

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
  std::vector<InputRange> by_result;
  for (Value result : entry.results) by_result.push_back(by_id[result->id]);
  return by_result;
}

absl::Status NameInputs(TrialRunner& runner, const Baseline& baseline, const Poisoner& poisoner,
                        PoisonSample sample, absl::Span<Finding> findings) {
  const Bisection bisection{runner, baseline, poisoner, sample};
  const std::vector<InputRange> reaching = InputsReaching(baseline.entry, poisoner.targets());
  std::vector<Finding*> in_doubt;
  for (Finding& finding : findings) {
    const InputRange& suspects = reaching[finding.difference.output];
    if (suspects.first == suspects.last) {
      bisection.Name(finding, suspects.first);
    } else {
      in_doubt.push_back(&finding);
    }
  }
  return bisection.Narrow(poisoner.targets(), in_doubt);
}

}  // namespace tpusim
