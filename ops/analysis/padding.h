// The one analysis of where padding lies. It follows the ragged dimensions of the parameters
// through each op's `DimMap`, and through loops, branches and collectives. `run` cuts results by
// it, `check` tells a result's own padding by it, and `estimate` counts wasted work by it.
//
//   x = f32[3,8] parameter(0)        rows, words
//   t = f32[8,3] transpose(x)        words, rows
//   s = f32[4,3] slice(t), [0:8:2]   Sliced(words), rows
//   y = f32[4,3] all-reduce(s)       the same, but of every replica in the group
#pragma once

#include "ops/analysis/dim_layout.h"
#include "ops/ir/module.h"

namespace tpusim {

// Whose real sizes a dimension has, where they are not the replica's own.
struct Owner {
  enum class Kind : uint8_t {
    kSender,  // One other replica's.
    kGroup,   // It holds the positions of all in a group; of who knows whom, if `groups` is empty.
    kMixed,   // Those of different replicas have met.
  };
  Kind kind = Kind::kMixed;
  Ints senders;  // By replica.
  CoreLists groups;

  bool operator==(const Owner&) const = default;
};

inline bool SameOwner(const std::shared_ptr<const Owner>& a,
                      const std::shared_ptr<const Owner>& b) {
  return a == b || (a && b && *a == *b);
}

// A null layout has no padding, as far as data flow shows: zeros(n) depends on n by its shape
// alone.
struct PaddedDim {
  DimLayoutPtr layout;
  std::shared_ptr<const Owner> owner;

  double share() const { return layout ? layout->share : 1; }
};

using PaddedDims = absl::InlinedVector<PaddedDim, 4>;

// `entry` is inlined. A parameter that is not listed, or is listed without dimensions, has no
// padding. `replicas` counts the different sets of real sizes: it is 1 where all cores share one.
ValueMap<PaddedDims> FollowPadding(const Computation& entry,
                                   absl::Span<const PaddedDims> parameters, int64_t replicas);

// Of the arithmetic of `op`, the part that is done on real data.
double RealWorkShare(const Instruction& op, absl::FunctionRef<const PaddedDims&(Value)> dims_of);

// A parameter's dimension of that padded size.
PaddedDim InputDim(const RaggedDim& input, int64_t size);

}  // namespace tpusim
