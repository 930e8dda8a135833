#include "sim/trace/trace_writer.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "sim/estimate/scenario_estimate.h"
#include "sim/run/run_json.h"

namespace tpusim {
namespace {

constexpr int64_t kHostTrack = 0;
constexpr int64_t kMaxCoreTracks = 32;
constexpr int64_t kMaxCoreEvents = 200'000;
constexpr double kHostCopyBandwidth = 10e9;
constexpr double kMinSpanSeconds = 1e-6;

double Nanoseconds(double seconds) { return std::ceil(seconds * 1e9); }

std::string Microseconds(double nanoseconds) { return absl::StrFormat("%.3f", nanoseconds / 1000); }

double Duration(const std::vector<OpEstimate>& ops) {
  double nanoseconds = 0;
  for (const OpEstimate& op : ops) nanoseconds += Nanoseconds(op.seconds.tiled);
  return std::max(nanoseconds, Nanoseconds(kMinSpanSeconds));
}

// All of a StepRecord, for ForEachTracedStep.
void WriteRecord(const StepRecord& record, JsonWriter& json) {
  WriteStepRecord(record, json);
  json.Key("compilation").Int(record.compilation).Key("inputs").BeginList();
  for (const StepRecord::Input& input : record.inputs) {
    json.BeginObject().Key("name").String(input.name).Key("shape").String(input.padded.ToString());
    json.Key("waste").Double(input.waste).Key("dims").BeginList();
    for (const std::string& name : input.dim_names) json.String(name);
    json.EndList().EndObject();
  }
  json.EndList();
}

}  // namespace

absl::StatusOr<TraceWriter> TraceWriter::Create(const std::string& path, const Scenario& scenario) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  return TraceWriter(std::move(file), scenario);
}

TraceWriter::TraceWriter(AtomicFile file, const Scenario& scenario)
    : file_(std::move(file)),
      scenario_(&scenario),
      core_tracks_(std::min(scenario.replicas, kMaxCoreTracks)) {
  json_.BeginObject().Key("traceEvents").BeginList();
  Begin("M", kHostTrack, "process_name").Key("args").BeginObject();
  json_.Key("name").String(scenario.slice.name);
  End();
  NameTrack(kHostTrack, "host");
  for (int64_t core = 0; core < core_tracks_; ++core) {
    const bool rest = core + 1 == core_tracks_ && scenario.replicas > core_tracks_;
    NameTrack(core + 1, rest ? absl::StrCat("cores ", core, "-", scenario.replicas - 1)
                             : absl::StrCat("core ", core));
  }
}

void TraceWriter::NameTrack(int64_t track, absl::string_view name) {
  Begin("M", track, "thread_name").Key("args").BeginObject().Key("name").String(name);
  End();
}

JsonWriter& TraceWriter::Begin(absl::string_view phase, int64_t track, absl::string_view name) {
  json_.BeginObject().Key("ph").String(phase).Key("pid").Int(1).Key("tid").Int(track + 1);
  return json_.Key("name").String(name);
}

JsonWriter& TraceWriter::Span(int64_t track, absl::string_view category, absl::string_view name,
                              double start, double end) {
  Begin("X", track, name).Key("cat").String(category).Key("ts").Raw(Microseconds(start));
  return json_.Key("dur").Raw(Microseconds(end - start)).Key("args").BeginObject();
}

void TraceWriter::End() {
  file_.Write(json_.EndObject().EndObject().Take());
  file_.Write("\n");
}

// Returns when the cores can start.
double TraceWriter::AddHostWork(const StepSpec& spec) {
  const Chip& chip = scenario_->slice.chip;
  double bytes = 0;  // For one replica.
  for (const Shape& padded : spec.padded) {
    if (!padded.is_static()) bytes += static_cast<double>(padded.bytes());
  }
  const double padding = bytes * static_cast<double>(scenario_->replicas) / kHostCopyBandwidth;
  const double padded = now_ + Nanoseconds(kMinSpanSeconds + padding);
  WriteRecord(RecordOf(spec), Span(kHostTrack, "padding", "pad", now_, padded));
  End();
  if (!spec.cache_hit) {
    // Nothing predicts how long XLA takes, so a compilation is a mark and takes no time.
    Span(kHostTrack, "compilation", absl::StrCat("compilation ", spec.compilation + 1), padded,
         padded);
    End();
  }
  const double sending = bytes * static_cast<double>(chip.devices) / chip.host_bandwidth;
  const double sent = padded + Nanoseconds(kMinSpanSeconds + sending);
  Span(kHostTrack, "transfer", "send inputs", padded, sent).Key("bytes_per_core").Double(bytes);
  End();
  return sent;
}

void TraceWriter::AddOps(int64_t track, const std::vector<OpEstimate>& ops, double start) {
  for (const OpEstimate& op : ops) {
    const double end = start + Nanoseconds(op.seconds.tiled);
    Span(track, op.bound == Bound::kIci ? "collective" : "op", op.name, start, end);
    json_.Key("opcode").String(op.opcode).Key("shape").String(op.shape);
    json_.Key("bound").String(BoundName(op.bound)).Key("trips").Double(op.trips);
    if (!op.source.empty()) json_.Key("source").String(op.source);
    End();
    start = end;
  }
}

absl::Status TraceWriter::AddStep(const StepSpec& spec) {
  if (!spec.cache_hit) {
    ASSIGN_OR_RETURN(Estimate estimate,
                     At(scenario_->path,
                        EstimateModule(spec.module(), TargetOf(*scenario_), BoundsOfSizes(spec))));
    programs_.push_back(std::move(estimate.ops));
  }
  const std::vector<OpEstimate>& ops = programs_[spec.compilation];
  const double start = AddHostWork(spec);
  const double end = start + Duration(ops);
  Span(kHostTrack, "wait", "wait for cores", start, end);
  End();

  // A long run keeps its first steps in full. The first step is never left out.
  const bool in_full = core_events_ < kMaxCoreEvents;
  for (int64_t core = 0; core < (in_full ? core_tracks_ : 1); ++core) {
    Span(core + 1, "wait", "wait for host", now_, start);
    End();
    Span(core + 1, "step", absl::StrCat("step ", spec.step), start, end);
    json_.Key("real_sizes").List(spec.RealSizes(core));
    End();
    if (!in_full) continue;
    AddOps(core + 1, ops, start);
    core_events_ += 2 + std::ssize(ops);
  }
  elements_ += spec.elements();
  now_ = end;
  return file_.status();
}

absl::Status TraceWriter::Commit() {
  json_.EndList().Key("displayTimeUnit").String("ns").Key("otherData").BeginObject();
  WriteRunSettings(SettingsOf(*scenario_), json_);
  json_.Key("compilations").Int(std::ssize(programs_)).Key("waste").Double(elements_.waste());
  End();
  return file_.Commit();
}

}  // namespace tpusim
