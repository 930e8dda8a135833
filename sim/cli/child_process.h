// A command that runs in this process's place, as under `time`.
#pragma once

#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "ops/base/status.h"

namespace tpusim {

// Runs `command` on this process's streams, with `variables` added to the environment. Gives its
// exit status as a shell does.
absl::StatusOr<int> RunChild(std::vector<std::string> command,
                             const std::map<std::string, std::string>& variables);

// While a child runs, a signal to end is for it to act on. Says whether one runs.
bool PassToChild(const siginfo_t& signal);

}  // namespace tpusim
