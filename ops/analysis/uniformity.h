#pragma once

#include <map>
#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// Finds the values that are equal on all replicas, whatever the data: weights, a gradient once it
// has been summed over all cores, and so the update too. These are computed and stored once.
class Uniformity {
 public:
  using Flags = std::vector<bool>;

  explicit Uniformity(int64_t replicas) : replicas_(replicas) {}

  const ValueMap<bool>& Of(const Computation& computation, const Flags& uniform_parameters);

  // Whether all replicas take the same way through a while or a conditional that has collectives.
  // Then uniform work inside it is shared too.
  bool RunsInStep(const Instruction& control, const ValueMap<bool>& uniform);

  static Flags FlagsOf(ValueSpan values, const ValueMap<bool>& uniform);

 private:
  using Key = std::pair<const Computation*, Flags>;

  Flags Results(const Instruction& op, const ValueMap<bool>& uniform);
  Flags LoopState(const Instruction& loop, const ValueMap<bool>& uniform);
  Flags Settle(const Computation& body, const Flags& initial);

  int64_t replicas_;
  std::map<Key, ValueMap<bool>> known_;
  std::map<Key, Flags> settled_;
};

// A collective, or control flow around one.
bool NeedsOtherCores(const Instruction& op);

}  // namespace tpusim
