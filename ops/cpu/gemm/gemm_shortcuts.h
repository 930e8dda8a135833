// Padding makes much of a product redundant. Padded rows are mostly alike, so the first stands for
// the rest; and their gradients are zero, so they add nothing to a weight's gradient. Both are seen
// in the data, and neither changes a result: 0 x infinity is still computed.
//
// With 2 real rows of 5, the rows of x are [r0, r1, p, p, p]. x w computes three rows and copies
// the last one twice. The rows of the gradient g are [g0, g1, 0, 0, 0], so x' g sums two terms, not
// five.
#pragma once

#include "ops/cpu/gemm/gemm.h"

namespace tpusim {

// Some positions along one index of a product, in order.
class Selection {
 public:
  struct Run {
    int64_t first, count;
    int64_t before;  // How many the earlier runs hold.
  };

  void Keep(int64_t first, int64_t count);

  absl::Span<const Run> runs() const { return runs_; }
  int64_t size() const { return runs_.empty() ? 0 : runs_.back().before + runs_.back().count; }
  int64_t CountBelow(int64_t position) const;

  // Writes the offsets in `walk` of the kept positions number `first` to `first + count - 1`.
  void Offsets(const View& walk, int64_t first, int64_t count, int64_t* out) const;

 private:
  absl::InlinedVector<Run, 4> runs_;
};

// Each of these takes one matrix of the batch.

// The rows of a that differ from the one before.
Selection DistinctRows(const Gemm& gemm, const std::byte* a);

// Fills each other row of c with a copy of the one before.
void RepeatRows(const Gemm& gemm, const Selection& distinct, std::byte* c);

// The positions along the depth, but for those where a or b is all zeros and the other is finite.
Selection NonzeroTerms(const Gemm& gemm, const std::byte* a, const std::byte* b);

}  // namespace tpusim
