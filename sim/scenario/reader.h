#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runtime/exec/pod.h"
#include "sim/formats/json.h"
#include "sim/scenario/scenario.h"

namespace tpusim {

// 80% of the memory of this machine or of its cgroup, and at most what `ulimit -v` leaves.
int64_t DefaultMaxMemory();

// Gives HLO text. With `partition` it is one device's program, and otherwise the module as it is.
using StableHloConverter =
    std::function<absl::StatusOr<std::string>(absl::string_view module, bool partition)>;

struct ReadOptions {
  // These override the scenario's own.
  std::string tpu;
  std::string precision;
  std::optional<int64_t> replicas;
  std::optional<int64_t> steps;

  int64_t max_memory = std::numeric_limits<int64_t>::max();

  // The files that the command will write. To name one is an error, and kAlreadyExists.
  std::vector<std::string> destinations;

  // Takes HLO whose constants were left out, which can be estimated but not run.
  bool shapes_only = false;

  // Without it StableHLO is refused.
  StableHloConverter convert_stablehlo;

  // Stand-ins for files, by the path that the scenario gives. Tensors are used without a copy.
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> texts;
  std::map<std::string, HloFile> parsed;  // HLO that an earlier scenario has read and compiled.
};

// The JSON in the `text` of the file at `path`. Should it be a trace, its events are left out.
absl::StatusOr<Json> ParseScenarioJson(const Bytes& text, const std::string& path,
                                       const ReadOptions& options);

// Refuses a file that is to be read if it is one of `options.destinations`.
absl::Status CheckNotOverwritten(const std::string& path, const ReadOptions& options);

// Errors start with `path`, and the files that the scenario names are found beside it. An input
// may lack a source: that is an error only once a step is executed.
absl::StatusOr<Scenario> ReadScenario(const Json& root, const std::string& path,
                                      const ReadOptions& options);
absl::StatusOr<Scenario> LoadScenario(const std::string& path, const ReadOptions& options);

// HLO text or StableHLO, which alone can be partitioned. Errors start with `path`.
absl::StatusOr<Module> ParseHlo(absl::string_view text, const std::string& path,
                                const ReadOptions& options, bool partition = false);
absl::StatusOr<Module> LoadHlo(const std::string& path, const ReadOptions& options = {},
                               bool partition = false);

}  // namespace tpusim
