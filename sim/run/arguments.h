#pragma once

#include "sim/run/step_spec.h"

namespace tpusim {

// Checks that every input has data and sizes, and that one replica's inputs fit in memory.
absl::Status CheckExecutable(const StepSpec& spec, int64_t max_memory);

// Pads each input for its parameter when a core asks for it. `generated` keeps, by input, the
// values of a `fill` or `random` of fixed shape from step to step.
std::vector<Argument> MakeArguments(const StepSpec& spec, const Carried& carried,
                                    std::vector<Tensor>& generated, Worker& worker);

}  // namespace tpusim
