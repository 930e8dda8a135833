#include "sim/run/step_stream.h"

#include "ops/base/limit.h"
#include "ops/import/hlo/printer.h"

namespace tpusim {
namespace {

absl::Status CheckCount(double numbers) {
  constexpr int64_t kMaxNumbers = 100'000'000;
  REQUIRE_LIMIT(numbers <= kMaxNumbers, "--json would print ", ToInt(numbers),
                " numbers, above the limit of ", kMaxNumbers,
                "; lower --steps, or give run --select or --save");
  return absl::OkStatus();
}

}  // namespace

StepStream::StepStream(const RunHeader& settings, int64_t steps, Terminal& terminal)
    : steps_(steps), terminal_(terminal) {
  WriteRunHeader(settings, json_.BeginObject());
  json_.Key("steps").BeginList();
}

// The first step foretells the others, so a run that is too long to print is refused at once.
absl::Status StepStream::Count(const StepRecord& step, double in_each_step, double in_the_last) {
  in_each_step += static_cast<double>(2 + step.padding_map.size() * (3 + step.real_sizes.size()));
  for (const StepRecord::Input& input : step.inputs) in_each_step += input.padded.rank();
  if (step.step == 0) {
    RETURN_IF_ERROR(CheckCount(in_each_step * static_cast<double>(steps_) + in_the_last));
  }
  numbers_ += in_each_step + (step.step + 1 == steps_ ? in_the_last : 0);
  return CheckCount(numbers_);
}

absl::Status StepStream::AddStep(const StepRecord& step, const Module* program) {
  RETURN_IF_ERROR(Count(step, 0, 0));
  WriteStepRecord(step, json_.BeginObject());
  if (program != nullptr) json_.Key("hlo").String(PrintModule(*program));
  json_.EndObject();
  FlushIfLarge();
  return absl::OkStatus();
}

void StepStream::Finish(const PaddingTotals& totals) {
  json_.EndList().Key("compilations").Int(totals.compilations).Key("waste").Double(totals.waste);
  EndObject();
}

absl::Status StepStream::AddStep(const StepSpec& spec, const Outputs& outputs,
                                 const std::vector<int>& selected, bool all_steps) {
  const Scenario& scenario = *spec.scenario;
  const StepRecord step = RecordOf(spec);
  double elements = 0;
  for (int i : selected) {
    for (int64_t replica = 0; replica < scenario.replicas; ++replica) {
      elements += static_cast<double>(outputs[i].on(replica).elements());
    }
  }
  RETURN_IF_ERROR(
      At(scenario.path, all_steps ? Count(step, elements, 0) : Count(step, 0, elements)));
  WriteStepRecord(step, json_.BeginObject());
  if (all_steps || spec.step + 1 == steps_) {
    json_.Key("outputs").BeginObject();
    for (int i : selected) {
      json_.Key(scenario.outputs[i].name);
      WriteOutput(outputs[i], scenario.replicas);
    }
    json_.EndObject();
  }
  json_.EndObject();
  FlushIfLarge();
  return absl::OkStatus();
}

absl::Status StepStream::Finish(const RunResult& run, const std::vector<int>& selected) {
  const Scenario& scenario = *run.last_step.scenario;
  std::vector<int> collected = selected;
  std::erase_if(collected, [&](int i) { return !run.collected.contains(i); });
  for (int i : collected) numbers_ += static_cast<double>(run.collected.at(i).elements());
  RETURN_IF_ERROR(At(scenario.path, CheckCount(numbers_)));
  json_.EndList().Key("compilations").Int(run.compilations).Key("collected").BeginObject();
  for (int i : collected) {
    json_.Key(scenario.outputs[i].name);
    WriteTensor(run.collected.at(i));
  }
  json_.EndObject();
  EndObject();
  return absl::OkStatus();
}

void StepStream::Abandon(const absl::Status& error) {
  if (!flushed_) return;
  json_.EndList().Key("error").String(error.message());
  EndObject();
}

// What all replicas share is formatted once, if its text is small enough to keep.
void StepStream::WriteOutput(const PerReplica& value, int64_t replicas) {
  constexpr int64_t kMaxKept = 4 << 20;
  const bool repeats = replicas > 1 && value.shared() && value.on(0).elements() <= kMaxKept;
  const std::string common = repeats ? JsonWriter().Array(value.on(0)).Take() : "";
  json_.BeginList();
  for (int64_t replica = 0; replica < replicas; ++replica) {
    if (repeats) {
      json_.Raw(common);
    } else {
      WriteTensor(value.on(replica));
    }
    FlushIfLarge();
  }
  json_.EndList();
}

void StepStream::WriteTensor(const Tensor& tensor) {
  json_.Array(tensor, [this] { FlushIfLarge(); });
}

void StepStream::FlushIfLarge() {
  constexpr size_t kLarge = 1 << 20;
  if (json_.text().size() < kLarge) return;
  terminal_.Write(json_.Take());
  flushed_ = true;
}

void StepStream::EndObject() { terminal_.Write(json_.EndObject().Take() + "\n"); }

}  // namespace tpusim
