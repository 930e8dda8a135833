// The test `split`: the same rows, dealt otherwise to replicas, microbatches and steps.
#include <cmath>

#include "sim/check/arrangements.h"
#include "sim/check/checker.h"
#include "sim/run/collector.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// A bound this much above the largest share lets enough rows move.
constexpr double kEnoughRoom = 1.2;

absl::StatusOr<std::vector<int>> NotByRow(Checker& checker) {
  ASSIGN_OR_RETURN(const auto layouts, ResultLayout::Of(checker.spec()));
  const ExampleMap examples(checker.spec());
  std::vector<int> outputs = checker.Unblamed();
  std::erase_if(outputs, [&](int output) {
    return examples.HasRows((*layouts)[output].dims()) ||
           !SameOnAllReplicas(checker.baseline().results[output]);
  });
  return outputs;
}

// The program to deal the rows for, and how many it takes on one replica.
struct Room {
  int hlo_file = -1;
  int64_t rows = 0;
};

Room FindRoom(Checker& checker) {
  const StepData& data = checker.data();
  Room room{checker.spec().program->hlo_file};
  if (data.rows.axis->fixed() || data.replicas == 1) return room;
  const int64_t largest = data.dimensions[data.rows.id].largest;
  if (room.hlo_file < 0) {
    const PadPolicy& policy = checker.scenario.dimensions[data.rows.id].pad_to;
    const bool can_grow = policy.kind != PadPolicy::Kind::kNone;
    room.rows = !policy.buckets.empty() ? policy.buckets.back() : can_grow ? 2 * largest : largest;
    return room;
  }
  room.rows = BoundsIn(checker.spec(), checker.spec().module())[data.rows.id];
  for (const Trial& trial : checker.OnOtherFiles()) {
    const int64_t rows = BoundsIn(*trial.spec, trial.spec->module())[data.rows.id];
    if (rows > room.rows &&
        static_cast<double>(room.rows) < kEnoughRoom * static_cast<double>(largest)) {
      room = {trial.spec->program->hlo_file, rows};
    }
  }
  return room;
}

// Takes out what changes about as much between `a` and `b`, though that may be within the
// tolerance: the second moments of Adam are all close to it.
absl::Status SubtractAlike(Checker& checker, std::vector<Difference>& differences,
                           const Observation& a, const Observation& b) {
  constexpr double kAboutAsMuch = 1.0 / 30;
  const Comparer exactly(checker.runner, {.rtol = 0, .atol = 0});
  ASSIGN_OR_RETURN(const std::vector<Difference> control,
                   exactly.Changes(a, b, OutputsOf(differences)));
  std::erase_if(differences, [&](const Difference& one) {
    return std::ranges::any_of(control, [&](const Difference& other) {
      return other.output == one.output && other.size >= kAboutAsMuch * one.size;
    });
  });
  return absl::OkStatus();
}

// Takes out what changes with the order of rows that are all equally long.
absl::Status SubtractOrder(Checker& checker, std::vector<Difference>& differences) {
  const auto [even, mixed] = EvenlyDealt(checker.data());
  std::vector<Observation> observed;
  for (const StepData* data : {&even, &mixed}) {
    ASSIGN_OR_RETURN(Trial trial, checker.runner.Prepare(checker.step(), *data,
                                                         checker.spec().program->hlo_file));
    ASSIGN_OR_RETURN(observed.emplace_back(), checker.runner.Observe(std::move(trial)));
  }
  ASSIGN_OR_RETURN(const std::vector<Difference> anyway,
                   checker.comparer.RealChanges(observed[0], observed[1], OutputsOf(differences)));
  Subtract(differences, anyway);
  return SubtractAlike(checker, differences, observed[0], observed[1]);
}

bool RunsOverSteps(const Scenario& scenario, int output) {
  return scenario.outputs[output].collect == Output::Collect::kSum ||
         std::ranges::count(scenario.inputs, output, &Input::carried_from) > 0;
}

