#include "sim/check/check.h"

#include <cmath>

#include "ops/kernels/op_table.h"
#include "sim/check/grouping.h"
#include "sim/check/poison.h"
#include "sim/check/trial.h"

namespace tpusim {
namespace {

// A cheaper step gets every draw of poison. A dearer one shares the draws out over its steps.
constexpr double kDearStepFlops = 2e8;
constexpr int64_t kLeastFiniteDraws = 3;

bool IsEqualOnAll(const PerReplica& value) {
  return std::ranges::count(value.tensors, value.tensors[0]) == std::ssize(value.tensors);
}

// Other shares of the same rows. No replica is left empty that was not, or given more than `room`.
Ints Rotated(Ints shares, int64_t) {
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

// One step, as the scenario has it.
struct Baseline {
  Trial trial;
  const Carried& carried;
  Outputs outputs;
  const Computation& entry;
  bool dear;
};

class Checker {
 public:
  Checker(const Scenario& scenario, const PodOptions& pod, const CheckOptions& options,
          std::vector<int> selected)
      : scenario_(scenario),
        simulation_(scenario, pod),
        lab_(simulation_, options.tolerance),
        options_(options),
        selected_(std::move(selected)) {}

  absl::StatusOr<CheckResult> Run() {
    Carried carried;
    for (int64_t step = 0; step < scenario_.steps; ++step) {
      ASSIGN_OR_RETURN(Outputs outputs, CheckStep(step, carried));
      carried = simulation_.Carry(outputs);
      if (options_.progress) options_.progress(step + 1);
    }
    if (Found(Test::kValues)) {
      std::erase_if(result_.findings,
                    [](const Finding& finding) { return finding.kind == Test::kFragile; });
      runs_[Test::kFragile] = 0;
      result_.skipped[Test::kFragile] = "finite padding leaks already";
    }
    std::erase_if(result_.skipped, [&](const auto& entry) { return runs_[entry.first] > 0; });
    const bool varied = runs_[Test::kValues] + runs_[Test::kBound] + runs_[Test::kSplit] > 0;
    REQUIRE(varied || !result_.findings.empty(), scenario_.path,
            ": there is nothing to check: ", result_.skipped[Test::kValues]);
    return std::move(result_);
  }

 private:
  bool Found(Test test) const {
    return std::ranges::count(result_.findings, test, &Finding::kind) > 0;
  }

  absl::Status Skip(Test test, std::string reason) {
    result_.skipped[test] = std::move(reason);
    return absl::OkStatus();
  }

  absl::Status SkipForGood(Test test, std::string reason) {
    result_.inapplicable.insert(test);
    return Skip(test, std::move(reason));
  }

  // Every trial starts from the state that the scenario's own run has carried this far.
  absl::StatusOr<Outputs> CheckStep(int64_t step, const Carried& carried) {
    ASSIGN_OR_RETURN(const StepPlan plan, simulation_.Plan(step, carried));
    ASSIGN_OR_RETURN(Outputs outputs, simulation_.Execute(plan, carried));
    ASSIGN_OR_RETURN(std::vector<Argument> arguments, simulation_.Arguments(plan, carried));
    ASSIGN_OR_RETURN(const Computation* entry, lab_.Inlined(plan));
    const bool dear = TotalFlops(*entry) * static_cast<double>(scenario_.replicas) > kDearStepFlops;
    Baseline baseline{{plan, std::move(arguments)}, carried, std::move(outputs), *entry, dear};
    const Poisoner poisoner(plan, baseline.trial.arguments, simulation_.worker());
    absl::Status status;
    if (!Found(Test::kValues)) status = TestPoison(Test::kValues, baseline, poisoner);
    if (status.ok() && !Found(Test::kBound)) status = TestBound(baseline);
    if (status.ok() && !Found(Test::kSplit)) status = TestSplit(baseline);
    if (status.ok() && !Found(Test::kNan)) status = TestNan(baseline);
    if (status.ok() && !Found(Test::kValues) && !Found(Test::kFragile))
      status = TestPoison(Test::kFragile, baseline, poisoner);
    RETURN_IF_ERROR(At(absl::StrCat(scenario_.path, ": while checking step ", step), status));
    return std::move(baseline.outputs);
  }

  // Returns the position of the first new finding.
  size_t Report(Test kind, const Baseline& baseline, absl::Span<const Difference> differences,
                absl::Span<const Place> places) {
    const size_t first = result_.findings.size();
    for (Finding& finding :
         GroupByCause(kind, baseline.trial.plan, baseline.outputs, differences, places)) {
      result_.findings.push_back(std::move(finding));
    }
    return first;
  }

  absl::Status TestPoison(Test test, const Baseline& baseline, const Poisoner& poisoner) {
    if (poisoner.targets().empty()) {
      return Skip(
          test,
          poisoner.padded().empty()
              ? "nothing was padded; give the replicas different sizes, or a larger pad_to"
              : "only fill and trust_padding inputs were padded; drop trust_padding to test them");
    }
    const Poison poison = test == Test::kValues ? Poison::kFinite : Poison::kExtreme;
    int64_t draws = DrawsOf(poison);
    if (baseline.dear)
      draws =
          test == Test::kValues ? CeilDiv(kLeastFiniteDraws, scenario_.steps) : draws - runs_[test];
    for (; draws > 0; --draws) {
      const int64_t draw = runs_[test]++;
      const Trial poisoned{baseline.trial.plan,
                           poisoner.Arguments(poisoner.targets(), poison, draw)};
      const absl::StatusOr<Outputs> outputs = lab_.Run(poisoned);
      if (!outputs.ok()) return ReportBreakdown(test, baseline, outputs.status());
      std::vector<Difference> differences = lab_.Differences(baseline.outputs, *outputs, selected_);
      RETURN_IF_ERROR(lab_.DropRounding(baseline.trial, poisoned, differences));
      if (differences.empty()) continue;
      ASSIGN_OR_RETURN(const std::vector<Place> places,
                       LocatePoison(baseline, poisoner, poisoned, differences));
      return NameInputs(Report(test, baseline, differences, places), baseline, poisoner, poison,
                        draw);
    }
    return absl::OkStatus();
  }

  // The step ran on its own padding, so padding that makes it fail or hang has reached what
  // matters.
  absl::Status ReportBreakdown(Test test, const Baseline& baseline, const absl::Status& error) {
    if (absl::IsCancelled(error) || selected_.empty()) return error;
    result_.findings.push_back({.kind = test,
                                .outputs = {scenario_.outputs[selected_[0]].name},
                                .difference = HUGE_VAL,
                                .step = baseline.trial.plan.step,
                                .failure = std::string(error.message())});
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Place>> LocatePoison(const Baseline& baseline,
                                                  const Poisoner& poisoner, const Trial& poisoned,
                                                  absl::Span<const Difference> differences) {
    Trial both = baseline.trial;
    for (int64_t input : poisoner.padded()) {
      both.arguments.push_back(poisoned.arguments[input]);
      both.arguments.push_back(poisoner.PaddingMask(input));
    }
    return Locate(BlameForPadding(baseline.entry, poisoner.padded()), both, differences);
  }

  // A finding stands even where its trail cannot be followed, as when a real size depends on the
  // padding.
  absl::StatusOr<std::vector<Place>> Locate(const absl::StatusOr<BlameProgram>& blame,
                                            const Trial& trial,
                                            absl::Span<const Difference> differences) {
    absl::StatusOr<std::vector<Place>> places =
        blame.ok() ? lab_.Locate(*blame, trial, differences) : blame.status();
    if (places.ok() || absl::IsCancelled(places.status())) return places;
    ASSIGN_OR_RETURN(const Computation* entry, lab_.Inlined(trial.plan));
    std::vector<Place> last_ops;
    for (const Difference& difference : differences)
      last_ops.push_back(entry->results[difference.output]->origin);
    return last_ops;
  }

  // Poisons one input at a time, until each of the findings from `first` on has one.
  absl::Status NameInputs(size_t first, const Baseline& baseline, const Poisoner& poisoner,
                          Poison poison, int64_t draw) {
    const absl::Span<Finding> findings = absl::MakeSpan(result_.findings).subspan(first);
    for (int64_t input : poisoner.targets()) {
      if (std::ranges::count(findings, "", &Finding::input) == 0) break;
      const bool only_one = poisoner.targets().size() == 1;
      ASSIGN_OR_RETURN(
          const Outputs outputs,
          only_one ? Outputs()
                   : lab_.Run({baseline.trial.plan, poisoner.Arguments({input}, poison, draw)}));
      for (Finding& finding : findings) {
        const auto output = static_cast<int>(
            std::ranges::find(scenario_.outputs, finding.outputs[0], &Output::name) -
            scenario_.outputs.begin());
        if (finding.input.empty() &&
            (only_one || !lab_.Differences(baseline.outputs, outputs, {output}).empty())) {
          finding.input = scenario_.inputs[input].name;
        }
      }
    }
    return absl::OkStatus();
  }

  // Dropout draws by shape, so what depends on a random key changes with the bound and the split.
  std::vector<int> OutputsWithoutRandomness(const Computation& entry) const {
    std::vector<bool> random(entry.size());
    for (size_t i = 0; i < scenario_.inputs.size(); ++i)
      random[entry.parameters[i]->id] = scenario_.inputs[i].random_key;
    for (const Instruction& op : entry.instructions()) {
      for (Value operand : op.operands) random[op.id] = random[op.id] || random[operand->id];
    }
    std::vector<int> outputs = selected_;
    std::erase_if(outputs, [&](int output) { return random[entry.results[output]->id]; });
    return outputs;
  }

  // Compares the baseline with another plan of the same step, on those of `outputs` that should not
  // notice.
  absl::Status TestVariation(Test test, const Baseline& baseline, const StepPlan& plan,
                             std::vector<int> outputs) {
    ASSIGN_OR_RETURN(std::vector<Argument> arguments,
                     simulation_.Arguments(plan, baseline.carried));
    const Trial varied{plan, std::move(arguments)};
    ASSIGN_OR_RETURN(const Outputs results, lab_.Run(varied));
    std::erase_if(outputs, [&](int output) {
      return (test == Test::kSplit && !IsEqualOnAll(results[output])) ||
             !std::ranges::all_of(Sequence(scenario_.replicas), [&](int64_t replica) {
               return results[output].on(replica).shape() ==
                      baseline.outputs[output].on(replica).shape();
             });
    });
    if (outputs.empty()) {
      return Skip(test, test == Test::kSplit
                            ? "no output stays equal on all replicas; sum one over them"
                            : "every output has the padded size; give the outputs a shape with the "
                              "dimension's name");
    }
    ++runs_[test];
    std::vector<Difference> differences = lab_.Differences(baseline.outputs, results, outputs);
    RETURN_IF_ERROR(lab_.DropRounding(baseline.trial, varied, differences));
    if (differences.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Computation* other, lab_.Inlined(plan));
    Trial both = baseline.trial;
    both.arguments.insert(both.arguments.end(), varied.arguments.begin(), varied.arguments.end());
    ASSIGN_OR_RETURN(const std::vector<Place> places,
                     Locate(BlameForDifference(baseline.entry, *other, test == Test::kSplit), both,
                            differences));
    Report(test, baseline, differences, places);
    return absl::OkStatus();
  }

  absl::Status TestBound(const Baseline& baseline) {
    const StepPlan& own = baseline.trial.plan;
    if (scenario_.hlo_files.empty())
      return SkipForGood(Test::kBound, "named ops never see the padded size");
    const std::vector<int> outputs = OutputsWithoutRandomness(baseline.entry);
    if (outputs.empty())
      return SkipForGood(
          Test::kBound,
          "every output depends on a random_key; export the step without dropout to test it");
    result_.skipped.emplace(
        Test::kBound,
        "only one HLO file fits; export the step at a larger padded size too, and list both");
    for (int file = 0; file < std::ssize(scenario_.hlo_files) && !Found(Test::kBound); ++file) {
      if (file == own.program->hlo_file) continue;
      const absl::StatusOr<StepPlan> plan =
          simulation_.Plan(own.step, baseline.carried, {.hlo_file = file});
      if (!plan.ok()) continue;
      RETURN_IF_ERROR(TestVariation(Test::kBound, baseline, *plan, outputs));
      if (baseline.dear) break;
    }
    return absl::OkStatus();
  }

  absl::Status TestSplit(const Baseline& baseline) {
    const StepPlan& own = baseline.trial.plan;
    const auto is_split = [](const Input& input) {
      return input.source.kind == Source::Kind::kSplit;
    };
    const auto input = std::ranges::find_if(scenario_.inputs, is_split);
    if (input == scenario_.inputs.end())
      return SkipForGood(Test::kSplit,
                         "no input is split; give the rows as \"split\" so that they can move");
    if (scenario_.replicas == 1) {
      if (!baseline.entry.has_collectives()) result_.inapplicable.insert(Test::kSplit);
      return Skip(Test::kSplit, "there is one replica; run on at least two");
    }
    std::vector<int> outputs = OutputsWithoutRandomness(baseline.entry);
    std::erase_if(outputs, [&](int output) { return !IsEqualOnAll(baseline.outputs[output]); });
    if (outputs.empty())
      return SkipForGood(Test::kSplit,
                         "no output is equal on all replicas and free of a random_key");
    result_.skipped.emplace(
        Test::kSplit,
        "every replica is full, so no row can move; use a larger padded size or a shorter batch");
    const Ints shares = scenario_.SharesOf(input->source, own.step);
    const int64_t padded =
        own.padded[input - scenario_.inputs.begin()].dims[input->source.split_axis];
    const int64_t runs_before = runs_[Test::kSplit];
    // Named ops can be padded further, which makes room where there was none.
    for (const auto& [deal, room] :
         {std::pair(&Skewed, padded), {&Rotated, padded}, {&Skewed, 2 * padded}}) {
      const bool enough = runs_[Test::kSplit] > runs_before && (baseline.dear || room > padded);
      if (enough || Found(Test::kSplit) || deal(shares, room) == shares) continue;
      const auto redeal = [deal = deal, room = room](Ints given) {
        return deal(std::move(given), room);
      };
      const absl::StatusOr<StepPlan> plan =
          simulation_.Plan(own.step, baseline.carried, {own.program->hlo_file, redeal});
      if (plan.ok()) RETURN_IF_ERROR(TestVariation(Test::kSplit, baseline, *plan, outputs));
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
      if (const std::optional<Difference> found = FindNonFinite(baseline.outputs[output]))
        differences.emplace_back(*found).output = output;
    }
    if (!differences.empty() && !InputsAreFinite(baseline.trial))
      return SkipForGood(Test::kNan, "the inputs are not finite themselves");
    ++runs_[Test::kNan];
    if (differences.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<Place> places,
                     Locate(BlameForNonFinite(baseline.entry), baseline.trial, differences));
    for (size_t i = Report(Test::kNan, baseline, differences, places); i < result_.findings.size();
         ++i) {
      Finding& finding = result_.findings[i];
      const Difference& difference =
          differences[std::ranges::find(places, finding.place) - places.begin()];
      const absl::StatusOr<BlameProgram> blame =
          BlameForNonFinite(baseline.entry, finding.place.get());
      const absl::StatusOr<Ints> replicas =
          blame.ok() ? lab_.Labels(*blame, baseline.trial, {difference}) : blame.status();
      if (replicas.ok() && (*replicas)[0] != Label::kUnchanged) finding.replica = (*replicas)[0];
    }
    return absl::OkStatus();
  }

  const Scenario& scenario_;
  Simulation simulation_;
  Laboratory lab_;
  const CheckOptions& options_;
  const std::vector<int> selected_;
  std::map<Test, int64_t> runs_;
  CheckResult result_;
};

}  // namespace

absl::StatusOr<CheckResult> Check(const Scenario& scenario, const PodOptions& pod,
                                  const CheckOptions& options) {
  ASSIGN_OR_RETURN(std::vector<int> selected, scenario.SelectOutputs(options.select));
  return Checker(scenario, pod, options, std::move(selected)).Run();
}

}  // namespace tpusim
