#include "sim/trace/trace_writer.h"

#include "sim/estimate/scenario_estimate.h"
#include "sim/run/run_json.h"

namespace tpusim {
namespace {

constexpr int64_t kHostTrack = 0;
constexpr int64_t kMaxCoreTracks = 32;
constexpr int64_t kMaxCoreEvents = 200'000;
constexpr double kHostCopyBandwidth = 10e9;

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
    : file_(std::move(file), scenario.slice.name),
      scenario_(&scenario),
      core_tracks_(std::min(scenario.replicas, kMaxCoreTracks)) {
  file_.NameTrack(kHostTrack, "host");
  for (int64_t core = 0; core < core_tracks_; ++core) {
    const bool rest = core + 1 == core_tracks_ && scenario.replicas > core_tracks_;
    file_.NameTrack(core + 1, rest ? absl::StrCat("cores ", core, "-", scenario.replicas - 1)
                                   : absl::StrCat("core ", core));
  }
}

// Returns when the cores can start.
double TraceWriter::AddHostWork(const StepSpec& spec) {
  const Chip& chip = scenario_->slice.chip;
  double bytes = 0;  // For one replica.
  for (const Shape& padded : spec.padded) {
    if (!padded.is_static()) bytes += static_cast<double>(padded.bytes());
  }
  const double padding = bytes * static_cast<double>(scenario_->replicas) / kHostCopyBandwidth;
  const double padded = now_ + TraceFile::Nanoseconds(TraceFile::kMinSpanSeconds + padding);
  WriteRecord(RecordOf(spec), file_.Span(kHostTrack, "padding", "pad", now_, padded));
  file_.End();
  if (!spec.cache_hit) {
    // Nothing predicts how long XLA takes, so a compilation is a mark and takes no time.
    file_.Span(kHostTrack, "compilation", absl::StrCat("compilation ", spec.compilation + 1),
               padded, padded);
    file_.End();
  }
  const double sending = bytes * static_cast<double>(chip.devices) / chip.host_bandwidth;
  const double sent = padded + TraceFile::Nanoseconds(TraceFile::kMinSpanSeconds + sending);
  file_.Span(kHostTrack, "transfer", "send inputs", padded, sent)
      .Key("bytes_per_core")
      .Double(bytes);
  file_.End();
  return sent;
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
  const double end = start + TraceFile::Duration(ops);
  file_.Span(kHostTrack, "wait", "wait for cores", start, end);
  file_.End();

  // A long run keeps its first steps in full. The first step is never left out.
  const bool in_full = core_events_ < kMaxCoreEvents;
  for (int64_t core = 0; core < (in_full ? core_tracks_ : 1); ++core) {
    file_.Span(core + 1, "wait", "wait for host", now_, start);
    file_.End();
    file_.Span(core + 1, "step", absl::StrCat("step ", spec.step), start, end)
        .Key("real_sizes")
        .List(spec.RealSizes(core));
    file_.End();
    if (!in_full) continue;
    file_.AddOps(core + 1, ops, start);
    core_events_ += 2 + std::ssize(ops);
  }
  elements_ += spec.elements();
  now_ = end;
  return file_.status();
}

absl::Status TraceWriter::Commit() {
  JsonWriter& json = file_.BeginOtherData();
  WriteRunHeader(SettingsOf(*scenario_), json);
  json.Key("compilations").Int(std::ssize(programs_)).Key("waste").Double(elements_.waste());
  return file_.Commit();
}

}  // namespace tpusim
