#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "sim/cli/options.h"
#include "sim/expect/test_output.h"
#include "sim/io/atomic_file.h"

namespace tpusim {

absl::StatusOr<Outcome> TestCommand(const Options& options, Terminal& terminal) {
  using State = TestResult::State;
  ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                   FindScenarios(options.paths, options.read));
  // As in `test --junit *.json`.
  REQUIRE(
      !MayBeScenario(options.junit, options.read), options.junit,
      ": this may be a scenario, and is not overwritten; --junit takes the name of the XML file");
  std::optional<AtomicFile> junit;
  if (options.writes_files && !options.junit.empty()) {
    ASSIGN_OR_RETURN(junit, AtomicFile::Create(options.junit));
  }
  Update update = options.writes_files ? Update::kYes : Update::kWithoutWriting;
  if (!options.update) update = Update::kNo;

  std::vector<TestResult> results;
  for (const std::string& path : paths) {
    if (options.json) terminal.Progress(std::ssize(results), std::ssize(paths));
    ASSIGN_OR_RETURN(results.emplace_back(), TestScenario(path, options.read, options.pod, update));
    const TestResult& result = results.back();
    if (!options.json) PrintTestResult(result, terminal);
    if (result.state == State::kBroken) terminal.Error(result.messages.back());
  }
  REQUIRE(CountOf(State::kSkipped, results) < std::ssize(results),
          absl::StrJoin(options.paths, ", "),
          ": nothing to test: there is no scenario with an 'expect'");
  if (junit) {
    junit->Write(JUnitXml(results));
    RETURN_IF_ERROR(junit->Commit());
  }
  options.json ? terminal.Write(TestResultsJson(results)) : PrintTestTotals(results, terminal);
  const int64_t broken = CountOf(State::kBroken, results);
  REQUIRE(broken == 0, Plural(broken, "scenario"), " could not be tested");
  return CountOf(State::kFailed, results) == 0 ? Outcome::kFine : Outcome::kFailed;
}

}  // namespace tpusim
