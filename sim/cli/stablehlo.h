#pragma once

#include "sim/scenario/reader.h"

namespace tpusim {

// A StableHloConverter that asks the Python package: the one that was installed with this
// executable, or else that of the `python3` on the PATH.
absl::StatusOr<std::string> ConvertInPython(absl::string_view module, bool partition);

}  // namespace tpusim
