#include "sim/launch/launch_trace.h"

#include <map>

#include "sim/trace/trace_file.h"

namespace tpusim {
namespace {

constexpr int64_t kHostTrack = 0;
constexpr int64_t kDeviceTrack = 1;
constexpr int64_t kMaxEvents = 200'000;

class LaunchTrace {
 public:
  LaunchTrace(const LaunchSummary& summary, AtomicFile file)
      : summary_(summary), trace_(std::move(file), summary.slice.name) {
    trace_.NameTrack(kHostTrack, "host");
    trace_.NameTrack(kDeviceTrack, "one device");
  }

  absl::Status Write() {
    for (const Calls& calls : summary_.journal.calls) {
      trace_.Counter(kDeviceTrack, "HBM", now_).Key("bytes").Int(calls.peak_bytes);
      trace_.End();
      if (calls.compilation != Calls::kTransfers) RETURN_IF_ERROR(Add(calls));
    }
    trace_.BeginOtherData().Key("tpu").String(summary_.slice.name);
    return trace_.Commit();
  }

 private:
  absl::Status Add(const Calls& calls) {
    const Compilation& compilation = summary_.journal.compilations[calls.compilation];
    const std::string& name = compilation.function.name;
    const auto [entry, is_first] = ops_.try_emplace(calls.compilation);
    std::vector<OpEstimate>& ops = entry->second;
    if (is_first) {
      ASSIGN_OR_RETURN(Estimate estimate, summary_.EstimateAgain(compilation));
      ops = std::move(estimate.ops);
      // Nothing predicts how long XLA takes, so a compilation is a mark and takes no time.
      trace_.Span(kHostTrack, "compilation", "compile " + name, now_, now_);
      trace_.End();
    }
    // A long run has its first calls in full, and then one span for calls in a row.
    const double duration = TraceFile::Duration(ops);
    for (int64_t done = 0; done < calls.count;) {
      const bool in_full = events_ < kMaxEvents || (is_first && done == 0);
      const int64_t count = in_full ? 1 : calls.count - done;
      const double end = now_ + static_cast<double>(count) * duration;
      trace_.Span(kDeviceTrack, "step", name, now_, end)
          .Key("calls")
          .Int(count)
          .Key("devices")
          .Int(compilation.devices);
      trace_.End();
      if (in_full) trace_.AddOps(kDeviceTrack, ops, now_);
      events_ += in_full ? 1 + std::ssize(ops) : 1;
      done += count;
      now_ = end;
    }
    return trace_.status();
  }

  const LaunchSummary& summary_;
  TraceFile trace_;
  std::map<int64_t, std::vector<OpEstimate>> ops_;  // By compilation.
  int64_t events_ = 0;
  double now_ = 0;
};

}  // namespace

absl::Status WriteLaunchTrace(const LaunchSummary& summary, AtomicFile file) {
  return LaunchTrace(summary, std::move(file)).Write();
}

}  // namespace tpusim
