#pragma once

#include "absl/container/flat_hash_set.h"
#include "ops/builder/builder.h"

namespace tpusim {

// A builder that simplifies each instruction as it comes, and reuses one that it already has. No
// rule changes a result's bits.
class Simplifier : public Builder {
 protected:
  Values Emit(Instruction instruction) override;

 private:
  struct Hash {
    size_t operator()(const Instruction* instruction) const;
  };
  struct Equal {
    bool operator()(const Instruction* a, const Instruction* b) const;
  };

  // Each returns what stands for `op`, or null.
  Value Simplify(const Instruction& op);
  Value SimplifyReshape(const Instruction& op);
  Value SimplifyBroadcast(const Instruction& op);
  Value SimplifyTranspose(const Instruction& op);
  Value SimplifyPad(const Instruction& op);
  Value SinkBroadcasts(const Instruction& op);

  absl::flat_hash_set<const Instruction*, Hash, Equal> known_;
};

}  // namespace tpusim
