#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// How cores are numbered: core = replica * partitions + partition.
struct CoreGrid {
  int64_t cores = 1;
  int64_t partitions = 1;
};

// A collective's groups, or a permute's pairs, as core numbers. XLA reads the same list in four
// ways, depending on channel_id and use_global_device_ids.
absl::StatusOr<CoreLists> ResolveGroups(const Instruction& collective, const CoreGrid& grid);

}  // namespace tpusim
