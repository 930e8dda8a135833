// The tests that leave every shape and place as it is: `values`, `fragile` and `nan`.
#include <cmath>

#include "sim/check/checker.h"
#include "sim/check/poisoned.h"

namespace tpusim {
namespace {

// A step that fills its bound has padding at the next larger one.
absl::StatusOr<std::optional<Observation>> WithMorePadding(Checker& checker) {
  if (checker.spec().elements().waste() > 0) return std::nullopt;
  for (Trial& trial : checker.OnOtherFiles()) {
    if (trial.spec->elements().waste() > 0) return checker.Try(Test::kValues, std::move(trial), {});
  }
  return std::nullopt;
}

absl::Status TestPoisons(Checker& checker, Change change, absl::Span<const Poison> poisons) {
  const Test test = TestOf(change);
  ASSIGN_OR_RETURN(std::optional<Observation> larger, WithMorePadding(checker));
  Observation& plain = larger ? *larger : checker.baseline();
  const Poisoner poisoner(plain.trial, checker.simulation.worker());
  if (!poisoner.has_padding()) {
    return checker.Skip(
        test,
        checker.Say("nothing was padded; give the replicas different sizes, or a larger pad_to",
                    "nothing was padded; give it examples of different lengths"));
  }
  if (poisoner.TargetsOf(Poison::kModest).empty()) {
    const bool is_a_loaders = std::ranges::any_of(checker.scenario.inputs, [&](const Input& input) {
      return checker.scenario.HasSegments(input.axes);
    });
    if (is_a_loaders)
      return checker.SkipForGood(test, "all that is padded marks the padding itself");
    return checker.Skip(
        test, "only masks and trust_padding inputs were padded; drop trust_padding to test them");
  }
  if (poisoner.TargetsOf(poisons[0]).empty())
    return checker.SkipForGood(test, "only ids were padded, and they stay in their range");
  // Each poison shows other causes, so those that follow try the outputs that are left.
  std::vector<int> outputs = checker.selected;
  for (size_t i = 0; i < poisons.size() && !outputs.empty() && !checker.Failed(test); ++i) {
    checker.CountRun(test);
    ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                     PoisonedChanges(checker, change, plain, poisoner, poisons[i], outputs));
    RETURN_IF_ERROR(ReportPoison(checker, change, plain, poisoner, poisons[i], differences));
    for (const Difference& difference : differences) std::erase(outputs, difference.output);
  }
  return absl::OkStatus();
}

bool InputsAreFinite(Checker& checker) {
  for (const Argument& argument : checker.baseline().trial.arguments) {
    for (int64_t replica = 0; replica < (argument.shared ? 1 : checker.scenario.replicas);
         ++replica) {
      if (FindNonFinite(argument.make(replica, checker.simulation.worker()))) return false;
    }
  }
  return true;
}

// A collective spreads NaN to all replicas. This finds the one on which it began.
absl::Status NameReplicas(Checker& checker, const Computation& entry,
                          absl::Span<Finding> findings) {
  if (checker.scenario.replicas == 1) return absl::OkStatus();
  std::vector<Difference> differences;
  Culprits culprits;
  for (const Finding& finding : findings) {
    differences.push_back(finding.difference);
    culprits.insert(finding.place.get());
  }
  ASSIGN_OR_RETURN(const Ints replicas,
                   checker.Labels(BlameForNonFinite(entry, culprits),
                                  checker.baseline().trial.arguments, differences));
  for (size_t i = 0; i < findings.size(); ++i) {
    if (replicas[i] != Label::kUnchanged) findings[i].difference.replica = replicas[i];
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status TestValues(Checker& checker) {
  using enum Poison;
  ASSIGN_OR_RETURN(const bool is_tiny, checker.IsTinyStep());
  if (!is_tiny) {
    return TestPoisons(checker, Change::kFinitePadding, {kModest, kLarge, kNegative});
  }
  return TestPoisons(checker, Change::kFinitePadding,
                     {kModest, kLarge, kNegative, kMixed, kLarger, kPositive});
}

absl::Status TestFragile(Checker& checker) {
  if (checker.Found(Test::kValues)) return absl::OkStatus();
  return TestPoisons(checker, Change::kExtremePadding, {Poison::kNan, Poison::kInfinite});
}

absl::Status TestNan(Checker& checker) {
  const Trial& trial = checker.baseline().trial;
  ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                   NonFiniteResults(checker.baseline(), checker.selected));
  if (!differences.empty() && !InputsAreFinite(checker)) {
    return checker.SkipForGood(Test::kNan, "the inputs are not finite themselves");
  }
  checker.CountRun(Test::kNan);
  if (differences.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ComputationPtr entry, checker.runner.EntryOf(trial));
  ASSIGN_OR_RETURN(const absl::Span<Finding> findings,
                   checker.ReportLabels(Change::kNone, trial, BlameForNonFinite(*entry),
                                        trial.arguments, differences));
  return NameReplicas(checker, *entry, findings);
}

}  // namespace tpusim
