#include "sim/cli/command_line.h"

#include <array>
#include <filesystem>
#include <new>

#include "sim/cli/flags.h"
#include "sim/cli/stablehlo.h"
#include "sim/io/atomic_file.h"

namespace tpusim {
namespace {

// Tells the readers which files they must not be given.
absl::Status NoteDestinations(Options& options) {
  std::vector<std::string>& destinations = options.read.destinations;
  for (const std::string& path : {options.trace, options.report, options.junit, options.summary}) {
    if (path.empty()) continue;
    std::error_code ignored;
    for (const std::string& other : destinations) {
      REQUIRE(
          TargetOfWrite(path) != TargetOfWrite(other) || std::filesystem::is_other(path, ignored),
          path, ": the trace, the report and the summary need a file each");
    }
    destinations.push_back(path);
  }
  for (const std::string& path : options.paths)
    RETURN_IF_ERROR(CheckNotOverwritten(path, options.read));
  for (const std::string& word : options.command)
    RETURN_IF_ERROR(CheckNotOverwritten(word, options.read));
  RETURN_IF_ERROR(CheckNotOverwritten(options.read.tpu, options.read));
  return CheckNotOverwritten(options.path, options.read);
}

absl::StatusOr<Outcome> ParseAndRun(std::vector<std::string> arguments, const Options& defaults,
                                    Terminal& terminal) {
  // In the order of Invocation::Command.
  constexpr std::array kCommands = {RunCommand,      TestCommand,    InspectCommand, CheckCommand,
                                    EstimateCommand, BucketsCommand, LaunchCommand};
  ASSIGN_OR_RETURN(Invocation invocation, ParseFlags(std::move(arguments), defaults));
  if (invocation.command == Invocation::Command::kPrint) {
    terminal.Write(invocation.text);
    return Outcome::kFine;
  }
  Options& options = invocation.options;
  options.read.max_memory = options.pod.max_memory;
  options.read.convert_stablehlo = ConvertInPython;
  RETURN_IF_ERROR(NoteDestinations(options));
  try {
    return kCommands[static_cast<int>(invocation.command)](options, terminal);
  } catch (const std::bad_alloc&) {
    return Invalid(kOutOfMemory);
  }
}

}  // namespace

int RunCommandLine(std::vector<std::string> arguments, const Options& defaults,
                   Terminal& terminal) {
  const absl::StatusOr<Outcome> outcome = ParseAndRun(std::move(arguments), defaults, terminal);
  if (outcome.ok()) return static_cast<int>(*outcome);
  terminal.Error(outcome.status().message());
  const bool deadlock = absl::IsAborted(outcome.status());
  return deadlock ? static_cast<int>(Outcome::kFailed) : kBadInput;
}

}  // namespace tpusim
