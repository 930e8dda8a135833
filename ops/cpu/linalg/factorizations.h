#pragma once

#include "absl/strings/string_view.h"

namespace tpusim {

// Whether there is a kernel for the custom call with this target.
bool IsFactorization(absl::string_view target);

}  // namespace tpusim
