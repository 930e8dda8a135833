#include "sim/check/check_report.h"
#include "sim/cli/options.h"
#include "sim/formats/atomic_file.h"

namespace tpusim {

absl::StatusOr<Outcome> CheckCommand(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Scenario scenario, LoadScenario(options.path, options.read));
  std::optional<AtomicFile> page;
  if (!options.report.empty() && options.writes_files) {
    ASSIGN_OR_RETURN(page, AtomicFile::Create(options.report));
  }
  const Tolerance usual;
  ASSIGN_OR_RETURN(
      const CheckResult result,
      Check(scenario, options.pod,
            {.tolerance = {options.rtol.value_or(usual.rtol), options.atol.value_or(usual.atol)},
             .select = options.select,
             .progress = [&](int64_t done) { terminal.Progress(done, scenario.steps); }}));
  if (page) {
    ASSIGN_OR_RETURN(const std::string html, CheckHtml(result, scenario, options.pod));
    page->Write(html);
    RETURN_IF_ERROR(page->Commit());
  }
  if (options.json) {
    terminal.Write(CheckJson(result) + "\n");
  } else {
    PrintCheck(result, scenario, terminal);
  }
  return result.verdict() == "leak" || (options.strict && result.verdict() == "fragile")
             ? Outcome::kFailed
             : Outcome::kFine;
}

}  // namespace tpusim
