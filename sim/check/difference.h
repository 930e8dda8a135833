#pragma once

#include <optional>

#include "runtime/exec/pod.h"

namespace tpusim {

struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-6;
};

// The element of an output that is furthest off.
struct Difference {
  int output = 0;
  int64_t replica = 0;
  int64_t element = 0;
  // Not finite where a number has become NaN or infinite, or the shape has changed.
  double size = 0;
};

// Both pass over the elements where the pred `ignored` is true, if it has tensors.

// NaN equals NaN.
std::optional<Difference> Compare(const PerReplica& before, const PerReplica& after,
                                  const PerReplica& ignored, Tolerance tolerance);

// The first element that is NaN or infinite.
std::optional<Difference> FindNonFinite(const PerReplica& value, const PerReplica& ignored = {});

}  // namespace tpusim
