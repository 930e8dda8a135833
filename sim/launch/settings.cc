#include "sim/launch/settings.h"

#include <nlohmann/json.hpp>

#include "sim/io/atomic_file.h"

namespace tpusim {
namespace {

// Of the settings and the journal. The command and the Python package may be installed apart.
constexpr int kFormat = 1;

std::string PathIn(const std::string& folder) { return folder + "/settings"; }

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PodOptions, threads, max_iterations, max_memory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchSettings, folder, tpu, directory, dry_run,
                                   highest_precision, keeps_timeline, pod)

// CBOR, because a path need not be UTF-8.
absl::Status LaunchSettings::Save() const {
  std::string bytes;
  nlohmann::json::to_cbor({{"format", kFormat}, {"settings", *this}}, bytes);
  return WriteFile(PathIn(folder), bytes);
}

absl::StatusOr<LaunchSettings> LaunchSettings::Load(const std::string& folder) {
  ASSIGN_OR_RETURN(const Bytes bytes, ReadBytes(PathIn(folder)));
  const nlohmann::json stored = nlohmann::json::from_cbor(bytes.view());
  REQUIRE(stored.at("format") == kFormat,
          "the tpusim command and this Python's tpusim package are of different versions");
  return stored.at("settings").get<LaunchSettings>();
}

}  // namespace tpusim
