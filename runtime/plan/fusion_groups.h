#pragma once

#include <optional>
#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// Which instructions share a kernel. All vectors are by instruction id.
struct FusionGroups {
  static constexpr int kNone = -1;

  // The id that names the instruction's group; kNone for dead code and for views that are only read
  // through.
  std::vector<int> group;

  // What kind of fusion the instruction needs, if it has no kernel of its own.
  std::vector<std::optional<FusionKind>> kind;

  // Whether something outside its group reads the instruction.
  std::vector<bool> escapes;

  // Every fusion that reads a view gets a copy of it, and of the views that it `continues`.
  std::vector<bool> is_view;
  std::vector<bool> continues;
};

// Groups never span two stages.
FusionGroups FindFusionGroups(const Computation& computation, const std::vector<int>& stages);

}  // namespace tpusim
