// Which positions are real, in general: each has the id of its document, or 0 for padding. The low
// corner of a RealRegion is the fast special case.
#pragma once

#include "sim/run/step_spec.h"

namespace tpusim {

// A pred that is true where one replica's input is real. `dims` is the buffer that the input is
// padded to. Its last axes are left out where they are real throughout, so each element of the
// mask stands for a block of the input.
Tensor RealMask(const StepSpec& spec, int64_t input, int64_t replica, IntSpan dims, Worker& worker);

// Overwrites the blocks of `to` where that mask is false with those of `from`, or with its one
// element.
void CopyPadding(const Tensor& mask, const Tensor& from, const Tensor& to);

// For s32 segment ids along the last axis: each position's index in its document, and 0 in padding.
Tensor PositionsIn(const Tensor& segments);

// The length of each document, row by row, and with `by_row` the sum for each row instead.
Ints LengthsIn(const Tensor& segments, bool by_row);

}  // namespace tpusim
