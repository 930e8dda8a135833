// What a dry run still computes. In
//
//   def step(weights, count): return weights - gradient(weights), count + 1
//
// the weights are large and have no values, but the count is known, and so is the second result.
#pragma once

#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// Whether a dry run keeps values of this shape, on so many devices.
bool IsSmall(const Shape& shape, int64_t devices);

// A module that takes some of another's parameters and gives some of its results.
struct ModulePart {
  Module module;
  Ints parameters;
  Ints results;

  static ModulePart Whole(const Module& module);
};

// The results that follow from the known parameters by way of small values alone. The module has
// no entry if there is nothing to run.
absl::StatusOr<ModulePart> KnownPart(const Module& module, int64_t devices,
                                     const std::vector<bool>& known_parameters);

}  // namespace tpusim
