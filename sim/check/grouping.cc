#include "sim/check/grouping.h"

#include <map>

#include "absl/container/flat_hash_set.h"
#include "sim/run/bounds.h"

namespace tpusim {
namespace {

// A source line, or the instruction itself where it has none.
using Cause = std::pair<std::string, const Origin*>;

Cause CauseOf(const Place& place) {
  if (place && !place->source.empty()) return {place->source, nullptr};
  return {"", place.get()};
}

// Weights are the inputs that have no ragged dimension.
class WeightShapes {
 public:
  explicit WeightShapes(const StepSpec& spec) {
    for (const Shape& input : spec.padded) {
      if (input.is_static() && input.rank() > 0) dims_.insert(input.dims);
    }
  }

  bool Match(const PerReplica& output) const {
    const Shape& shape = output.on(0).shape();
    const IntSpan dims = shape.dims;
    const bool wrapped = shape.rank() > 0 && LeadingDims(shape, shape.rank() - 1) == 1;
    return output.shared() &&
           (dims_.contains(dims) || (wrapped && dims_.contains(dims.subspan(1))));
  }

 private:
  absl::flat_hash_set<IntSpan> dims_;
};

}  // namespace

std::vector<Finding> GroupByCause(Change change, const StepSpec& spec,
                                  absl::Span<const PerReplica> results,
                                  absl::Span<const Difference> differences,
                                  absl::Span<const Place> places) {
  const WeightShapes weight_shapes(spec);
  std::vector<Finding> findings;
  std::map<Cause, size_t> positions;
  for (bool weights : {false, true}) {
    for (size_t i = 0; i < differences.size(); ++i) {
      const int output = differences[i].output;
      if (weight_shapes.Match(results[output]) != weights) continue;
      const auto [known, is_new] =
          positions.try_emplace(CauseOf(places[i]), weights ? 0 : findings.size());
      const auto& [cause, position] = *known;
      if (position == findings.size()) {
        findings.push_back({.change = change,
                            .step = spec.step,
                            .difference = differences[i],
                            .place = places[i]});
      } else if (is_new && !cause.first.empty()) {
        findings[position].other_sources.push_back(cause.first);
      }
      findings[position].outputs.push_back(spec.scenario->outputs[output].name);
    }
  }
  return findings;
}

std::vector<Finding> WithoutRepeats(std::vector<Finding> findings) {
  std::vector<Finding> distinct;
  std::map<std::pair<Test, Cause>, size_t> positions;
  for (Finding& finding : findings) {
    const auto [known, is_new] =
        positions.try_emplace({finding.kind(), CauseOf(finding.place)}, distinct.size());
    if (is_new) {
      distinct.push_back(std::move(finding));
    } else {
      std::ranges::move(finding.outputs, std::back_inserter(distinct[known->second].outputs));
    }
  }
  return distinct;
}

}  // namespace tpusim
