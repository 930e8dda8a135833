#pragma once

#include <vector>

#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/attributes.h"
#include "ops/tensor/view.h"

namespace tpusim {

// A dense result as boxes cut from other tensors. It is written front to back in pieces that fit
// the cache, each piece from all the boxes that reach into it, so memory is passed over once.
//
// Padding a 2 x 2 matrix x by a row above and a column on the right makes three boxes:
//
//   0 0 0     the fill value as 1 x 3, at (0, 0)
//   x x 0     x, at (1, 0)
//   x x 0     the fill value as 2 x 1, at (1, 2)
class BoxList {
 public:
  explicit BoxList(const Shape& result);

  // Puts a view of sources[source] at `corner`, with its elements `steps` apart (default 1).
  void Add(int source, View from, IntSpan corner, IntSpan steps = {});

  // Adds source 0, and around it the element of source 1 at `fill_offset`.
  void AddPadded(View from, absl::Span<const PadDim> padding, int64_t fill_offset = 0);

  // For a result that is written often: if it is small, its copies are worked out now.
  void PrepareCopies();

  void Write(std::byte* result, absl::Span<std::byte* const> sources, Worker& worker) const;

 private:
  struct Box {
    int source;
    View from;
    Dims corner;
    Dims steps;
  };
  bool Interleave(std::byte* result, absl::Span<std::byte* const> sources, Worker& worker) const;
  void WritePiece(int dim, int64_t outer, int64_t first, int64_t limit, std::byte* result,
                  absl::Span<std::byte* const> sources) const;

  int width_;
  View layout_;
  std::vector<Box> boxes_;
  std::vector<BoxCopy> prepared_;
  int64_t min_piece_ = 1;  // In elements.
};

// Covers what lies in `outer` but around the box `inner` at `corner`, with two boxes for each
// dimension. Some may be empty.
void ForEachBoxAround(IntSpan outer, IntSpan corner, IntSpan inner,
                      absl::FunctionRef<void(IntSpan corner, IntSpan dims)> visit);

// A dense copy of a view of `tensor`.
Tensor Materialize(const Tensor& tensor, const View& view, Worker& worker);

// The same, but without copying what already is dense.
Tensor Densify(const Tensor& tensor, const View& view, Worker& worker);

// HLO's pad, of a view of `tensor`.
Tensor PadView(const Tensor& tensor, const View& view, absl::Span<const PadDim> padding,
               const Tensor& value, Worker& worker);

Tensor Filled(IntSpan dims, const Tensor& value, Worker& worker);

// `parts` agree in every dimension but `axis`.
Tensor Concatenate(absl::Span<const Tensor> parts, int64_t axis, Worker& worker);

}  // namespace tpusim
