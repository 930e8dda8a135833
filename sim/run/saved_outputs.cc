#include "sim/run/saved_outputs.h"

#include <filesystem>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "ops/base/text.h"
#include "sim/formats/npy.h"

namespace tpusim {
namespace {

struct SavedFile {
  std::string path;
  int output;
  std::optional<int64_t> replica;  // None for what is collected.
};

// The collected ones come first.
absl::Status ForEachFile(const std::string& folder, const Scenario& scenario,
                         const std::vector<int>& selected,
                         absl::FunctionRef<absl::Status(const SavedFile&)> visit) {
  const auto stem_of = [&](int i) -> std::string {
    return std::filesystem::path(folder) / PercentEncoded(scenario.outputs[i].name);
  };
  for (int i : selected) {
    if (scenario.outputs[i].collect == Output::Collect::kNone) continue;
    RETURN_IF_ERROR(visit({stem_of(i) + ".npy", i}));
  }
  for (int i : selected) {
    const std::string stem = stem_of(i);
    for (int64_t replica = 0; replica < scenario.replicas; ++replica) {
      RETURN_IF_ERROR(visit({absl::StrCat(stem, ".", replica, ".npy"), i, replica}));
    }
  }
  return absl::OkStatus();
}

bool WasSavedByTpusim(const std::string& path) {
  if (!IdOfFile(path)) return false;
  const absl::StatusOr<Bytes> file = ReadBytes(path);
  // All of the one-byte types that NumPy lacks have the same header.
  const absl::StatusOr<Tensor> tensor = file.ok() ? ParseNpy(*file, DType::kS4) : file.status();
  return tensor.ok() && absl::StartsWith(file->view(), NpyHeader(tensor->shape()));
}

// The files of these outputs that an earlier run saved, and that this one does not replace.
absl::StatusOr<std::vector<std::string>> StaleFiles(const std::string& folder,
                                                    const Scenario& scenario,
                                                    const std::vector<int>& selected) {
  namespace fs = std::filesystem;
  std::set<std::string> saved;
  std::set<std::string> collected;
  for (int i : selected) {
    const Output& output = scenario.outputs[i];
    saved.insert(PercentEncoded(output.name));
    if (output.collect != Output::Collect::kNone) collected.insert(PercentEncoded(output.name));
  }
  std::vector<std::string> stale;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path stem = entry->path().stem();
    if (entry->path().extension() != ".npy" || collected.contains(stem)) continue;
    int64_t replica = 0;
    const bool of_replica = saved.contains(stem.stem()) &&
                            absl::SimpleAtoi(stem.extension().string().erase(0, 1), &replica);
    if (of_replica ? replica < scenario.replicas : !saved.contains(stem)) continue;
    if (WasSavedByTpusim(entry->path())) {
      stale.push_back(entry->path());
    } else if (replica == scenario.replicas) {
      const std::string before =
          fs::path(folder) / absl::StrCat(stem.stem().string(), ".", replica - 1, ".npy");
      REQUIRE(!IdOfFile(before) || WasSavedByTpusim(before), entry->path().string(),
              ": it would pass for one more replica of this run, and is not known to be tpusim's; "
              "move it, or give --save another folder");
    }
  }
  if (error) return FileError(folder, "list this folder", error.value());
  return stale;
}

absl::Status CommitAll(std::vector<AtomicFile>& drafts) {
  for (AtomicFile& draft : drafts) RETURN_IF_ERROR(draft.Commit());
  drafts.clear();
  return absl::OkStatus();
}

}  // namespace

absl::Status PrepareToSave(const std::string& folder, const Scenario& scenario,
                           const std::vector<int>& selected) {
  RETURN_IF_ERROR(PrepareFolder(folder));
  std::set<std::optional<FileId>> inputs = {IdOfFile(scenario.path)};
  for (const std::string& file : scenario.files) inputs.insert(IdOfFile(file));
  inputs.erase(std::nullopt);
  const auto check_not_input = [&](const std::string& path) -> absl::Status {
    REQUIRE(!inputs.contains(IdOfFile(path)), path,
            ": this is an input, and is not overwritten; give --save another folder");
    return absl::OkStatus();
  };
  std::set<std::string> collected;
  const auto check = [&](const SavedFile& file) -> absl::Status {
    REQUIRE(!collected.contains(file.path), file.path, ": output ",
            Quoted(scenario.outputs[file.output].name),
            " and a collected one would both be saved here; rename one");
    if (!file.replica) collected.insert(file.path);
    RETURN_IF_ERROR(check_not_input(file.path));
    return CheckReplaceable(file.path);
  };
  RETURN_IF_ERROR(ForEachFile(folder, scenario, selected, check));
  ASSIGN_OR_RETURN(const std::vector<std::string> stale, StaleFiles(folder, scenario, selected));
  for (const std::string& path : stale) RETURN_IF_ERROR(check_not_input(path));
  return absl::OkStatus();
}

// The files replace the old ones together, so that a full disk leaves no mix of two runs. But
// there are never more drafts than Ctrl-C can remove within a second.
absl::Status SaveOutputs(const std::string& folder, const RunResult& run,
                         const std::vector<int>& selected) {
  constexpr size_t kMaxDrafts = 10'000;
  std::vector<AtomicFile> drafts;
  const auto draft = [&](const SavedFile& file) -> absl::Status {
    if (drafts.size() == kMaxDrafts) RETURN_IF_ERROR(CommitAll(drafts));
    const Tensor& tensor =
        file.replica ? run.outputs[file.output].on(*file.replica) : run.collected.at(file.output);
    ASSIGN_OR_RETURN(drafts.emplace_back(), DraftNpy(file.path, tensor));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachFile(folder, *run.last_step.scenario, selected, draft));
  ASSIGN_OR_RETURN(const std::vector<std::string> stale,
                   StaleFiles(folder, *run.last_step.scenario, selected));
  RETURN_IF_ERROR(CommitAll(drafts));
  for (const std::string& path : stale) {
    if (std::remove(path.c_str()) != 0) return FileError(path, "remove it");
  }
  return absl::OkStatus();
}

}  // namespace tpusim
