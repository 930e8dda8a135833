// The JSON form of a run.
#pragma once

#include "sim/formats/json_writer.h"
#include "sim/run/simulation.h"
#include "sim/run/step_record.h"

namespace tpusim {

// These write members of an object that the caller has begun.

// "format", "tpu", "replicas" and "precision".
void WriteRunHeader(const RunHeader& settings, JsonWriter& json);

// "step", "padding_map", "padded_shapes", "real_sizes", "cache_hit", "waste" and any "layouts".
void WriteStepRecord(const StepRecord& step, JsonWriter& json);

}  // namespace tpusim
