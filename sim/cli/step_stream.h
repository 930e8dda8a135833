#pragma once

#include "sim/run/run_json.h"
#include "sim/text/terminal.h"

namespace tpusim {

// Prints {..., "steps": [...], ...} as the steps come, so that memory does not grow with them. A
// short object is held back until it is whole, and so an error leaves standard output empty.
class StepStream {
 public:
  StepStream(const RunSettings& settings, Terminal& terminal) : terminal_(terminal) {
    WriteRunSettings(settings, json_.BeginObject());
    json_.Key("steps").BeginList();
  }

  JsonWriter& json() { return json_; }

  void FlushIfLarge() {
    constexpr size_t kLarge = 1 << 20;
    if (json_.text().size() < kLarge) return;
    terminal_.Write(json_.Take());
    flushed_ = true;
  }

  // The caller has closed the list of steps.
  void Finish() {
    terminal_.Write(json_.EndObject().Take());
    terminal_.Write("\n");
  }

  // Between two steps: closes what has been printed, so that it still is one JSON object.
  void Abandon(const absl::Status& error) {
    if (!flushed_) return;
    json_.EndList().Key("error").String(error.message());
    Finish();
  }

 private:
  Terminal& terminal_;
  JsonWriter json_;
  bool flushed_ = false;
};

}  // namespace tpusim
