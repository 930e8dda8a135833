#pragma once

#include <string>
#include <vector>

#include "runtime/collectives/transport.h"
#include "sim/cli/options.h"

namespace tpusim {

inline constexpr int kBadInput = 2;
inline constexpr const char* kOutOfMemory =
    "the host is out of memory; a lower --max-memory names what needs it";

// Runs the command that `arguments` (without the program's name) spell, and gives the exit status.
// Flags change a copy of `defaults`.
int RunCommandLine(std::vector<std::string> arguments, const Options& defaults, Terminal& terminal);

// The same as a process does it: on the standard streams, and ended by Ctrl-C. If `join` gives a
// transport, this is one of several processes, and only the first of them speaks.
using JoinJob = absl::StatusOr<std::unique_ptr<Transport>> (*)();
int Main(std::vector<std::string> arguments, JoinJob join = nullptr);

}  // namespace tpusim
