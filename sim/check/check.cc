#include "sim/check/check.h"

#include <cmath>

#include "ops/defs/op_table.h"
#include "sim/check/grouping.h"
#include "sim/check/suspects.h"

namespace tpusim {
namespace {

// A cheaper step gets every draw of poison. A dearer one shares the draws out over its steps.
constexpr double kDearStepFlops = 2e8;
constexpr int64_t kMinFiniteDraws = 3;

bool IsEqualOnAll(const PerReplica& value) {
  return std::ranges::count(value.tensors, value.tensors[0]) == std::ssize(value.tensors);
}

bool HaveSameShapes(const PerReplica& a, const PerReplica& b) {
  for (int64_t r = 0; r < std::max(std::ssize(a.tensors), std::ssize(b.tensors)); ++r) {
    if (a.on(r).shape() != b.on(r).shape()) return false;
  }
  return true;
}

// Other shares of the same rows. No replica is left empty that was not, or given more than `room`.
Ints Rotated(Ints shares, int64_t /*room*/) {
  std::rotate(shares.begin(), shares.end() - 1, shares.end());
  return shares;
}

Ints Skewed(Ints shares, int64_t room) {
  for (size_t to = shares.size() - 1; to > 0; --to) {
    const int64_t moved = std::min(shares[0] / 2, room - shares[to]);
    shares[0] -= moved;
    shares[to] += moved;
    if (moved > 0) break;
  }
  return shares;
}

class Checker {
 public:
  Checker(const Scenario& scenario, const PodOptions& pod, const CheckOptions& options,
          std::vector<int> selected)
      : scenario_(scenario),
        simulation_(scenario, pod),
        runner_(simulation_, options.tolerance),
        options_(options),
        selected_(std::move(selected)) {}

  absl::StatusOr<CheckResult> Run() {
    Carried carried;
    for (int64_t step = 0; step < scenario_.steps; ++step) {
      ASSIGN_OR_RETURN(const Outputs outputs, CheckStep(step, carried));
      carried = simulation_.Carry(outputs);
      if (options_.progress) options_.progress(step + 1);
    }
    return Conclude();
  }

 private:
  absl::StatusOr<CheckResult> Conclude() {
    if (Found(Test::kValues)) {
      std::erase_if(result_.findings,
                    [](const Finding& finding) { return finding.kind == Test::kFragile; });
      runs_[Test::kFragile] = 0;
      result_.skipped[Test::kFragile] = "finite padding leaks already";
    }
    std::erase_if(result_.skipped, [&](const auto& entry) { return runs_[entry.first] > 0; });
    for (const auto& [test, outputs] : left_out_) {
      if (runs_[test] == 0) continue;
      for (int output : outputs) result_.left_out[test].push_back(scenario_.outputs[output].name);
    }
    const bool varied = runs_[Test::kValues] + runs_[Test::kBound] + runs_[Test::kSplit] > 0;
    REQUIRE(varied || !result_.findings.empty(), scenario_.path,
            ": there is nothing to check: ", result_.skipped[Test::kValues]);
    return std::move(result_);
  }

  bool Found(Test test) const {
    return std::ranges::count(result_.findings, test, &Finding::kind) > 0;
  }

  // The reason is dropped if the test runs in some step.
  absl::Status Skip(Test test, std::string reason) {
    result_.skipped[test] = std::move(reason);
    return absl::OkStatus();
  }

  absl::Status SkipForGood(Test test, std::string reason) {
    result_.inapplicable.insert(test);
    return Skip(test, std::move(reason));
  }

  // Takes out the outputs that the test cannot judge, and remembers them for the report.
  void LeaveOut(Test test, std::vector<int>& outputs, absl::FunctionRef<bool(int)> cannot_judge) {
    std::erase_if(outputs, [&](int output) {
      if (!cannot_judge(output)) return false;
      left_out_[test].insert(output);
      return true;
    });
  }

