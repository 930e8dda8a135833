#pragma once

#include <cstddef>

#include "ops/base/ints.h"

namespace tpusim {

// For a loop that is at run `i` of those at `offsets`: the processor cannot foresee where the later
// ones start.
inline void PrefetchRunAhead(const std::byte* data, int64_t width, IntSpan offsets, size_t i,
                             int64_t run) {
  constexpr size_t kAhead = 12;
  constexpr int64_t kCacheLine = 64;
  if (i + kAhead >= offsets.size()) return;
  for (int64_t at = 0; at < std::min(run * width, 4 * kCacheLine); at += kCacheLine)
    __builtin_prefetch(data + offsets[i + kAhead] * width + at);
}

}  // namespace tpusim
