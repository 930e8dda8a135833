// Programs that find the instruction to blame. Each is the user's program with labels carried along
// beside its values, as ordinary HLO. So it runs on the ordinary engine, through loops and
// collectives.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "sim/run/step_spec.h"

namespace tpusim {

using Place = std::shared_ptr<const Origin>;

// Labels are s32, and where several meet the smallest goes on.
struct Label {
  // Below kOwnPadding, a label is the number of the instruction where padding entered a real value.

  // Changed, but at a position that is padding. If a window has brought the change there, and the
  // analysis has only a likely reading of which windows are real, that op's number is added.
  static constexpr int64_t kOwnPadding = 1 << 29;
  // Plus the number of what put it at a real position.
  static constexpr int64_t kMoved = 2 * kOwnPadding;
  // Plus the number of where a change was first seen.
  static constexpr int64_t kUntraced = 3 * kOwnPadding;
  static constexpr int64_t kUnchanged = std::numeric_limits<int32_t>::max();
};

struct BlameProgram {
  ComputationPtr entry;  // It gives a label for each element of the original results.
  std::vector<Place> places = {nullptr};  // By number. No instruction has 0.

  // Null for a label that blames nothing.
  Place PlaceOf(int64_t label) const;

  // The label that blames `op`.
  int64_t Number(const Instruction& op);
};

// Runs `entry`, which is an inlined form of the spec's program, on plain and on poisoned arguments
// side by side. After the plain ones it takes the poisoned one of each of `poisoned`.
absl::StatusOr<BlameProgram> BlameForPadding(const Computation& entry, const StepSpec& spec,
                                             IntSpan poisoned);

// Labels what is not finite with the instruction that first made it so. With `culprits`, the label
// is instead the replica on which one of these instructions did.
using Culprits = absl::flat_hash_set<const Origin*>;
absl::StatusOr<BlameProgram> BlameForNonFinite(const Computation& entry,
                                               const Culprits& culprits = {});

}  // namespace tpusim