  // Every trial starts from the state that the scenario's own run has carried this far.
  absl::StatusOr<Outputs> CheckStep(int64_t step, const Carried& carried) {
    ASSIGN_OR_RETURN(const StepSpec spec, simulation_.SpecOf(step, carried));
    ASSIGN_OR_RETURN(Baseline baseline, runner_.RunBaseline(spec, carried));
    expensive_ =
        TotalFlops(baseline.entry) * static_cast<double>(scenario_.cores()) > kDearStepFlops;
    RETURN_IF_ERROR(
        At(absl::StrCat(scenario_.path, ": while checking step ", step), RunTests(baseline)));
    return std::move(baseline.outputs);
  }

  // A test stops at the first step in which it finds something.
  absl::Status RunTests(const Baseline& baseline) {
    const Poisoner poisoner(baseline.trial.spec, baseline.trial.arguments, simulation_.worker());
    if (!Found(Test::kValues)) RETURN_IF_ERROR(TestPoison(Test::kValues, baseline, poisoner));
    if (!Found(Test::kBound)) RETURN_IF_ERROR(TestBound(baseline));
    if (!Found(Test::kSplit)) RETURN_IF_ERROR(TestSplit(baseline));
    if (!Found(Test::kNan)) RETURN_IF_ERROR(TestNan(baseline));
    if (Found(Test::kValues) || Found(Test::kFragile)) return absl::OkStatus();
    return TestPoison(Test::kFragile, baseline, poisoner);
  }

  // Runs the blame program on `trial`, and returns the findings that this adds.
  absl::StatusOr<absl::Span<Finding>> Report(Test kind, const Baseline& baseline,
                                             absl::Span<const Difference> differences,
                                             const absl::StatusOr<BlameProgram>& blame,
                                             const Trial& trial) {
    ASSIGN_OR_RETURN(const std::vector<Place> places, runner_.Locate(blame, trial, differences));
    const size_t first = result_.findings.size();
    std::ranges::move(GroupByCause(kind, baseline, differences, places),
                      std::back_inserter(result_.findings));
    return absl::MakeSpan(result_.findings).subspan(first);
  }

  int64_t DrawsInThisStep(Test test, Poison poison) {
    if (!expensive_) return DrawsOf(poison);
    return poison == Poison::kFinite ? CeilDiv(kMinFiniteDraws, scenario_.steps)
                                     : DrawsOf(poison) - runs_[test];
  }

  absl::Status TestPoison(Test test, const Baseline& baseline, const Poisoner& poisoner) {
    if (poisoner.padded().empty()) {
      return Skip(test,
                  "nothing was padded; give the replicas different sizes, or a larger pad_to");
    }
    if (poisoner.targets().empty()) {
      return Skip(
          test, "only fill and trust_padding inputs were padded; drop trust_padding to test them");
    }
    const StepSpec& spec = baseline.trial.spec;
    const Poison poison = test == Test::kValues ? Poison::kFinite : Poison::kExtreme;
    for (int64_t left = DrawsInThisStep(test, poison); left > 0; --left) {
      const PoisonSample sample{poison, runs_[test]++};
      const Trial poisoned{spec, poisoner.Arguments(poisoner.targets(), sample)};
      const absl::StatusOr<Outputs> results = runner_.Run(poisoned);
      if (!results.ok()) return ReportBreakdown(test, spec, results.status());
      ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                       runner_.RealChanges(baseline, poisoned, *results, selected_));
      if (differences.empty()) continue;
      ASSIGN_OR_RETURN(
          const absl::Span<Finding> findings,
          Report(test, baseline, differences, BlameForPadding(baseline.entry, poisoner.padded()),
                 {spec, poisoner.BlameArguments(poisoned.arguments)}));
      return NameInputs(runner_, baseline, poisoner, sample, findings);
    }
    return absl::OkStatus();
  }

  // The step ran on its own padding, so padding that makes it fail or hang has reached what
  // matters.
  absl::Status ReportBreakdown(Test test, const StepSpec& spec, const absl::Status& error) {
    if (absl::IsCancelled(error) || selected_.empty()) return error;
    result_.findings.push_back({.kind = test,
                                .step = spec.step,
                                .outputs = {scenario_.outputs[selected_[0]].name},
                                .difference = {.output = selected_[0], .size = HUGE_VAL},
                                .failure = std::string(error.message())});
    return absl::OkStatus();
  }

