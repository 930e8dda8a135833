#include "sim/run/step_record.h"

namespace tpusim {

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
  record.waste = total.waste();
  for (int64_t r = 0; r < scenario.replicas; ++r) record.real_sizes.push_back(spec.RealSizes(r));
  return record;
}

RunSettings SettingsOf(const Scenario& scenario) {
  return {scenario.slice.name, scenario.replicas, std::string(scenario.precision())};
}

}  // namespace tpusim
