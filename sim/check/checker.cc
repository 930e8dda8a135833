#include "sim/check/checker.h"

#include "ops/defs/op_table.h"
#include "sim/check/grouping.h"
#include "sim/check/totals.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// A loader's short last batch fits the program of a full one, but never runs on it.
bool InventsRows(const StepSpec& own, const StepSpec& other) {
  const Scenario& scenario = *own.scenario;
  const Rows rows(scenario);
  if (rows.positions.empty() || rows.axis->fixed() || scenario.HasSegments(*rows.axis))
    return false;
  const int64_t bound = BoundsIn(own, own.module())[rows.id];
  return scenario.dimensions[rows.id].pad_to.kind == PadPolicy::Kind::kNone &&
         std::ranges::min(own.dimensions[rows.id].real) == bound &&
         BoundsIn(other, other.module())[rows.id] > bound;
}

}  // namespace

Checker::Checker(const Scenario& checked, const PodOptions& pod, const CheckOptions& settings,
                 std::vector<int> outputs)
    : scenario(checked), options(settings), selected(std::move(outputs)), simulation(checked, pod) {
  result_.interface = options.interface;
}

absl::Status Checker::BeginStep(int64_t step, Carried carried) {
  baseline_.reset();
  held_.reset();
  data_.reset();
  ASSIGN_OR_RETURN(Trial trial, runner.Prepare(step, std::move(carried)));
  ASSIGN_OR_RETURN(baseline_,
                   At(scenario.path, At(scenario.steps > 1 ? absl::StrCat("step ", step) : "",
                                        runner.Observe(std::move(trial)))));
  return absl::OkStatus();
}

absl::StatusOr<Observation*> Checker::HeldBaseline() {
  if (!held_) {
    ASSIGN_OR_RETURN(held_, runner.HoldingDraws(*baseline_));
  }
  return &*held_;
}

absl::StatusOr<bool> Checker::IsTinyStep() {
  constexpr double kMaxFlops = 2e7;
  ASSIGN_OR_RETURN(const ComputationPtr entry, runner.EntryOf(baseline_->trial));
  return TotalFlops(*entry) * static_cast<double>(scenario.cores()) <= kMaxFlops;
}

const StepData& Checker::data() {
  const Trial& trial = baseline_->trial;
  if (!data_)
    data_ = StepData::Take(*trial.spec, *trial.carried, trial.arguments, simulation.worker());
  return *data_;
}

std::vector<Trial> Checker::OnOtherFiles() {
  std::vector<Trial> trials;
  for (int file = 0; file < std::ssize(scenario.hlo_files); ++file) {
    if (file == spec().program->hlo_file) continue;
    absl::StatusOr<Trial> trial = runner.Prepare(step(), *baseline_->trial.carried, file);
    if (trial.ok() && !InventsRows(spec(), *trial->spec)) trials.push_back(*std::move(trial));
  }
  return trials;
}

absl::StatusOr<std::optional<Observation>> Checker::Try(Test test, Trial trial,
                                                        absl::Span<const int> outputs) {
  absl::StatusOr<Observation> observed = runner.Observe(std::move(trial));
  if (absl::IsCancelled(observed.status())) return observed.status();
  if (!observed.ok()) {
    LeaveOut(test, outputs,
             absl::StrCat("the step fails in another layout: ", observed.status().message()));
    return std::nullopt;
  }
  return *std::move(observed);
}

bool Checker::Found(Test test) const {
  return std::ranges::count(result_.findings, test, &Finding::kind) > 0;
}

bool Checker::Failed(Test test) const {
  return std::ranges::any_of(result_.findings, [&](const Finding& finding) {
    return finding.kind() == test && !finding.failure.empty();
  });
}

std::vector<int> Checker::Unblamed() const {
  std::vector<int> outputs = selected;
  std::erase_if(outputs, [&](int output) { return blamed_.contains(output); });
  return outputs;
}

absl::Status Checker::Skip(Test test, std::string reason) {
  result_.skipped[test] = std::move(reason);
  return absl::OkStatus();
}

absl::Status Checker::SkipForGood(Test test, std::string reason) {
  result_.inapplicable.insert(test);
  return Skip(test, std::move(reason));
}

