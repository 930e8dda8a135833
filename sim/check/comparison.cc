#include "sim/check/comparison.h"

#include <cmath>

#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// Two trials differ by rounding up to about this many times as much as one does from f64.
constexpr double kRoundingSpread = 4;

// One output of one trial.
class Result {
 public:
  Result(const ExampleMap& examples, const ResultLayout& layout, const PerReplica& value)
      : examples_(examples), layout_(layout), value_(value) {}

  const PerReplica& value() const { return value_; }
  bool has_padding() const { return layout_.has_padding(); }
  bool tells_documents() const { return examples_.TellsDocuments(layout_.dims()); }

  // Whether its parts are the replica's own examples, which may be on another in another trial.
  bool is_own() const {
    return std::ranges::any_of(layout_.dims(), [](const PaddedDim& dim) {
      return dim.layout && (!dim.owner || dim.owner->kind == Owner::Kind::kSender);
    });
  }

  std::optional<std::vector<Part>> KnownParts(int64_t replica) const {
    return examples_.PartsOf(
        layout_.dims(), value_.on(replica).dims(), replica,
        [&](int axis, const RealSizes& sizes) { return layout_.CountAt(axis, sizes); });
  }

  // Where padding cannot be followed, every element counts as real.
  std::vector<Part> Parts(int64_t replica) const {
    if (std::optional<std::vector<Part>> known = KnownParts(replica)) return *std::move(known);
    return *examples_.PartsOf(PaddedDims(value_.on(replica).rank()), value_.on(replica).dims(),
                              replica);
  }

 private:
  const ExampleMap& examples_;
  const ResultLayout& layout_;
  const PerReplica& value_;
};

class Results {
 public:
  static absl::StatusOr<Results> Of(const Observation& observed,
                                    Arithmetic arithmetic = Arithmetic::kAsWritten) {
    const StepSpec& spec = *observed.trial.spec;
    ASSIGN_OR_RETURN(auto layouts, ResultLayout::Of(spec));
    return Results{ExampleMap(spec), std::move(layouts),
                   arithmetic == Arithmetic::kF64 ? *observed.wide : observed.results};
  }

  Result operator[](int output) const { return {examples, (*layouts)[output], values[output]}; }

  ExampleMap examples;
  std::shared_ptr<const std::vector<ResultLayout>> layouts;
  const Outputs& values;
};

void Keep(Difference& worst, Difference found, int64_t replica) {
  found.replica = replica;
  if (found.size > worst.size) worst = found;
}

Difference CompareByExample(const Result& a, const Result& b, int64_t replicas, Matching matching,
                            Tolerance tolerance) {
  const auto key = [&](int64_t holder, ExampleId example) {
    return std::pair(a.is_own() && b.is_own() ? -1 : holder, example);
  };
  std::map<std::pair<int64_t, ExampleId>, std::pair<int64_t, Part>> theirs;
  for (int64_t replica = 0; replica < replicas; ++replica) {
    for (Part& part : b.Parts(replica))
      theirs.try_emplace(key(replica, part.example), replica, std::move(part));
  }
  Difference worst;
  for (int64_t replica = 0; replica < replicas; ++replica) {
    for (const Part& part : a.Parts(replica)) {
      const bool moved = matching.moves != nullptr && matching.moves->contains(part.example);
      const auto found =
          theirs.find(key(replica, moved ? matching.moves->at(part.example) : part.example));
      if (found == theirs.end()) continue;
      const auto& [holder, other] = found->second;
      Keep(worst,
           Compare({a.value().on(replica), part.axes}, {b.value().on(holder), other.axes},
                   tolerance),
           replica);
    }
  }
  return worst;
}

Difference CompareResults(const Result& a, const Result& b, const Scenario& scenario,
                          bool same_spec, Matching matching, Arithmetic arithmetic,
                          Tolerance tolerance) {
  const int64_t stored = std::max(std::ssize(a.value().tensors), std::ssize(b.value().tensors));
  const bool by_example =
      matching.moves == nullptr ? a.has_padding() || b.has_padding() : a.tells_documents();
  Difference worst;
  for (int64_t replica = 0; replica < stored && (same_spec || !by_example); ++replica) {
    Keep(worst, Compare(a.value().on(replica), b.value().on(replica), tolerance), replica);
    if (a.value().on(replica).shape() != b.value().on(replica).shape()) return worst;
  }
  if (by_example && (!same_spec || worst.size > 0)) {
    return CompareByExample(a, b, a.is_own() ? scenario.replicas : stored, matching, tolerance);
  }
  // Sorting is slow, so it waits until f64 has ruled rounding out.
  const bool is_sure = arithmetic == Arithmetic::kF64 || !std::isfinite(worst.size);
  if (worst.size > 0 && is_sure && matching.moves != nullptr &&
      a.value().tensors.size() == b.value().tensors.size()) {
    const Difference unordered = CompareUnordered(a.value().tensors, b.value().tensors, tolerance);
    if (unordered.size == 0) return unordered;
  }
  return worst;
}