Tensor Sum(const Tensor& a, const Tensor& b) {
  Tensor sum(a.shape().WithType(DType::kF64));
  for (int64_t i = 0, count = sum.elements(); i < count; ++i)
    sum.data<double>()[i] = ToDouble(a.at(i)) + ToDouble(b.at(i));
  return sum;
}

}  // namespace

absl::Status TestSplit(Checker& checker) {
  if (!Rows(checker.scenario).axis || !checker.data().RowsCanMove()) {
    return checker.SkipForGood(Test::kSplit,
                               checker.Say("no rows can move; give them as \"split\"",
                                           "no rows can move; give them as a Batch or a Split"));
  }
  ASSIGN_OR_RETURN(std::vector<int> outputs, NotByRow(checker));
  if (outputs.empty())
    return checker.SkipForGood(Test::kSplit,
                               "every result is by row or by replica, or leaks already");
  const Room room = FindRoom(checker);
  const std::optional<StepData> redealt = Redealt(checker.data(), room.rows);
  if (!redealt) return checker.SkipForGood(Test::kSplit, "all rows and shares are equally long");
  ASSIGN_OR_RETURN(Observation* const own, checker.HeldBaseline());
  absl::StatusOr<Trial> trial = checker.runner.Prepare(checker.step(), *redealt, room.hlo_file);
  if (!trial.ok())
    return checker.Skip(Test::kSplit,
                        absl::StrCat("the rows cannot move: ", trial.status().message()));
  ASSIGN_OR_RETURN(std::optional<Observation> other,
                   checker.Try(Test::kSplit, *std::move(trial), outputs));
  if (!other) return absl::OkStatus();
  checker.CountRun(Test::kSplit);
  std::erase_if(outputs, [&](int output) { return !SameOnAllReplicas(other->results[output]); });
  ASSIGN_OR_RETURN(std::vector<Difference> differences,
                   checker.comparer.RealChanges(*own, *other, outputs));
  if (differences.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(SubtractOrder(checker, differences));
  ASSIGN_OR_RETURN(const Trial undealt,
                   checker.runner.Prepare(checker.step(), checker.data(), room.hlo_file));
  return checker.ReportDifferences(Change::kRedealing, {undealt}, {other->trial}, differences);
}

// Two steps in a row, from the scenario's first state.
class SplitOverSteps::Pair {
 public:
  // `both` has the replicas of the first step and then those of the second.
  static absl::StatusOr<Pair> Run(Checker& checker, const SplitOverSteps& steps,
                                  const StepData& both, Arithmetic arithmetic) {
    const Scenario& scenario = checker.scenario;
    const int file = steps.CommonFile(checker);
    Pair pair;
    for (const Step* step : {&*steps.first_, &*steps.other_}) {
      StepData data = both.Replicas(pair.trials.empty() ? 0 : scenario.replicas, scenario.replicas);
      RETURN_IF_ERROR(pair.CarryInto(checker, data));
      ASSIGN_OR_RETURN(Trial trial, checker.runner.Prepare(step->number, data, file));
      ASSIGN_OR_RETURN(Outputs results, checker.runner.Run(trial, arithmetic));
      for (size_t i = 0; i < pair.results.size(); ++i) {
        if (scenario.outputs[i].collect != Output::Collect::kSum ||
            results[i].on(0).shape() != pair.results[i].on(0).shape())
          continue;
        results[i] = {{Sum(pair.results[i].on(0), results[i].on(0))}};
      }
      pair.results = std::move(results);
      pair.trials.push_back(std::move(trial));
    }
    return pair;
  }

  std::vector<Trial> trials;
  Outputs results;  // The second step's, or the sum of both for an output that is collected so.

 private:
  absl::Status CarryInto(Checker& checker, StepData& data) const {
    for (size_t i = 0; i < data.inputs.size(); ++i) {
      const Input& input = checker.scenario.inputs[i];
      if (input.carried_from < 0) continue;
      data.inputs[i] = results.empty() ? PerReplica() : results[input.carried_from];
      for (Tensor& tensor : data.inputs[i].tensors) {
        if (tensor.type() == input.type) continue;
        ASSIGN_OR_RETURN(tensor, tensor.ConvertChecked(input.type));
      }
    }
    return absl::OkStatus();
  }
};

int SplitOverSteps::CommonFile(Checker& checker) const {
  for (int file = 0; file < std::ssize(checker.scenario.hlo_files); ++file) {
    const auto fits = [&](const Step& step) {
      return checker.runner.Prepare(step.number, step.data, file).ok();
    };
    if (fits(*first_) && fits(*other_)) return file;
  }
  return -1;
}

void SplitOverSteps::AddStep(Checker& checker) {
  const Scenario& scenario = checker.scenario;
  const auto runs_over_steps = [&](int output) { return RunsOverSteps(scenario, output); };
  const auto carries_padding = [&](int64_t i) {
    return scenario.inputs[i].carried_from >= 0 && !checker.spec().padded[i].is_static();
  };
  if (scenario.steps == 1 || std::ranges::none_of(checker.selected, runs_over_steps) ||
      !Rows(scenario).axis ||
      std::ranges::any_of(Sequence(std::ssize(scenario.inputs)), carries_padding)) {
    return;
  }
  const double real = checker.spec().elements().real;
  if (other_ && std::abs(real - first_->real_elements) <=
                    std::abs(other_->real_elements - first_->real_elements))
    return;
  Step& step = (first_ ? other_ : first_).emplace(Step{checker.step(), real, checker.data()});
  for (size_t i = 0; i < scenario.inputs.size(); ++i) {
    if (scenario.inputs[i].carried_from >= 0) step.data.inputs[i] = {};
  }
}

absl::Status SplitOverSteps::Finish(Checker& checker) const {
  if (!other_ || checker.Found(Test::kSplit)) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<int> outputs, NotByRow(checker));
  std::erase_if(outputs, [&](int output) { return !RunsOverSteps(checker.scenario, output); });
  const StepData both = first_->data.FollowedBy(other_->data);
  const std::optional<StepData> redealt =
      outputs.empty() || !both.RowsCanMove() ? std::nullopt : Redealt(both);
  if (!redealt) return absl::OkStatus();
  RETURN_IF_ERROR(checker.HeldBaseline().status());

  std::array<Pair, 2> pairs;
  const auto changes = [&](const StepData& a, const StepData& b,
                           Arithmetic arithmetic) -> absl::StatusOr<std::vector<Difference>> {
    ASSIGN_OR_RETURN(pairs[0], Pair::Run(checker, *this, a, arithmetic));
    ASSIGN_OR_RETURN(pairs[1], Pair::Run(checker, *this, b, arithmetic));
    return checker.comparer.Changes({pairs[0].trials[1], pairs[0].results},
                                    {pairs[1].trials[1], pairs[1].results}, outputs);
  };
  const auto find = [&]() -> absl::StatusOr<std::vector<Difference>> {
    ASSIGN_OR_RETURN(std::vector<Difference> differences,
                     changes(both, *redealt, Arithmetic::kAsWritten));
    if (differences.empty()) return differences;
    // The control comes before f64, since the weights of a training run all change in it.
    const auto [even, mixed] = EvenlyDealt(both);
    ASSIGN_OR_RETURN(const std::vector<Difference> anyway,
                     changes(even, mixed, Arithmetic::kAsWritten));
    Subtract(differences, anyway);
    RETURN_IF_ERROR(SubtractAlike(checker, differences, {pairs[0].trials[1], pairs[0].results},
                                  {pairs[1].trials[1], pairs[1].results}));
    outputs = OutputsOf(differences);
    return outputs.empty() ? differences : changes(both, *redealt, Arithmetic::kF64);
  };
  const absl::StatusOr<std::vector<Difference>> differences = find();
  if (absl::IsCancelled(differences.status())) return differences.status();
  if (!differences.ok()) {
    checker.LeaveOut(
        Test::kSplit, outputs,
        absl::StrCat("rows cannot move between steps: ", differences.status().message()));
    return absl::OkStatus();
  }
  checker.CountRun(Test::kSplit);
  return checker.ReportDifferences(Change::kOtherSteps, pairs[0].trials, pairs[1].trials,
                                   *differences);
}

}  // namespace tpusim
