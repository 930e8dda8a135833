#pragma once

#include "sim/run/run_json.h"
#include "sim/text/terminal.h"

namespace tpusim {

// Prints {..., "steps": [...], ...} as the steps come, so that memory does not grow with them. A
// short object is held back until it is whole, and so an error leaves standard output empty.
class StepStream {
 public:
  // `steps` is how many there will be, or 0 if that is not known.
  StepStream(const RunHeader& settings, int64_t steps, Terminal& terminal);

  // A step of `inspect`, with its `program` as text unless that is null.
  absl::Status AddStep(const StepRecord& step, const Module* program);
  void Finish(const PaddingTotals& totals);

  // A step of `run`, with the `selected` outputs if it is the last, or for `all_steps`.
  absl::Status AddStep(const StepSpec& spec, const Outputs& outputs,
                       const std::vector<int>& selected, bool all_steps);
  absl::Status Finish(const RunResult& run, const std::vector<int>& selected);

  // Closes what has been printed, so that it still is one JSON object.
  void Abandon(const absl::Status& error);

 private:
  absl::Status Count(const StepRecord& step, double in_each_step, double in_the_last);
  void WriteOutput(const PerReplica& value, int64_t replicas);
  void WriteTensor(const Tensor& tensor);
  void FlushIfLarge();
  void EndObject();

  int64_t steps_;
  Terminal& terminal_;
  JsonWriter json_;
  double numbers_ = 0;
  bool flushed_ = false;
};

}  // namespace tpusim