std::vector<Difference> BeyondTolerance(std::vector<Difference> gaps) {
  std::erase_if(gaps, [](const Difference& gap) { return gap.size == 0; });
  return gaps;
}

}  // namespace

absl::StatusOr<std::vector<Difference>> Comparer::Gaps(const Observation& a, const Observation& b,
                                                       Arithmetic arithmetic,
                                                       absl::Span<const int> outputs,
                                                       Matching matching) const {
  ASSIGN_OR_RETURN(const Results ours, Results::Of(a, arithmetic));
  ASSIGN_OR_RETURN(const Results theirs, Results::Of(b, arithmetic));
  std::vector<Difference> gaps;
  for (int output : outputs) {
    gaps.push_back(CompareResults(ours[output], theirs[output], *a.trial.spec->scenario,
                                  a.trial.spec == b.trial.spec, matching, arithmetic, tolerance_));
    gaps.back().output = output;
  }
  return gaps;
}

absl::StatusOr<std::vector<Difference>> Comparer::Changes(const Observation& a,
                                                          const Observation& b,
                                                          absl::Span<const int> outputs,
                                                          Matching matching) const {
  ASSIGN_OR_RETURN(std::vector<Difference> gaps,
                   Gaps(a, b, Arithmetic::kAsWritten, outputs, matching));
  return BeyondTolerance(std::move(gaps));
}

absl::StatusOr<std::vector<Difference>> Comparer::RealChanges(Observation& a, Observation& b,
                                                              absl::Span<const int> outputs,
                                                              Matching matching) const {
  ASSIGN_OR_RETURN(std::vector<Difference> gaps,
                   Gaps(a, b, Arithmetic::kAsWritten, outputs, matching));
  const auto is_in_doubt = [](const Difference& gap) {
    return gap.size > 0 && std::isfinite(gap.size);
  };
  if (std::ranges::none_of(gaps, is_in_doubt)) return BeyondTolerance(std::move(gaps));
  for (Observation* observed : {&a, &b}) {
    if (observed->wide) continue;
    ASSIGN_OR_RETURN(observed->wide, runner_.Run(observed->trial, Arithmetic::kF64));
  }
  ASSIGN_OR_RETURN(const std::vector<Difference> wide,
                   Gaps(a, b, Arithmetic::kF64, outputs, matching));
  for (size_t i = 0; i < gaps.size(); ++i) {
    if (is_in_doubt(gaps[i])) gaps[i] = wide[i];
  }
  return BeyondTolerance(std::move(gaps));
}

absl::StatusOr<std::vector<int>> Comparer::BeyondRounding(const Observation& own,
                                                          const Observation& near,
                                                          const Observation& far,
                                                          absl::Span<const int> outputs) const {
  ASSIGN_OR_RETURN(std::vector<Difference> changes, Changes(own, far, outputs));
  const std::vector<int> changed = OutputsOf(changes);
  if (!own.wide || !near.wide) return changed;
  Observation rounded{own.trial, {}, own.results};
  for (int output : changed) {
    for (Tensor& tensor : (*rounded.wide)[output].tensors) {
      ASSIGN_OR_RETURN(tensor, tensor.ConvertChecked((*own.wide)[output].on(0).type()));
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Difference> errors,
                   Gaps(own, rounded, Arithmetic::kF64, changed, {}));
  ASSIGN_OR_RETURN(const std::vector<Difference> exact,
                   Gaps(own, near, Arithmetic::kF64, changed, {}));
  std::vector<int> beyond;
  for (size_t i = 0; i < changed.size(); ++i) {
    const bool is_rounding = exact[i].size == 0 && std::isfinite(errors[i].size) &&
                             changes[i].size <= kRoundingSpread * errors[i].size;
    if (!is_rounding) beyond.push_back(changed[i]);
  }
  return beyond;
}

absl::StatusOr<std::optional<std::vector<Part>>> RealParts(const Observation& observed, int output,
                                                           int64_t replica) {
  ASSIGN_OR_RETURN(const Results results, Results::Of(observed));
  return results[output].KnownParts(replica);
}

absl::StatusOr<std::vector<Difference>> NonFiniteResults(const Observation& observed,
                                                         absl::Span<const int> outputs) {
  ASSIGN_OR_RETURN(const Results results, Results::Of(observed));
  const auto first_in = [&](const Result& result) -> std::optional<Difference> {
    const int64_t replicas = result.is_own() ? observed.trial.spec->scenario->replicas
                                             : std::ssize(result.value().tensors);
    for (int64_t replica = 0; replica < replicas; ++replica) {
      if (!FindNonFinite(result.value().on(replica))) continue;
      for (const Part& part : result.Parts(replica)) {
        if (std::optional<Difference> found =
                FindNonFinite({result.value().on(replica), part.axes})) {
          found->replica = replica;
          return found;
        }
      }
    }
    return std::nullopt;
  };
  std::vector<Difference> differences;
  for (int output : outputs) {
    if (const std::optional<Difference> found = first_in(results[output]))
      differences.emplace_back(*found).output = output;
  }
  return differences;
}

}  // namespace tpusim
