#pragma once

#include <string>
#include <vector>

#include "sim/run/step_spec.h"

namespace tpusim {

// What the padder did in one step, in a form that needs no scenario.
struct StepRecord {
  struct Input {
    std::string name;
    Shape padded;                        // With ragged dimensions marked as bounded.
    std::vector<std::string> dim_names;  // Empty strings for those without a name.
    double waste = 0;
  };

  // Of a dimension that the padding map does not describe in full.
  struct Layout {
    std::string dimension;
    bool left = false;
    Ints positions;  // The real ones, by replica.
    Ints documents;  // By replica, if its rows are packed.
  };

  int64_t step = 0;
  int64_t compilation = 0;
  bool cache_hit = false;
  double waste = 0;
  std::vector<Input> inputs;
  std::vector<Layout> layouts;
  std::vector<PaddingMapEntry> padding_map;
  std::vector<Ints> real_sizes;  // By replica, then by entry of the padding map.
};

struct RunHeader {
  std::string tpu;
  int64_t replicas = 1;
  std::string precision;
};

// Over all steps.
struct PaddingTotals {
  int64_t compilations = 0;
  double waste = 0;
};

StepRecord RecordOf(const StepSpec& spec);
RunHeader SettingsOf(const Scenario& scenario);

}  // namespace tpusim
