#include "sim/run/run_json.h"

namespace tpusim {

void WriteRunHeader(const RunHeader& settings, JsonWriter& json) {
  json.Key("format").Int(1).Key("tpu").String(settings.tpu);
  json.Key("replicas").Int(settings.replicas).Key("precision").String(settings.precision);
}

void WriteStepRecord(const StepRecord& step, JsonWriter& json) {
  json.Key("step").Int(step.step).Key("padding_map").BeginList();
  for (const PaddingMapEntry& entry : step.padding_map) {
    json.List({entry.arg_index, entry.shape_index, entry.padding_arg_index});
  }
  json.EndList().Key("padded_shapes").BeginObject();
  for (const StepRecord::Input& input : step.inputs) json.Key(input.name).List(input.padded.dims);
  json.EndObject().Key("real_sizes").BeginList();
  for (const Ints& sizes : step.real_sizes) json.List(sizes);
  json.EndList().Key("cache_hit").Bool(step.cache_hit).Key("waste").Double(step.waste);
  if (step.layouts.empty()) return;
  json.Key("layouts").BeginList();
  for (const StepRecord::Layout& layout : step.layouts) {
    json.BeginObject().Key("dimension").String(layout.dimension);
    json.Key("side").String(layout.left ? "left" : "right").Key("positions").List(layout.positions);
    if (!layout.documents.empty()) json.Key("documents").List(layout.documents);
    json.EndObject();
  }
  json.EndList();
}

}  // namespace tpusim
