#include "sim/trace/trace_file.h"

#include <cmath>

#include "absl/strings/str_format.h"

namespace tpusim {
namespace {

std::string Microseconds(double nanoseconds) { return absl::StrFormat("%.3f", nanoseconds / 1000); }

}  // namespace

double TraceFile::Nanoseconds(double seconds) { return std::ceil(seconds * 1e9); }

double TraceFile::Duration(const std::vector<OpEstimate>& ops) {
  double seconds = 0;
  for (const OpEstimate& op : ops) seconds += op.exposed_seconds;
  return Nanoseconds(std::max(seconds, kMinSpanSeconds));
}

TraceFile::TraceFile(AtomicFile file, absl::string_view process_name) : file_(std::move(file)) {
  json_.BeginObject().Key("traceEvents").BeginList();
  Begin("M", 0, "process_name").Key("args").BeginObject().Key("name").String(process_name);
  End();
}

void TraceFile::NameTrack(int64_t track, absl::string_view name) {
  track_names_[track] = std::string(name);
  Begin("M", track, "thread_name").Key("args").BeginObject().Key("name").String(name);
  End();
}

JsonWriter& TraceFile::Begin(absl::string_view phase, int64_t track, absl::string_view name) {
  json_.BeginObject().Key("ph").String(phase).Key("pid").Int(1).Key("tid").Int(track + 1);
  return json_.Key("name").String(name);
}

JsonWriter& TraceFile::Span(int64_t track, absl::string_view category, absl::string_view name,
                            double start, double end) {
  Begin("X", track, name).Key("cat").String(category).Key("ts").Raw(Microseconds(start));
  return json_.Key("dur").Raw(Microseconds(end - start)).Key("args").BeginObject();
}

JsonWriter& TraceFile::Counter(int64_t track, absl::string_view name, double time) {
  return Begin("C", track, name).Key("ts").Raw(Microseconds(time)).Key("args").BeginObject();
}

void TraceFile::End() {
  file_.Write(json_.EndObject().EndObject().Take());
  file_.Write("\n");
}

int64_t TraceFile::LaneTrack(int64_t track, size_t lane) {
  constexpr int64_t kTracksALane = 1000;  // More than any trace has cores.
  const int64_t own = track + static_cast<int64_t>(lane) * kTracksALane;
  if (!track_names_.contains(own)) NameTrack(own, track_names_[track] + " transfers");
  return own;
}

void TraceFile::AddOps(int64_t track, const std::vector<OpEstimate>& ops, double start) {
  std::vector<const OpEstimate*> in_time;
  in_time.reserve(ops.size());
  for (const OpEstimate& op : ops) in_time.push_back(&op);
  std::ranges::stable_sort(in_time, {}, &OpEstimate::start);
  const double duration = Duration(ops);
  const auto time = [&](double seconds) {
    return start + std::min(std::round(seconds * 1e9), duration);
  };
  // The core's own track is the first lane. A transfer takes the first other one that is free.
  std::vector<double> free_from(1, start);
  for (const OpEstimate* next : in_time) {
    const OpEstimate& op = *next;
    size_t lane = op.is_transfer() ? 1 : 0;
    while (lane > 0 && lane < free_from.size() && free_from[lane] > time(op.start) + 1) ++lane;
    free_from.resize(std::max(free_from.size(), lane + 1), start);
    const double begin = std::max(time(op.start), free_from[lane]);
    free_from[lane] = std::max(time(op.start + op.seconds.tiled), begin);
    const char* category = op.bound == Bound::kIci ? "collective" : lane > 0 ? "transfer" : "op";
    Span(LaneTrack(track, lane), category, op.name, begin, free_from[lane]);
    json_.Key("opcode").String(op.opcode).Key("shape").String(op.shape);
    json_.Key("bound").String(BoundName(op.bound)).Key("trips").Double(op.trips);
    if (!op.source.empty()) json_.Key("source").String(op.source);
    End();
  }
}

JsonWriter& TraceFile::BeginOtherData() {
  return json_.EndList().Key("displayTimeUnit").String("ns").Key("otherData").BeginObject();
}

absl::Status TraceFile::Commit() {
  End();
  return file_.Commit();
}

}  // namespace tpusim
