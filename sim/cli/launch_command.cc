#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "sim/cli/child_process.h"
#include "sim/cli/options.h"
#include "sim/estimate/scenario_estimate.h"
#include "sim/html/report_file.h"
#include "sim/io/embedded.h"
#include "sim/launch/launch_trace.h"
#include "sim/launch/summary_output.h"

namespace tpusim {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::optional<AtomicFile>> CreateIfWanted(const std::string& path) {
  if (path.empty()) return std::nullopt;
  return AtomicFile::Create(path);
}

absl::StatusOr<std::string> MakeFolder() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  REQUIRE(!error, "there is no folder for temporary files; set TMPDIR");
  std::string folder = fs::absolute(parent) / "tpusim-launch-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return FileError(folder, "create");
  return folder;
}

// The folder holds the settings for the plug-in, and the module that has Python load it.
absl::StatusOr<int> RunOnSlice(const std::vector<std::string>& command,
                               const LaunchSettings& settings) {
  RETURN_IF_ERROR(settings.Save());
  for (const auto& [name, text] : EmbeddedLaunchFiles())
    RETURN_IF_ERROR(WriteFile(absl::StrCat(settings.folder, "/", name), text));
  std::string python_path = settings.folder;
  if (const char* rest = std::getenv("PYTHONPATH"); rest != nullptr && *rest != 0)
    absl::StrAppend(&python_path, ":", rest);
  return RunChild(command,
                  {{kLaunchVariable, settings.folder},
                   {"PYTHONPATH", python_path},
                   // If the plug-in is not loaded, JAX must not fall back on the CPU.
                   {"JAX_PLATFORMS", "tpu,cpu"},
                   // For JAX and for Google's client libraries: there is no metadata server.
                   {"TPU_SKIP_MDS_QUERY", "1"},
                   {"NO_GCE_CHECK", "true"}});
}

}  // namespace

absl::StatusOr<Outcome> LaunchCommand(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Slice slice, SliceOf(options.read));
  ASSIGN_OR_RETURN(std::optional<AtomicFile> json, CreateIfWanted(options.summary));
  ASSIGN_OR_RETURN(std::optional<AtomicFile> trace, CreateIfWanted(options.trace));
  const auto script = std::ranges::find_if(
      options.command, [](const std::string& word) { return word.ends_with(".py"); });
  ASSIGN_OR_RETURN(ReportFile page,
                   ReportFile::Create(options.report, "launch",
                                      script != options.command.end() ? *script : slice.name));
  ASSIGN_OR_RETURN(const std::string folder, MakeFolder());
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  const LaunchSettings settings{.folder = folder,
                                .tpu = slice.name,
                                .directory = fs::current_path(),
                                .dry_run = options.dry_run,
                                .highest_precision = options.read.precision == "highest",
                                .keeps_timeline = trace || page.wanted(),
                                .pod = options.pod};
  ASSIGN_OR_RETURN(const int status, RunOnSlice(options.command, settings));

  const Journal journal = Journal::Load(folder);
  ASSIGN_OR_RETURN(const LaunchSummary summary, LaunchSummary::Of(settings, slice, journal));
  Terminal errors = terminal.ForErrors();
  PrintLaunch(summary, errors);
  if (json) {
    json->Write(LaunchJson(summary));
    RETURN_IF_ERROR(json->Commit());
  }
  if (trace) RETURN_IF_ERROR(WriteLaunchTrace(summary, *std::move(trace)));
  if (page.wanted()) RETURN_IF_ERROR(AddLaunch(summary, page.report()));
  RETURN_IF_ERROR(page.Commit());
  return static_cast<Outcome>(status);
}

}  // namespace tpusim