  // Dropout draws by shape, so what depends on a random key changes with the bound and the split.
  // A `random` input draws by replica, so rows that move along the dimension `rows` get new values.
  void LeaveOutRandom(Test test, const Computation& entry, std::vector<int>& outputs,
                      int rows = -1) {
    Ints keys;
    for (int64_t i = 0; i < std::ssize(scenario_.inputs); ++i) {
      const Input& input = scenario_.inputs[i];
      const bool is_redrawn = input.source.kind == Source::Kind::kRandom && rows >= 0 &&
                              std::ranges::count(input.axes, rows, &Axis::dimension) > 0;
      if (input.random_key || is_redrawn) keys.push_back(i);
    }
    if (keys.empty()) return;
    const std::vector<InputRange> reaching = InputsReaching(entry, keys);
    LeaveOut(test, outputs, [&](int output) { return !reaching[output].empty(); });
  }

  // Compares the baseline with another spec of the same step, on those of `outputs` that should not
  // notice.
  absl::Status TestVariation(Test test, const Baseline& baseline, const StepSpec& spec,
                             std::vector<int> outputs) {
    ASSIGN_OR_RETURN(const Baseline varied, runner_.RunBaseline(spec, baseline.carried));
    if (test == Test::kSplit) {
      std::erase_if(outputs, [&](int output) { return !IsEqualOnAll(varied.outputs[output]); });
    }
    // Rows that were gathered from all replicas stand wherever the split has put them.
    LeaveOut(test, outputs, [&](int i) {
      return !HaveSameShapes(baseline.outputs[i], varied.outputs[i]) ||
             baseline.own_padding[i].tensors != varied.own_padding[i].tensors;
    });
    if (outputs.empty()) {
      return Skip(test, test == Test::kSplit
                            ? "no output stays equal on all replicas; sum one over them"
                            : "every output has the padded size; give the outputs a shape with the "
                              "dimension's name");
    }
    ++runs_[test];
    ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                     runner_.RealChanges(baseline, varied.trial, varied.outputs, outputs));
    if (differences.empty()) return absl::OkStatus();
    Trial both = baseline.trial;
    std::ranges::copy(varied.trial.arguments, std::back_inserter(both.arguments));
    return Report(test, baseline, differences,
                  BlameForDifference(baseline.entry, varied.entry, test == Test::kSplit), both)
        .status();
  }

  absl::Status TestBound(const Baseline& baseline) {
    if (scenario_.hlo_files.empty()) {
      return SkipForGood(Test::kBound, "named ops never see the padded size");
    }
    std::vector<int> outputs = selected_;
    LeaveOutRandom(Test::kBound, baseline.entry, outputs);
    if (outputs.empty()) {
      return SkipForGood(
          Test::kBound,
          "every output depends on a random_key; export the step without dropout to test it");
    }
    result_.skipped.emplace(
        Test::kBound,
        "only one HLO file fits; export the step at a larger padded size too, and list both");
    const StepSpec& own = baseline.trial.spec;
    for (int file = 0; file < std::ssize(scenario_.hlo_files) && !Found(Test::kBound); ++file) {
      if (file == own.program->hlo_file) continue;
      const absl::StatusOr<StepSpec> spec =
          simulation_.SpecOf(own.step, baseline.carried, {.hlo_file = file});
      if (!spec.ok()) continue;
      RETURN_IF_ERROR(TestVariation(Test::kBound, baseline, *spec, outputs));
      if (expensive_) break;
    }
    return absl::OkStatus();
  }

