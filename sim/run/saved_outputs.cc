#include "sim/run/saved_outputs.h"

#include <filesystem>
#include <set>

#include "absl/functional/function_ref.h"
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
  std::set<std::string> collected;
  return ForEachFile(folder, scenario, selected, [&](const SavedFile& file) -> absl::Status {
    REQUIRE(!collected.contains(file.path), file.path, ": output ",
            Quoted(scenario.outputs[file.output].name),
            " and a collected one would both be saved here; rename one");
    if (!file.replica) collected.insert(file.path);
    REQUIRE(!inputs.contains(IdOfFile(file.path)), file.path,
            ": this is an input, and is not overwritten; give --save another folder");
    return CheckReplaceable(file.path);
  });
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
  return CommitAll(drafts);
}

}  // namespace tpusim
