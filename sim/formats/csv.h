#pragma once

#include <filesystem>

#include "ops/base/ints.h"
#include "ops/base/status.h"

namespace tpusim {

// The lengths in one column of a table whose cells are separated by commas, semicolons or tabs.
// `column` is matched in any letter case, and rows above the header are skipped, as are comments
// and a last row that totals the others. It may be empty for a table of one column, and for a plain
// list of numbers on one line or many. Errors name the line.
absl::StatusOr<Ints> ParseLengths(absl::string_view text, absl::string_view column);

// The same from a file. Errors name it too.
absl::StatusOr<Ints> ReadLengths(const std::filesystem::path& path, absl::string_view column);

}  // namespace tpusim
