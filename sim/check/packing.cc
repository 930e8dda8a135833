// The test `packing`: a document with other neighbours, and in another place.
#include "ops/base/text.h"
#include "sim/check/arrangements.h"
#include "sim/check/poisoned.h"
#include "sim/run/collector.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// What changes in some documents when the others, which `thinned` takes for padding, do.
class Thinned {
 public:
  Thinned(Checker& checker, StepSpec thinned) : checker_(checker), plain_(checker.baseline()) {
    plain_.trial.spec = std::make_shared<StepSpec>(std::move(thinned));
    poisoner_.emplace(plain_.trial, checker.simulation.worker());
  }

  absl::StatusOr<std::vector<Difference>> Changes(absl::Span<const int> outputs) {
    if (poisoner_->TargetsOf(Poison::kModest).empty()) return std::vector<Difference>();
    checker_.CountRun(Test::kPacking);
    return PoisonedChanges(checker_, Change::kNeighbours, plain_, *poisoner_, Poison::kModest,
                           outputs);
  }

  absl::Status Report(absl::Span<const Difference> differences) {
    return ReportPoison(checker_, Change::kNeighbours, plain_, *poisoner_, Poison::kModest,
                        differences);
  }

 private:
  Checker& checker_;
  Observation plain_;
  std::optional<Poisoner> poisoner_;
};

absl::Status TestNeighbours(Checker& checker, absl::Span<const int> outputs) {
  std::optional<StepSpec> spec = WithoutNeighbours(checker.spec(), checker.data());
  if (!spec || outputs.empty()) return absl::OkStatus();
  Thinned thinned(checker, *std::move(spec));
  ASSIGN_OR_RETURN(std::vector<Difference> differences, thinned.Changes(outputs));
  if (differences.empty()) return absl::OkStatus();
  // What changes with the documents of other rows too, as under a batch norm, depends on all the
  // examples and not on their packing.
  ASSIGN_OR_RETURN(
      const std::vector<Difference> anyway,
      Thinned(checker, WithoutEveryOtherRow(checker.spec(), checker.data())).Changes(outputs));
  Subtract(differences, anyway);
  return thinned.Report(differences);
}

absl::Status TestRepacking(Checker& checker, absl::Span<const int> outputs, bool across_rows) {
  if (outputs.empty() || checker.Found(Test::kPacking)) return absl::OkStatus();
  const std::optional<Repacking> repacking = Repacked(checker.data(), across_rows);
  if (!repacking) return absl::OkStatus();
  ASSIGN_OR_RETURN(Observation* const own, checker.HeldBaseline());
  ASSIGN_OR_RETURN(Trial trial, checker.runner.Prepare(checker.step(), repacking->data,
                                                       checker.spec().program->hlo_file));
  ASSIGN_OR_RETURN(std::optional<Observation> other,
                   checker.Try(Test::kPacking, std::move(trial), outputs));
  if (!other) return absl::OkStatus();
  checker.CountRun(Test::kPacking);
  ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                   checker.comparer.RealChanges(*own, *other, outputs, {&repacking->moves}));
  return checker.ReportDifferences(Change::kRepacking, {own->trial}, {other->trial}, differences);
}

// An input that the program reads, and that belongs to a row and not to its positions. Nothing says
// what becomes of it when the documents move.
absl::StatusOr<const Input*> InputByRow(Checker& checker) {
  const Scenario& scenario = checker.scenario;
  ASSIGN_OR_RETURN(const ComputationPtr entry, checker.runner.EntryOf(checker.baseline().trial));
  const std::vector<bool> live = entry->Live();
  for (int64_t i = 0; i < std::ssize(scenario.inputs); ++i) {
    const Input& input = scenario.inputs[i];
    const bool is_packed = input.axes.size() > 1 && !input.axes[1].fixed() &&
                           scenario.dimensions[input.axes[1].dimension].packed;
    if (live[entry->parameters[i]->id] && !input.describes_padding() &&
        checker.data().RowAxisOf(i) >= 0 && !is_packed)
      return &input;
  }
  return nullptr;
}

}  // namespace

absl::Status TestPacking(Checker& checker) {
  if (std::ranges::none_of(checker.scenario.dimensions, &Dimension::packed))
    return absl::OkStatus();
  RETURN_IF_ERROR(checker.SkipForGood(Test::kPacking,
                                      "no row holds two documents, or no result tells them apart"));
  ASSIGN_OR_RETURN(const auto layouts, ResultLayout::Of(checker.spec()));
  const ExampleMap examples(checker.spec());
  std::vector<int> by_document;
  std::vector<int> by_row;
  std::vector<int> free_of_rows;
  for (int output : checker.Unblamed()) {
    const PaddedDims& dims = (*layouts)[output].dims();
    const PerReplica& result = checker.baseline().results[output];
    if (examples.TellsDocuments(dims)) {
      by_document.push_back(output);
      free_of_rows.push_back(output);
    } else if (!examples.HasPositions(dims)) {
      (examples.HasRows(dims) || !SameOnAllReplicas(result) ? by_row : free_of_rows)
          .push_back(output);
    }
  }
  RETURN_IF_ERROR(TestNeighbours(checker, by_document));
  ASSIGN_OR_RETURN(const Input* const unmovable, InputByRow(checker));
  if (unmovable != nullptr) {
    checker.LeaveOut(
        Test::kPacking, checker.Unblamed(),
        absl::StrCat("the documents cannot be packed another way, since ", Quoted(unmovable->name),
                     " belongs to whole rows; give it for each position, or compute it from the "
                     "segment ids"));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(TestRepacking(checker, free_of_rows, /*across_rows=*/true));
  return TestRepacking(checker, by_row, /*across_rows=*/false);
}

}  // namespace tpusim
