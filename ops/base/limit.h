// Errors for input that is well formed but too large. They are kResourceExhausted.
#pragma once

#include "ops/base/status.h"

namespace tpusim {

template <class... Parts>
[[gnu::cold, gnu::noinline]] absl::Status OverLimit(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

}  // namespace tpusim

// Returns `OverLimit(...)` unless the condition holds.
#define REQUIRE_LIMIT(condition, ...)                          \
  do {                                                         \
    if (!(condition)) return ::tpusim::OverLimit(__VA_ARGS__); \
  } while (false)
