#include <cmath>

#include "sim/estimate/advice.h"
#include "sim/estimate/estimate_output.h"
#include "sim/formats/json_writer.h"

namespace tpusim {
namespace {

// As an integer, where one can hold it.
void WriteCount(absl::string_view key, double count, JsonWriter& json) {
  json.Key(key);
  if (count < 0x1p63) {
    json.Int(std::llround(count));
  } else {
    json.Double(count);
  }
}

void WriteBytes(const Amount& bytes, JsonWriter& json) {
  WriteCount("bytes", bytes.untiled, json);
  WriteCount("tiled_bytes", bytes.tiled, json);
}

void WritePadding(const Amount& amount, JsonWriter& json) {
  json.Key("padding").BeginObject().Key("ragged").Double(amount.ragged_share());
  json.Key("tile").Double(amount.tile_share()).EndObject();
}

void WriteMemory(const MemoryEstimate& memory, JsonWriter& json) {
  json.Key("hbm").BeginObject();
  WriteCount("peak_bytes", memory.peak.tiled, json);
  WriteCount("capacity_bytes", memory.capacity, json);
  json.Key("fits").Bool(memory.fits());
  WriteCount("row_major_peak_bytes", memory.row_major_peak, json);
  WritePadding(memory.peak, json);
  WriteBytes(memory.arguments, json.Key("arguments").BeginObject());
  json.EndObject().Key("largest_buffers").BeginList();
  for (const BufferEstimate& buffer : memory.largest) {
    json.BeginObject().Key("name").String(buffer.name).Key("shape").String(buffer.shape);
    WriteBytes(buffer.bytes, json);
    json.Key("source").String(buffer.source).Key("hint").String(buffer.hint).EndObject();
  }
  json.EndList().EndObject();
}

void WriteTime(const Estimate& estimate, const Chip& chip, JsonWriter& json) {
  json.Key("step_seconds").Double(estimate.seconds.tiled);
  json.Key("time").BeginObject();
  for (Bound bound : kBounds) json.Key(BoundName(bound)).Double(estimate.SecondsBoundBy(bound));
  json.EndObject().Key("serial_seconds").Double(estimate.SerialSeconds());
  json.Key("overlapped_seconds").Double(estimate.OverlappedSeconds());
  WriteCount("matrix_flops", estimate.matrix_flops, json);
  WriteCount("model_flops", estimate.model_flops, json);
  json.Key("mfu").Double(estimate.ModelFlopsUtilization(chip));
  WritePadding(estimate.seconds, json);
}

void WriteAdvice(const Estimate& estimate, const Chip& chip, JsonWriter& json) {
  json.Key("advice").BeginList();
  for (const Advice& advice : Advise(estimate, chip)) {
    json.BeginObject().Key("cause").String(advice.cause).Key("change").String(advice.change);
    json.Key("seconds").Double(advice.seconds).Key("instruction").String(advice.op);
    json.Key("source").String(advice.source).EndObject();
  }
  json.EndList();
}

void WriteOp(const OpEstimate& op, JsonWriter& json) {
  json.BeginObject().Key("name").String(op.name).Key("opcode").String(op.opcode);
  json.Key("seconds").Double(op.seconds.tiled).Key("bound").String(BoundName(op.bound));
  json.Key("start").Double(op.start).Key("exposed_seconds").Double(op.exposed_seconds);
  WriteCount("flops", op.flops, json);
  WriteBytes(op.bytes, json);
  WriteCount("trips", op.trips, json);
  json.Key("shape").String(op.shape).Key("source").String(op.source).EndObject();
}

}  // namespace

std::string EstimateJson(const ScenarioEstimate& predicted) {
  const Target& target = predicted.target;
  JsonWriter json;
  json.BeginObject().Key("format").Int(1).Key("tpu").String(target.slice.name);
  json.Key("replicas").Int(target.replicas).Key("precision").String(target.precision());
  WriteTime(predicted.slowest(), target.slice.chip, json);
  WriteAdvice(predicted.slowest(), target.slice.chip, json);
  WriteMemory(predicted.largest_memory(), json);
  json.Key("steps").Int(predicted.steps());
  json.Key("total_seconds").Double(predicted.TotalSeconds().tiled);
  json.Key("chip_hours").Double(predicted.ChipHours());
  json.Key("compilations").BeginList();
  for (const CompilationEstimate& one : predicted.compilations) {
    json.BeginObject().Key("shapes").String(one.shapes).Key("steps").Int(one.steps);
    WriteTime(one.estimate, target.slice.chip, json);
    WriteMemory(one.estimate.memory, json);
    json.EndObject();
  }
  json.EndList().Key("unpriced").BeginList();
  for (const std::string& note : predicted.Unpriced()) json.String(note);
  json.EndList().Key("instructions").BeginList();
  for (const OpEstimate& op : predicted.slowest().ops) WriteOp(op, json);
  return json.EndList().EndObject().Take() + "\n";
}

}  // namespace tpusim
