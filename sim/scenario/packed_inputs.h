#pragma once

#include "sim/scenario/scenario.h"
#include "sim/scenario/tensor_reader.h"

namespace tpusim {

// Packs the documents of a `per_row` dimension into rows, as a loader does before it forms batches.
// The dimension then has `segments`, and its inputs hold the packed rows.
absl::Status PackInputs(int dimension, Scenario& scenario, TensorReader& tensors);

}  // namespace tpusim
