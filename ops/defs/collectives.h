#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// That a collective's groups, or a permute's pairs, list each of `count` replicas as they should.
absl::Status CheckCoreLists(Opcode opcode, absl::Span<const Ints> lists, int64_t count);

// The cores that a module's collectives list, for one that states no count. At least 1.
int64_t CoresInGroups(const Module& module);

}  // namespace tpusim
