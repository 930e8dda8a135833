// Where the real indices of one dimension lie, as a formula in the real sizes of the inputs.
//
// An input f32[3,4] holds 2 rows of 3 words. Reshaped to f32[12], its one dimension has the layout
// Merged(Input(rows), Input(words)), whose real runs are 0..2 and 4..6:
//
//   [a,b,c,P, d,e,f,P, P,P,P,P]
#pragma once

#include <memory>
#include <optional>

#include "ops/ir/attributes.h"

namespace tpusim {

struct DimLayout;
using DimLayoutPtr = std::shared_ptr<const DimLayout>;

// A dimension of an input that has a real size.
struct RaggedDim {
  enum class Role : uint8_t {
    kPlain,
    kRows,    // Its indices have lengths of their own,
    kPerRow,  // in such a dimension.
  };
  int id = 0;
  Role role = Role::kPlain;
  bool left = false;  // The padding comes first.
  double share = 1;   // Of the padded size that is real, on average.
};

struct DimLayout {
  enum class Kind : uint8_t {
    kWhole,  // No padding. It occurs only as a part: a whole dimension has a null layout.
    kInput,
    kSliced,
    kPadded,
    kWindowed,
    kJoined,    // The parts end to end.
    kMerged,    // The parts as dimensions, in row-major order.
    kMajor,     // The numbers of the equal chunks that the part is cut into,
    kMinor,     // and the indices within one.
    kGathered,  // The part once for each member of a group.
    kBoth,      // Real where all parts are.
    kLongest,   // The part as the longest row has it, since the rows are gone.
  };

  Kind kind = Kind::kWhole;
  int64_t size = 0;  // With the padding.
  std::vector<DimLayoutPtr> parts;
  bool bounded = false;  // In a dynamic program, where the parts lie at their real sizes.
  RaggedDim input;
  SliceDim slice;
  PadDim pad;
  WindowDim window;

  // `Make` works out the rest.

  // Whether the formula is sure to hold. One program cannot tell x[:7] from x[:-1], or VALID from
  // SAME, so most formulas with attributes are only the likely reading.
  bool exact = true;
  bool left = false;
  bool carries_rows = false;
  bool varies_by_row = false;
  absl::InlinedVector<int, 2> dimensions;  // The ids that it depends on.
  double share = 1;
  int depth = 0;
  size_t fingerprint = 0;

  // Simplifies it too. Null if it has no padding, or has grown too deep to be worth following.
  static DimLayoutPtr Make(DimLayout layout);

  // As a part of another: `layout`, or else a whole dimension of that size.
  static DimLayoutPtr OrWhole(const DimLayoutPtr& layout, int64_t size);
};

inline bool SameLayout(const DimLayoutPtr& a, const DimLayoutPtr& b) {
  return a == b || (a && b && a->fingerprint == b->fingerprint);
}

struct Run {
  int64_t start = 0;
  int64_t length = 0;
  bool operator==(const Run&) const = default;
};

using Runs = std::vector<Run>;  // Ascending, with gaps between them.

int64_t TotalLength(const Runs& runs);

// The real sizes that a layout is evaluated at: a replica's, or those of one of its rows.
struct RealSizes {
  Ints sizes;     // By id.
  Ints longest;   // The same, but with the replica's longest row.
  Ints starts;    // By id, if the real run begins here and not in a corner, as a packed one may; or
                  // -1.
  int rows = -1;  // If this is an id, only index `row` of it counts as real.
  int64_t row = 0;
  int64_t member = 0;  // The replica's position in the group that it was gathered from.
};

// `count` is how many indices are real, over all rows, if something knows that better than the
// formula. Fails only if they may then lie in more than one way.
std::optional<Runs> RealRuns(const DimLayout& layout, const RealSizes& sizes,
                             std::optional<int64_t> count = std::nullopt);

}  // namespace tpusim
