#pragma once

#include <optional>

#include "ops/builder/builder.h"

namespace tpusim {

// If `op` is a long scan: the same as scans of blocks, each then combined with the total of the
// blocks before it. A running f32 total would drift, and stops growing at 2^24 times its terms.
std::optional<Value> ExpandLongScan(const Instruction& op, Builder& b);

}  // namespace tpusim
