#include "sim/expect/test_suite.h"

#include <array>
#include <chrono>
#include <filesystem>

#include "absl/strings/match.h"
#include "sim/expect/expectations.h"
#include "sim/io/atomic_file.h"

namespace tpusim {
namespace {

namespace fs = std::filesystem;
using State = TestResult::State;

absl::StatusOr<std::vector<std::string>> ScenariosIn(const std::string& folder,
                                                     const ReadOptions& read) {
  std::vector<std::string> found;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (MayBeScenario(path, read)) {
      found.push_back(path);
    }
  }
  REQUIRE(!error, folder, ": cannot search it: ", error.message());
  std::ranges::sort(found);
  return found;
}

// `text` is what the file held before the run.
absl::Status Rewrite(const std::string& path, const std::string& text, const JsonEdits& edits) {
  REQUIRE(IdOfFile(path), path, ": only a regular file can be updated");
  ASSIGN_OR_RETURN(const std::string now, ReadText(path));
  REQUIRE(now == text, path, ": it was changed during the run, and is not updated");
  ASSIGN_OR_RETURN(const std::string edited, EditJson(text, edits));
  ASSIGN_OR_RETURN(const Bytes stored, ReadBytes(path));
  ASSIGN_OR_RETURN(const std::string encoded, At(path, EncodedLike(stored.view(), edited)));
  return WriteFile(path, encoded);
}

absl::StatusOr<State> TestScenario(const std::string& path, const ReadOptions& read,
                                   const PodOptions& pod, Update update,
                                   std::vector<std::string>& messages) {
  ASSIGN_OR_RETURN(const Bytes file, ReadTextBytes(path));
  ASSIGN_OR_RETURN(const Json root, ParseScenarioJson(file, path, read));
  const std::string text(update == Update::kYes ? file.view() : "");  // A mapped file can change.
  if (!root.Find("expect")) {
    RETURN_IF_ERROR(ReadScenario(root, path, read).status());
    messages.emplace_back("it has no 'expect'");
    return State::kSkipped;
  }
  ASSIGN_OR_RETURN(std::vector<Mismatch> mismatches, FindMismatches(root, path, read, pod));
  if (mismatches.empty()) return State::kPassed;
  JsonEdits edits;
  bool mendable = true;
  for (Mismatch& mismatch : mismatches) {
    messages.push_back(std::move(mismatch.message));
    mendable &= !mismatch.update.empty();
    edits.merge(mismatch.update);
  }
  // Beside an error or a leak, the other values are not to be trusted either.
  if (update == Update::kNo || !mendable) return State::kFailed;
  if (update == Update::kWithoutWriting) return State::kUpdated;
  RETURN_IF_ERROR(Rewrite(path, text, edits));
  return State::kUpdated;
}

}  // namespace

absl::string_view StateName(State state) {
  constexpr std::array kNames = {"passed", "updated", "skipped", "failed", "broken"};
  return kNames[static_cast<int>(state)];
}

int64_t CountOf(State state, const std::vector<TestResult>& results) {
  return std::ranges::count(results, state, &TestResult::state);
}

bool MayBeScenario(const std::string& path, const ReadOptions& read) {
  if (!absl::EndsWithIgnoreCase(path, ".json") || !IdOfFile(path)) return false;
  const absl::StatusOr<Bytes> text = ReadTextBytes(path);
  const absl::StatusOr<Json> root =
      text.ok() ? ParseScenarioJson(*text, path, read) : text.status();
  return !root.ok() || root->Find("expect") || root->Find("program") || root->Find("inputs");
}

absl::StatusOr<std::vector<std::string>> FindScenarios(const std::vector<std::string>& paths,
                                                       const ReadOptions& read) {
  std::vector<std::string> scenarios;
  for (const std::string& path : paths) {
    std::error_code error;
    const bool is_folder = fs::is_directory(path, error);
    REQUIRE(!error, path, ": cannot read it: ", error.message());
    ASSIGN_OR_RETURN(const std::vector<std::string> found,
                     is_folder ? ScenariosIn(path, read) : std::vector{path});
    scenarios.insert(scenarios.end(), found.begin(), found.end());
  }
  return scenarios;
}

absl::StatusOr<TestResult> TestScenario(const std::string& path, const ReadOptions& read,
                                        const PodOptions& pod, Update update) {
  const auto start = std::chrono::steady_clock::now();
  TestResult result{.path = path};
  const absl::StatusOr<State> state = TestScenario(path, read, pod, update, result.messages);
  if (absl::IsAlreadyExists(state.status())) return state.status();
  result.state = state.value_or(State::kBroken);
  if (!state.ok()) result.messages.emplace_back(state.status().message());
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace tpusim
