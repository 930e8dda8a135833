// The test `bound`: the same examples with more padding, and with none.
#include <cmath>

#include "sim/check/arrangements.h"
#include "sim/check/poisoned.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// Of the step's own padded elements.
constexpr double kAboutTwice = 1.75;
constexpr double kMaxForParity = 3;

constexpr int64_t kMaxExamplesAlone = 16;

double Growth(const StepSpec& own, const Trial& trial) {
  return trial.spec->elements().padded / own.elements().padded;
}

// The nearest, one of another parity, which strides notice, and one of about twice the size, which
// long rows and coarse types need.
std::vector<Trial> ChooseBounds(const StepSpec& own, const std::vector<Trial>& trials) {
  const auto is_odd = [&](const Trial& trial) {
    return Growth(own, trial) < kMaxForParity &&
           std::ranges::any_of(own.padding_map, [&](const PaddingMapEntry& entry) {
             const auto size = [&](const StepSpec& spec) {
               return spec.padded[entry.arg_index].dims[entry.shape_index];
             };
             return (size(*trial.spec) - size(own)) % 2 != 0;
           });
  };
  const auto twice = std::ranges::find_if(
      trials, [&](const Trial& trial) { return Growth(own, trial) >= kAboutTwice; });
  std::set chosen = {trials.begin(), std::ranges::find_if(trials, is_odd),
                     twice != trials.end() || trials.empty() ? twice : twice - 1};
  chosen.erase(trials.end());
  std::vector<Trial> some;
  for (auto trial : chosen) some.push_back(*trial);
  return some;
}

// Whether the results are NaN only since the bound is more than the model is made for, as when a
// table of positions ends. No example has a part in such a NaN.
bool IsBeyondTheModel(const Trial& larger, const Computation& entry, const BlameProgram& blame,
                      IntSpan labels) {
  Ints of_examples;
  for (int64_t i = 0; i < std::ssize(entry.parameters); ++i) {
    const bool is_weight = i < std::ssize(larger.spec->padded) &&
                           larger.spec->padded[i].is_static() && larger.arguments[i].shared;
    if (!is_weight) of_examples.push_back(i);
  }
  const std::vector<InputRange> reaching = InputsReaching(entry, of_examples);
  return std::ranges::all_of(labels, [&](int64_t label) {
    return label != Label::kUnchanged &&
           std::ranges::any_of(entry.instructions(), [&](const Instruction& op) {
             return op.origin == blame.PlaceOf(label) && reaching[op.id].empty() &&
                    op.opcode == Opcode::kSelect;
           });
  });
}

// What turns NaN with more padding is blamed on the op that makes the NaN.
absl::Status ReportMorePadding(Checker& checker, const Observation& own, const Observation& larger,
                               absl::Span<const Difference> differences) {
  const auto is_finite = [](const Difference& one) { return std::isfinite(one.size); };
  ASSIGN_OR_RETURN(const std::vector<Difference> non_finite,
                   NonFiniteResults(larger, OutputsOf(differences)));
  if (non_finite.empty() || std::ranges::any_of(differences, is_finite)) {
    checker.CountRun(Test::kBound);
    return checker.ReportDifferences(Change::kMorePadding, {own.trial}, {larger.trial},
                                     differences);
  }
  const Trial& trial = larger.trial;
  ASSIGN_OR_RETURN(const ComputationPtr entry, checker.runner.EntryOf(trial));
  const absl::StatusOr<BlameProgram> blame = BlameForNonFinite(*entry);
  ASSIGN_OR_RETURN(const Ints labels, checker.Labels(blame, trial.arguments, non_finite));
  if (blame.ok() && IsBeyondTheModel(trial, *entry, *blame, labels)) return absl::OkStatus();
  checker.CountRun(Test::kBound);
  return checker.ReportLabels(Change::kMorePadding, trial, blame, trial.arguments, non_finite)
      .status();
}

// Takes out the outputs whose real elements cannot be told from their padding.
absl::StatusOr<std::vector<int>> Comparable(Checker& checker) {
  std::vector<int> outputs;
  for (int output : checker.selected) {
    ASSIGN_OR_RETURN(const auto parts, RealParts(checker.baseline(), output, 0));
    if (parts) {
      outputs.push_back(output);
    } else {
      checker.LeaveOut(Test::kBound, {output},
                       "it joins several padded axes; return the array before it is flattened");
    }
  }
  return outputs;
}

absl::Status TestMorePadding(Checker& checker, absl::Span<const int> outputs) {
  std::optional<Observation> nearer;
  for (Trial& trial : ChooseBounds(checker.spec(), checker.OnOtherFiles())) {
    if (checker.Found(Test::kBound)) break;
    ASSIGN_OR_RETURN(Observation* const own, checker.HeldBaseline());
    trial.holds_draws = true;
    ASSIGN_OR_RETURN(std::optional<Observation> larger,
                     checker.Try(Test::kBound, std::move(trial), outputs));
    if (!larger) continue;
    std::vector<int> in_doubt(outputs.begin(), outputs.end());
    if (nearer && Growth(checker.spec(), larger->trial) >= kAboutTwice) {
      ASSIGN_OR_RETURN(in_doubt, checker.comparer.BeyondRounding(*own, *nearer, *larger, outputs));
    }
    ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                     checker.comparer.RealChanges(*own, *larger, in_doubt));
    RETURN_IF_ERROR(ReportMorePadding(checker, *own, *larger, differences));
    nearer = std::move(larger);
  }
  return absl::OkStatus();
}

