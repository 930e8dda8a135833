#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/estimate/estimate.h"
#include "sim/formats/json_writer.h"
#include "sim/io/atomic_file.h"

namespace tpusim {

// A file in Chrome's trace format, which Perfetto opens. Events go to it as they come, and times
// are in whole nanoseconds.
class TraceFile {
 public:
  static constexpr double kMinSpanSeconds = 1e-6;
  static double Nanoseconds(double seconds);
  static double Duration(const std::vector<OpEstimate>& ops);

  TraceFile(AtomicFile file, absl::string_view process_name);

  void NameTrack(int64_t track, absl::string_view name);

  // Transfers go on tracks of their own, beside the work that hides them.
  void AddOps(int64_t track, const std::vector<OpEstimate>& ops, double start);

  // These leave the event's "args" open for `End`.
  JsonWriter& Span(int64_t track, absl::string_view category, absl::string_view name, double start,
                   double end);
  JsonWriter& Counter(int64_t track, absl::string_view name, double time);
  void End();

  // Ends the events, and leaves "otherData" open for `Commit`.
  JsonWriter& BeginOtherData();
  absl::Status Commit();

  absl::Status status() const { return file_.status(); }

 private:
  JsonWriter& Begin(absl::string_view phase, int64_t track, absl::string_view name);
  int64_t LaneTrack(int64_t track, size_t lane);

  std::map<int64_t, std::string> track_names_;
  AtomicFile file_;
  JsonWriter json_;
};

}  // namespace tpusim