  absl::Status TestSplit(const Baseline& baseline) {
    const auto split = std::ranges::find(scenario_.inputs, Source::Kind::kSplit,
                                         [](const Input& input) { return input.source.kind; });
    if (split == scenario_.inputs.end()) {
      return SkipForGood(Test::kSplit,
                         "no input is split; give the rows as \"split\" so that they can move");
    }
    if (scenario_.replicas == 1) {
      if (scenario_.partitions > 1)
        return SkipForGood(Test::kSplit, "the program sees the whole batch, and shards it itself");
      if (!baseline.entry.has_collectives()) result_.inapplicable.insert(Test::kSplit);
      return Skip(Test::kSplit, "there is one replica; run on at least two");
    }
    std::vector<int> outputs = selected_;
    std::erase_if(outputs, [&](int output) { return !IsEqualOnAll(baseline.outputs[output]); });
    LeaveOutRandom(Test::kSplit, baseline.entry, outputs,
                   split->axes[split->source.split_axis].dimension);
    if (outputs.empty()) {
      return SkipForGood(Test::kSplit,
                         "no output is equal on all replicas and free of random draws");
    }
    result_.skipped.emplace(
        Test::kSplit,
        "every replica is full, so no row can move; use a larger padded size or a shorter batch");
    return MoveRows(baseline, split - scenario_.inputs.begin(), outputs);
  }

  absl::Status MoveRows(const Baseline& baseline, int64_t input, const std::vector<int>& outputs) {
    const StepSpec& own = baseline.trial.spec;
    const Source& source = scenario_.inputs[input].source;
    const Ints shares = scenario_.SharesOf(source, own.step);
    const int64_t padded = own.padded[input].dims[source.split_axis];
    const int64_t runs_before = runs_[Test::kSplit];
    // Named ops can be padded further, which makes room where there was none.
    for (const auto& [deal, room] :
         {std::pair(&Skewed, padded), {&Rotated, padded}, {&Skewed, 2 * padded}}) {
      const bool enough = runs_[Test::kSplit] > runs_before && (expensive_ || room > padded);
      if (enough || Found(Test::kSplit) || deal(shares, room) == shares) continue;
      const auto redeal = [deal = deal, room = room](Ints given) {
        return deal(std::move(given), room);
      };
      const absl::StatusOr<StepSpec> spec =
          simulation_.SpecOf(own.step, baseline.carried, {own.program->hlo_file, redeal});
      if (spec.ok()) RETURN_IF_ERROR(TestVariation(Test::kSplit, baseline, *spec, outputs));
    }
    return absl::OkStatus();
  }

  bool InputsAreFinite(const Trial& trial) {
    for (const Argument& argument : trial.arguments) {
      for (int64_t replica = 0; replica < (argument.shared ? 1 : scenario_.replicas); ++replica) {
        if (FindNonFinite({{argument.make(replica, simulation_.worker())}})) return false;
      }
    }
    return true;
  }

  absl::Status TestNan(const Baseline& baseline) {
    std::vector<Difference> differences;
    for (int output : selected_) {
      if (const std::optional<Difference> found =
              FindNonFinite(baseline.outputs[output], baseline.own_padding[output])) {
        differences.emplace_back(*found).output = output;
      }
    }
    if (!differences.empty() && !InputsAreFinite(baseline.trial)) {
      return SkipForGood(Test::kNan, "the inputs are not finite themselves");
    }
    ++runs_[Test::kNan];
    if (differences.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const absl::Span<Finding> findings,
                     Report(Test::kNan, baseline, differences, BlameForNonFinite(baseline.entry),
                            baseline.trial));
    return NameReplicas(baseline, findings);
  }

  // A collective spreads NaN to all replicas. This finds the one on which it began.
  absl::Status NameReplicas(const Baseline& baseline, absl::Span<Finding> findings) {
    std::vector<Difference> differences;
    Culprits culprits;
    for (const Finding& finding : findings) {
      differences.push_back(finding.difference);
      culprits.insert(finding.place.get());
    }
    ASSIGN_OR_RETURN(
        const Ints replicas,
        runner_.Labels(BlameForNonFinite(baseline.entry, culprits), baseline.trial, differences));
    for (size_t i = 0; i < findings.size(); ++i) {
      if (replicas[i] != Label::kUnchanged) findings[i].difference.replica = replicas[i];
    }
    return absl::OkStatus();
  }

  const Scenario& scenario_;
  Simulation simulation_;
  TrialRunner runner_;
  const CheckOptions& options_;
  const std::vector<int> selected_;
  bool expensive_ = false;  // Of the step in hand.
  std::map<Test, int64_t> runs_;
  std::map<Test, std::set<int>> left_out_;
  CheckResult result_;
};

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
  return Checker(scenario, pod, options, std::move(selected)).Run();
}

}  // namespace tpusim
