#pragma once

#include "sim/hardware/slice.h"

namespace tpusim {

// Where and how a program runs.
struct Target {
  Slice slice;
  int64_t replicas = 1;
  bool highest_precision = false;

  // The slice's device for each core of the program. EstimateModule fills it in: a partitioned
  // program lies as JAX would lay its mesh, and any other in the slice's own order.
  Ints devices;

  absl::string_view precision() const { return highest_precision ? "highest" : "default"; }
};

}  // namespace tpusim
