// What the tests of `check` share, and the tests themselves.
#pragma once

#include "sim/check/check.h"
#include "sim/check/comparison.h"

namespace tpusim {

class Checker {
 public:
  Checker(const Scenario& checked, const PodOptions& pod, const CheckOptions& settings,
          std::vector<int> outputs);

  // Runs a step as the scenario has it. Every trial starts from the state that it was given.
  absl::Status BeginStep(int64_t step, Carried carried);
  int64_t step() const { return baseline_->trial.spec->step; }
  const StepSpec& spec() const { return *baseline_->trial.spec; }
  Observation& baseline() { return *baseline_; }

  // These are made when a test first asks.
  absl::StatusOr<Observation*> HeldBaseline();
  const StepData& data();

  // Such a step has few padded elements, so it may well need more tries, and can afford them.
  absl::StatusOr<bool> IsTinyStep();

  // The same step on each other HLO file that it fits, the smallest first.
  std::vector<Trial> OnOtherFiles();

  // A trial that fails leaves the outputs out of the test, and gives nothing.
  absl::StatusOr<std::optional<Observation>> Try(Test test, Trial trial,
                                                 absl::Span<const int> outputs);

  void CountRun(Test test) { ++runs_[test]; }
  bool Found(Test test) const;
  bool Failed(Test test) const;  // Whether it has found padding that makes the step fail.

  // The selected outputs in which no test of padding has found anything.
  std::vector<int> Unblamed() const;

  // The reason is dropped if the test runs in some step.
  absl::Status Skip(Test test, std::string reason);
  absl::Status SkipForGood(Test test, std::string reason);
  void LeaveOut(Test test, absl::Span<const int> outputs, std::string reason);

  // The one of two texts that suits the caller.
  std::string Say(absl::string_view to_scenario, absl::string_view to_python) const {
    return std::string(options.interface == Interface::kPython ? to_python : to_scenario);
  }

  // The label that a blame program gives each difference. A finding stands even where its trail
  // cannot be followed: if the program could not be made or run, all are Label::kUnchanged.
  absl::StatusOr<Ints> Labels(const absl::StatusOr<BlameProgram>& blame,
                              absl::Span<const Argument> arguments,
                              absl::Span<const Difference> differences);

  // These add findings, and return them.
  absl::StatusOr<absl::Span<Finding>> ReportLabels(Change change, const Trial& trial,
                                                   const absl::StatusOr<BlameProgram>& blame,
                                                   absl::Span<const Argument> arguments,
                                                   absl::Span<const Difference> differences);
  absl::Status ReportDifferences(Change change, absl::Span<const Trial> first,
                                 absl::Span<const Trial> second,
                                 absl::Span<const Difference> differences);
  void Report(Finding finding) { result_.findings.push_back(std::move(finding)); }

  absl::StatusOr<CheckResult> Conclude();

  const Scenario& scenario;
  const CheckOptions& options;
  const std::vector<int> selected;
  Simulation simulation;
  TrialRunner runner{simulation};
  Comparer comparer{runner, options.tolerance};

 private:
  absl::StatusOr<absl::Span<Finding>> Report(Change change, const Trial& trial,
                                             absl::Span<const Difference> differences,
                                             std::vector<Place> places);

  std::optional<Observation> baseline_;
  std::optional<Observation> held_;
  std::optional<StepData> data_;
  std::map<Test, int64_t> runs_;
  std::set<int> blamed_;
  CheckResult result_;
};

// Each tests the step in hand.
absl::Status TestValues(Checker& checker);
absl::Status TestBound(Checker& checker);
absl::Status TestPacking(Checker& checker);
absl::Status TestSplit(Checker& checker);
absl::Status TestNan(Checker& checker);
absl::Status TestFragile(Checker& checker);

// Moves rows between two steps, for results that run over all steps.
class SplitOverSteps {
 public:
  void AddStep(Checker& checker);
  absl::Status Finish(Checker& checker) const;

 private:
  struct Step {
    int64_t number;
    double real_elements;
    StepData data;
  };
  class Pair;

  // The smallest HLO file that both steps fit, or -1.
  int CommonFile(Checker& checker) const;

  std::optional<Step> first_;
  std::optional<Step> other_;  // The one whose size is furthest from the first's.
};

}  // namespace tpusim
