#pragma once

#include "sim/buckets/buckets.h"
#include "sim/run/step_spec.h"
#include "sim/scenario/reader.h"

namespace tpusim {

// A dimension's name, or else "x:1" for dimension 1 of the input x.
std::string DimensionLabel(const Scenario& scenario, int dimension);

// Adds one step's real sizes of a dimension, which are padded together.
void AddStep(const StepSpec& spec, int dimension, Lengths& lengths);

// The sizes of a ragged dimension in every step. The name may be empty if there is only one.
absl::StatusOr<Lengths> ScenarioLengths(Scenario scenario, absl::string_view dimension,
                                        const PodOptions& options);

// By the end of its name, a scenario (.json), a vector (.npy), or else a table or a plain list.
// `column` names a table's column or a scenario's dimension.
absl::StatusOr<Lengths> LoadLengths(const std::string& path, absl::string_view column,
                                    const ReadOptions& read, const PodOptions& pod);

}  // namespace tpusim