// Padding that is zeroed and then gets a bias is the same at every larger bound.
absl::Status TestNoPadding(Checker& checker, absl::Span<const int> outputs) {
  const Scenario& scenario = checker.scenario;
  const int own_file = checker.spec().program->hlo_file;
  if (own_file == 0) return absl::OkStatus();
  const StepData& data = checker.data();
  const Ints own_bounds = BoundsIn(checker.spec(), checker.spec().module());
  const bool has_rows = !data.rows.positions.empty();
  const int64_t rows = !has_rows                 ? 0
                       : data.rows.axis->fixed() ? data.rows.axis->size
                                                 : own_bounds[data.rows.id];
  // What a maximum over constant padding does to an example depends on its values.
  ASSIGN_OR_RETURN(const bool is_tiny, checker.IsTinyStep());
  int64_t examples_left = is_tiny ? kMaxExamplesAlone : 1;
  for (const ShortExample& example : ShortExamples(data, checker.spec())) {
    if (examples_left == 0 || checker.Found(Test::kBound)) break;
    Ints wanted = own_bounds;
    for (const auto& [dimension, size] : example.sizes) wanted[dimension] = size;
    const auto file = std::ranges::find(scenario.hlo_files, wanted, [&](const HloFile& one) {
      return BoundsIn(checker.spec(), one.module);
    });
    if (file == scenario.hlo_files.end()) continue;
    --examples_left;
    RETURN_IF_ERROR(checker.HeldBaseline().status());
    const auto [with_padding, without] = Alone(data, example, rows);
    std::array<std::optional<Observation>, 2> observed;
    for (size_t i = 0; i < observed.size(); ++i) {
      ASSIGN_OR_RETURN(
          Trial trial,
          checker.runner.Prepare(
              checker.step(), i == 0 ? with_padding : without,
              i == 0 ? own_file : static_cast<int>(file - scenario.hlo_files.begin())));
      ASSIGN_OR_RETURN(observed[i], checker.Try(Test::kBound, std::move(trial), outputs));
      if (!observed[i]) return absl::OkStatus();
    }
    checker.CountRun(Test::kBound);
    ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                     checker.comparer.RealChanges(*observed[0], *observed[1], outputs));
    RETURN_IF_ERROR(checker.ReportDifferences(Change::kNoPadding, {observed[0]->trial},
                                              {observed[1]->trial}, differences));
  }
  return absl::OkStatus();
}

// More padding at the end leaves the holes as they are, and only one example runs without them.
absl::Status TestHoles(Checker& checker, absl::Span<const int> outputs, bool to_back) {
  const auto is_masked = [](const Dimension& one) {
    return one.segment_axes.size() > 1 && !one.packed;
  };
  if (checker.Found(Test::kBound) || std::ranges::none_of(checker.scenario.dimensions, is_masked))
    return absl::OkStatus();
  const std::optional<StepData> closed = WithoutHoles(checker.data(), to_back);
  if (!closed) return absl::OkStatus();
  ASSIGN_OR_RETURN(Observation* const own, checker.HeldBaseline());
  ASSIGN_OR_RETURN(Trial trial, checker.runner.Prepare(checker.step(), *closed,
                                                       checker.spec().program->hlo_file));
  ASSIGN_OR_RETURN(std::optional<Observation> other,
                   checker.Try(Test::kBound, std::move(trial), outputs));
  if (!other) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Difference> differences,
                   checker.comparer.RealChanges(*own, *other, outputs));
  return checker.ReportDifferences(Change::kNoHoles, {own->trial}, {other->trial}, differences);
}

}  // namespace

absl::Status TestBound(Checker& checker) {
  if (checker.scenario.hlo_files.empty())
    return checker.SkipForGood(Test::kBound, "named ops never see the padded size");
  RETURN_IF_ERROR(checker.Skip(
      Test::kBound,
      checker.Say(
          "only one HLO file fits; export the step at a larger padded size too, and list both",
          "the function runs at no other padded size")));
  ASSIGN_OR_RETURN(const std::vector<int> outputs, Comparable(checker));
  RETURN_IF_ERROR(TestMorePadding(checker, outputs));
  if (checker.Found(Test::kBound) || checker.Found(Test::kNan)) return absl::OkStatus();
  RETURN_IF_ERROR(TestNoPadding(checker, outputs));
  RETURN_IF_ERROR(TestHoles(checker, outputs, /*to_back=*/false));
  return TestHoles(checker, outputs, /*to_back=*/true);
}

}  // namespace tpusim
