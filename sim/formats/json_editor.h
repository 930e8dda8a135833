#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/base/status.h"

namespace tpusim {

// Keys, and indices in decimal, from the root down.
using JsonPath = std::vector<std::string>;
using JsonEdits = std::map<JsonPath, std::string>;

// `text` with new JSON in place of the values at some paths. Every other byte stays, and the
// comments inside an old value go in front of the new one.
absl::StatusOr<std::string> EditJson(absl::string_view text, const JsonEdits& edits);

}  // namespace tpusim
