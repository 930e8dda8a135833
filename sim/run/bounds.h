// From the real sizes of a step to its padded shapes.
#pragma once

#include "sim/run/step_spec.h"

namespace tpusim {

// The dimensions that `shape` has in front of its last `rank`: none, or pmap's 1. Otherwise -1.
inline int LeadingDims(const Shape& shape, size_t rank) {
  const int leading = shape.rank() - static_cast<int>(rank);
  return leading == 0 || (leading == 1 && shape.dims[0] == 1) ? leading : -1;
}

// By each dimension's `pad_to`.
absl::StatusOr<std::vector<Shape>> PadByPolicy(const StepSpec& spec);

// To the parameters of an HLO module, or an error that says why the step does not fit them.
absl::StatusOr<std::vector<Shape>> PadToParameters(const StepSpec& spec, const Module& module);

}  // namespace tpusim
