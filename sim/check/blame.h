// Programs that find the instruction to blame. Each is the user's program with labels carried along
// beside its values, as ordinary HLO. So it runs on the ordinary engine, through loops and
// collectives, in memory that does not grow with the replicas.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ops/ir/module.h"

namespace tpusim {

using Place = std::shared_ptr<const Origin>;

// Labels are s32, and where several meet the least goes on.
struct Label {
  // Below kOwnPadding, a label is the number of the instruction where padding entered a real value.

  // Changed, but at a position that is padding.
  static constexpr int64_t kOwnPadding = 1 << 29;
  // Plus the number of what put it at a real position.
  static constexpr int64_t kMoved = 2 * kOwnPadding;
  // Plus the number of where a change was first seen.
  static constexpr int64_t kUntraced = 3 * kOwnPadding;
  static constexpr int64_t kUnchanged = std::numeric_limits<int32_t>::max();
};

struct BlameProgram {
  ComputationPtr entry;        // It gives labels for each of the original results.
  bool gives_scalars = false;  // One label for a whole result, not one for each element.
  std::vector<Place> places;

  // Null for a label that blames nothing.
  Place PlaceOf(int64_t label) const;

  // The label that blames `op`.
  int64_t Number(const Instruction& op);
};

// Runs `entry`, which is inlined, on plain and on poisoned arguments side by side. After the plain
// ones it takes two for each of `padded`: the poisoned one, and a pred that is true in the padding.
// Padding that mixes in and is masked later changes nothing, so its label ends there.
absl::StatusOr<BlameProgram> BlameForPadding(const Computation& entry, IntSpan padded);

// Takes the same arguments, and gives for each result a pred that is true in its own padding.
absl::StatusOr<ComputationPtr> PaddingOfResults(const Computation& entry, IntSpan padded);

// Labels what is not finite with the instruction that first made it so. With `culprits`, the label
// is instead the replica on which one of these instructions did.
using Culprits = absl::flat_hash_set<const Origin*>;
absl::StatusOr<BlameProgram> BlameForNonFinite(const Computation& entry,
                                               const Culprits& culprits = {});

// Runs two programs of the same structure, on their arguments one after the other. Each result is a
// scalar: the first instruction behind it whose value differs, of those that should not. With
// `only_collectives`, that is what all replicas agree on, and else the first real position of
// whatever is computed.
absl::StatusOr<BlameProgram> BlameForDifference(const Computation& first, const Computation& second,
                                                bool only_collectives);

}  // namespace tpusim
