// The .npy files of `run --save`: NAME.REPLICA.npy, and NAME.npy for what is collected.
#pragma once

#include "sim/run/simulation.h"

namespace tpusim {

// Makes the folder, and checks that each file can be written without losing an input or another.
absl::Status PrepareToSave(const std::string& folder, const Scenario& scenario,
                           const std::vector<int>& selected);

// Also removes what an earlier run saved of these outputs, such as further replicas.
absl::Status SaveOutputs(const std::string& folder, const RunResult& run,
                         const std::vector<int>& selected);

}  // namespace tpusim