void Checker::LeaveOut(Test test, absl::Span<const int> outputs, std::string reason) {
  if (outputs.empty()) return;
  CheckResult::LeftOut& left_out = result_.left_out[test];
  left_out.reason = std::move(reason);
  const std::set<std::string> known(left_out.outputs.begin(), left_out.outputs.end());
  for (int output : outputs) {
    if (!known.contains(scenario.outputs[output].name))
      left_out.outputs.push_back(scenario.outputs[output].name);
  }
}

absl::StatusOr<Ints> Checker::Labels(const absl::StatusOr<BlameProgram>& blame,
                                     absl::Span<const Argument> arguments,
                                     absl::Span<const Difference> differences) {
  const absl::StatusOr<Outputs> labels =
      blame.ok() ? runner.RunOnce(blame->entry, arguments) : blame.status();
  if (absl::IsCancelled(labels.status())) return labels.status();
  Ints found(differences.size(), Label::kUnchanged);
  for (size_t i = 0; i < found.size() && labels.ok(); ++i) {
    const Tensor& tensor = (*labels)[differences[i].output].on(differences[i].replica);
    if (differences[i].element < tensor.elements())
      found[i] = ToInt(tensor.at(differences[i].element));
  }
  return found;
}

absl::StatusOr<absl::Span<Finding>> Checker::ReportLabels(
    Change change, const Trial& trial, const absl::StatusOr<BlameProgram>& blame,
    absl::Span<const Argument> arguments, absl::Span<const Difference> differences) {
  ASSIGN_OR_RETURN(const Ints labels, Labels(blame, arguments, differences));
  std::vector<Place> places;
  for (int64_t label : labels)
    places.push_back(label == Label::kUnchanged ? nullptr : blame->PlaceOf(label));
  ASSIGN_OR_RETURN(const absl::Span<Finding> findings,
                   Report(change, trial, differences, std::move(places)));
  for (Finding& finding : findings) {
    const auto own = std::ranges::find(differences, finding.difference.output, &Difference::output);
    finding.is_padding_itself = labels[own - differences.begin()] == Label::kOwnPadding;
  }
  return findings;
}

absl::Status Checker::ReportDifferences(Change change, absl::Span<const Trial> first,
                                        absl::Span<const Trial> second,
                                        absl::Span<const Difference> differences) {
  if (differences.empty()) return absl::OkStatus();
  const absl::StatusOr<std::vector<Place>> by_output = BlameForDifference(runner, first, second);
  if (absl::IsCancelled(by_output.status())) return by_output.status();
  std::vector<Place> places;
  for (const Difference& difference : differences)
    places.push_back(by_output.ok() ? (*by_output)[difference.output] : nullptr);
  return Report(change, first.back(), differences, std::move(places)).status();
}

absl::StatusOr<absl::Span<Finding>> Checker::Report(Change change, const Trial& trial,
                                                    absl::Span<const Difference> differences,
                                                    std::vector<Place> places) {
  ASSIGN_OR_RETURN(const ComputationPtr entry, runner.EntryOf(trial));
  for (size_t i = 0; i < places.size(); ++i) {
    // Without a trail, all that is known is which instruction gave the output.
    if (!places[i]) places[i] = entry->results[differences[i].output]->origin;
    if (TestOf(change) < Test::kSplit) blamed_.insert(differences[i].output);
  }
  const size_t first = result_.findings.size();
  std::ranges::move(GroupByCause(change, *trial.spec, baseline_->results, differences, places),
                    std::back_inserter(result_.findings));
  return absl::MakeSpan(result_.findings).subspan(first);
}

absl::StatusOr<CheckResult> Checker::Conclude() {
  std::erase_if(result_.skipped, [&](const auto& entry) { return runs_[entry.first] > 0; });
  if (Found(Test::kValues)) {
    std::erase_if(result_.findings,
                  [](const Finding& finding) { return finding.kind() == Test::kFragile; });
    result_.skipped[Test::kFragile] = "finite padding leaks already";
  }
  std::ranges::stable_sort(result_.findings, {}, &Finding::kind);
  result_.findings = WithoutRepeats(std::move(result_.findings));
  const bool varied =
      std::ranges::any_of(kTests, [&](Test test) { return test != Test::kNan && runs_[test] > 0; });
  REQUIRE(varied || !result_.findings.empty(), scenario.path,
          ": there is nothing to check: ", result_.skipped[Test::kValues]);
  return std::move(result_);
}

}  // namespace tpusim
