// Compares what a scenario does with its `expect`.
#pragma once

#include <string>
#include <vector>

#include "sim/formats/json_editor.h"
#include "sim/scenario/reader.h"

namespace tpusim {

struct Mismatch {
  std::string message;
  JsonEdits update;  // What would make it pass. Empty for what must never be recorded.
};

// `root` is the JSON of the scenario at `path`, and has an `expect`. A scenario that cannot be read
// is an error unless it expects one; a run that fails is a mismatch.
absl::StatusOr<std::vector<Mismatch>> FindMismatches(const Json& root, const std::string& path,
                                                     const ReadOptions& read,
                                                     const PodOptions& pod);

}  // namespace tpusim
