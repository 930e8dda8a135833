#pragma once

#include "tests/support/run_program.h"

namespace tpusim {

// A program with views, fusions, products, reductions, indexing, control flow, collectives and
// ragged dimensions. Sums are only ever over small whole numbers, so their order does not matter
// and a right result is right to the last bit.
struct RandomProgram {
  static absl::StatusOr<RandomProgram> Make(uint64_t seed);

  Module module;
  ReplicaValues arguments;
  TestSettings settings;
};

}  // namespace tpusim
