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

std::vector<Finding> GroupByCause(Test kind, const Baseline& baseline,
                                  absl::Span<const Difference> differences,
                                  absl::Span<const Place> places) {
  const StepSpec& spec = baseline.trial.spec;
  const WeightShapes weight_shapes(spec);
  std::vector<Finding> findings;
  std::map<Cause, size_t> positions;
  for (bool weights : {false, true}) {
    for (size_t i = 0; i < differences.size(); ++i) {
      const int output = differences[i].output;
      if (weight_shapes.Match(baseline.outputs[output]) != weights) continue;
      const auto [known, is_new] =
          positions.try_emplace(CauseOf(places[i]), weights ? 0 : findings.size());
      const auto& [cause, position] = *known;
      if (position == findings.size()) {
        findings.push_back(
            {.kind = kind, .step = spec.step, .difference = differences[i], .place = places[i]});
      } else if (is_new && !cause.first.empty()) {
        findings[position].other_sources.push_back(cause.first);
      }
      findings[position].outputs.push_back(spec.scenario->outputs[output].name);
    }
  }
  return findings;
}

}  // namespace tpusim
