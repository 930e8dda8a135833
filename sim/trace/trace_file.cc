#include "sim/trace/trace_file.h"

#include <cmath>

#include "absl/strings/str_format.h"

namespace tpusim {
namespace {

std::string Microseconds(double nanoseconds) { return absl::StrFormat("%.3f", nanoseconds / 1000); }

}  // namespace

double TraceFile::Nanoseconds(double seconds) { return std::ceil(seconds * 1e9); }

double TraceFile::Duration(const std::vector<OpEstimate>& ops) {
  double nanoseconds = 0;
  for (const OpEstimate& op : ops) nanoseconds += Nanoseconds(op.seconds.tiled);
  return std::max(nanoseconds, Nanoseconds(kMinSpanSeconds));
}

TraceFile::TraceFile(AtomicFile file, absl::string_view process_name) : file_(std::move(file)) {
  json_.BeginObject().Key("traceEvents").BeginList();
  Begin("M", 0, "process_name").Key("args").BeginObject().Key("name").String(process_name);
  End();
}

void TraceFile::NameTrack(int64_t track, absl::string_view name) {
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

void TraceFile::AddOps(int64_t track, const std::vector<OpEstimate>& ops, double start) {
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

JsonWriter& TraceFile::BeginOtherData() {
  return json_.EndList().Key("displayTimeUnit").String("ns").Key("otherData").BeginObject();
}

absl::Status TraceFile::Commit() {
  End();
  return file_.Commit();
}

}  // namespace tpusim
