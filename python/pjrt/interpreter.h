// What the plug-in asks of Python. Any thread may call these, with or without the GIL.
#pragma once

#include <string>

#include "sim/launch/program.h"

namespace tpusim::pjrt {

struct Partitioned {
  ProgramSource source;
  int64_t replicas = 1;
  Ints device_ids;                // In the order in which Execute lists their arguments.
  std::string device_assignment;  // A DeviceAssignmentProto.
  std::string optimized_program;  // An HloModuleProtoWithConfig.
};

// From StableHLO and a CompileOptionsProto.
absl::StatusOr<Partitioned> Partition(absl::string_view module, absl::string_view options);

// "train.py:17": where the script is, on this thread.
std::string ScriptLine();

// Runs the handlers of signals that have come. If one raises, as Ctrl-C's does, its exception is
// raised again once the script goes on.
bool ScriptInterrupted();

}  // namespace tpusim::pjrt
