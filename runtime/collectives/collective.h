#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ops/cpu/loop/element_function.h"

namespace tpusim {

// The cores that meet, and each core's place among them.
struct Grouping {
  struct Place {
    int group, position;
  };
  std::vector<Ints> groups;
  std::vector<Place> places;
};

// A collective. Where cores may take different branches, equal instructions share one.
struct Collective {
  const Instruction* instruction;
  std::shared_ptr<const Grouping> grouping;
  std::optional<ElementFunction> combine;
  bool is_common = false;  // Cores may come to it from different thunks.
  Ints sources;  // Of a permute or a broadcast: whose operand each core gets, or -1 for zeros.
};

// Works out who meets whom. Shares the grouping of `previous`, if there is one and it is the same.
absl::StatusOr<Collective> MakeCollective(const Instruction& op, int64_t replicas,
                                          const Collective* previous);

}  // namespace tpusim
