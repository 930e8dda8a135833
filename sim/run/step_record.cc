#include "sim/run/step_record.h"

#include "sim/run/segments.h"

namespace tpusim {
namespace {

StepRecord::Layout LayoutOf(const Dimension& dimension, const DimensionSizes& sizes,
                            int64_t replicas) {
  StepRecord::Layout layout{dimension.name, dimension.left};
  for (int64_t r = 0; r < replicas; ++r) {
    const Ints lengths =
        dimension.packed ? LengthsIn(sizes.segments.on(r), /*by_row=*/false) : sizes.LengthsOn(r);
    layout.positions.push_back(std::reduce(lengths.begin(), lengths.end()));
    if (dimension.packed) layout.documents.push_back(std::ssize(lengths));
  }
  return layout;
}

}  // namespace

StepRecord RecordOf(const StepSpec& spec) {
  const Scenario& scenario = *spec.scenario;
  StepRecord record{.step = spec.step,
                    .compilation = spec.compilation,
                    .cache_hit = spec.cache_hit,
                    .padding_map = spec.padding_map};
  StepSpec::Elements total;
  for (int64_t i = 0; i < std::ssize(scenario.inputs); ++i) {
    const Input& input = scenario.inputs[i];
    const StepSpec::Elements elements = spec.ElementsOf(i);
    record.inputs.push_back(
        {input.name, spec.padded[i], scenario.DimNames(input), elements.waste()});
    total += elements;
  }
  for (int d = 0; d < std::ssize(scenario.dimensions); ++d) {
    if (!scenario.dimensions[d].left && !scenario.HasSegments(Axis{.dimension = d})) continue;
    record.layouts.push_back(
        LayoutOf(scenario.dimensions[d], spec.dimensions[d], scenario.replicas));
  }
  record.waste = total.waste();
  for (int64_t r = 0; r < scenario.replicas; ++r) record.real_sizes.push_back(spec.RealSizes(r));
  return record;
}

RunHeader SettingsOf(const Scenario& scenario) {
  return {scenario.slice.name, scenario.replicas, std::string(scenario.precision())};
}

}  // namespace tpusim
