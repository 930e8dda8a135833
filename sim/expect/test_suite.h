#pragma once

#include <string>
#include <vector>

#include "sim/scenario/reader.h"

namespace tpusim {

struct TestResult {
  enum class State : uint8_t {
    kPassed,
    kUpdated,
    kSkipped,  // It has no `expect`.
    kFailed,
    kBroken,  // It cannot be read, or is past a limit.
  };
  std::string path;
  State state = State::kPassed;
  std::vector<std::string> messages;
  double seconds = 0;
};

absl::string_view StateName(TestResult::State state);
int64_t CountOf(TestResult::State state, const std::vector<TestResult>& results);

// GraphDefs, traces and TPU files are JSON too. A .json file that does not parse may be a broken
// scenario, and must not pass unseen.
bool MayBeScenario(const std::string& path, const ReadOptions& read);

// The files themselves, and the scenarios among the .json files in the folders, sorted.
absl::StatusOr<std::vector<std::string>> FindScenarios(const std::vector<std::string>& paths,
                                                       const ReadOptions& read);

enum class Update : uint8_t { kNo, kYes, kWithoutWriting };

// The only error is a scenario that names one of `read.destinations`.
absl::StatusOr<TestResult> TestScenario(const std::string& path, const ReadOptions& read,
                                        const PodOptions& pod, Update update);

}  // namespace tpusim
