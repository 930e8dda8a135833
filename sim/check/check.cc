#include "sim/check/check.h"

#include <cmath>

#include "sim/check/arrangements.h"
#include "sim/check/checker.h"

namespace tpusim {
namespace {

// `nan` comes first: a result that is NaN as it stands would differ from any other layout's.
constexpr auto kRunners = std::to_array<std::pair<Test, absl::Status (*)(Checker&)>>({
    {Test::kNan, TestNan},
    {Test::kValues, TestValues},
    {Test::kBound, TestBound},
    {Test::kPacking, TestPacking},
    {Test::kSplit, TestSplit},
    {Test::kFragile, TestFragile},
});

// A test stops at the first step in which it finds something.
absl::Status RunTests(Checker& checker) {
  const int64_t tests = std::ssize(kTests);
  for (int64_t i = 0; i < tests; ++i) {
    if (checker.options.progress)
      checker.options.progress(checker.step() * tests + i, checker.scenario.steps * tests);
    const auto [test, run] = kRunners[i];
    if (!checker.Found(test)) RETURN_IF_ERROR(run(checker));
  }
  return absl::OkStatus();
}

}  // namespace

absl::string_view CheckResult::verdict() const {
  if (findings.empty()) return "clean";
  const auto fragile = std::ranges::count(findings, Test::kFragile, &Finding::kind);
  return fragile == std::ssize(findings) ? "fragile" : "leak";
}

absl::StatusOr<CheckResult> Check(const Scenario& scenario, const PodOptions& pod,
                                  const CheckOptions& options) {
  for (double tolerance : {options.tolerance.rtol, options.tolerance.atol}) {
    REQUIRE(std::isfinite(tolerance) && tolerance >= 0,
            "rtol and atol must be finite and at least 0, not ", tolerance);
  }
  ASSIGN_OR_RETURN(std::vector<int> selected, scenario.SelectOutputs(options.select));
  Checker checker(scenario, pod, options, std::move(selected));
  if (options.progress) options.progress(0, scenario.steps * std::ssize(kTests));
  SplitOverSteps over_steps;
  Carried carried;
  for (int64_t step = 0; step < scenario.steps; ++step) {
    RETURN_IF_ERROR(checker.BeginStep(step, std::move(carried)));
    ASSIGN_OR_RETURN(const Outputs outputs,
                     checker.simulation.Cut(checker.spec(), checker.baseline().results));
    RETURN_IF_ERROR(
        At(absl::StrCat(scenario.path, ": while checking step ", step), RunTests(checker)));
    over_steps.AddStep(checker);
    carried = checker.simulation.Carry(outputs);
  }
  RETURN_IF_ERROR(
      At(scenario.path + ": while moving rows between steps", over_steps.Finish(checker)));
  return checker.Conclude();
}

absl::StatusOr<std::vector<std::map<int, int64_t>>> UnpaddedSizes(const Scenario& scenario,
                                                                  const PodOptions& pod) {
  std::vector<std::map<int, int64_t>> all;
  std::set<std::map<int, int64_t>> seen;
  RETURN_IF_ERROR(Simulation(scenario, pod).ForEachSpec([&](const StepSpec& spec) {
    const StepData sizes{&scenario, Rows(scenario), scenario.replicas, {}, spec.dimensions};
    for (ShortExample& example : ShortExamples(sizes, spec)) {
      if (seen.insert(example.sizes).second) all.push_back(std::move(example.sizes));
    }
    return absl::OkStatus();
  }));
  return all;
}

}  // namespace tpusim
