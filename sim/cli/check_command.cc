#include "sim/check/check_output.h"
#include "sim/cli/options.h"
#include "sim/html/report_file.h"

namespace tpusim {

absl::StatusOr<Outcome> CheckCommand(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Scenario scenario, LoadScenario(options.path, options.read));
  ASSIGN_OR_RETURN(ReportFile page, ReportFile::Create(options.writes_files ? options.report : "",
                                                       "check", options.path));
  const Tolerance usual;
  const CheckOptions check{
      .tolerance = {options.rtol.value_or(usual.rtol), options.atol.value_or(usual.atol)},
      .select = options.select,
      .progress = [&](int64_t done, int64_t total) { terminal.Progress(done, total); }};
  ASSIGN_OR_RETURN(const CheckResult result, Check(scenario, options.pod, check));
  if (page.wanted()) RETURN_IF_ERROR(AddCheck(result, scenario, options.pod, page.report()));
  RETURN_IF_ERROR(page.Commit());
  if (options.json) {
    terminal.Write(CheckJson(result, scenario));
  } else {
    PrintCheck(result, scenario, terminal);
  }
  const bool fails = options.strict ? result.verdict() != "clean" : result.verdict() == "leak";
  return fails ? Outcome::kFailed : Outcome::kFine;
}

}  // namespace tpusim
