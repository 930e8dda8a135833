#pragma once

#include "sim/cli/options.h"

namespace tpusim {

struct Invocation {
  enum class Command : uint8_t {
    kRun,
    kTest,
    kInspect,
    kCheck,
    kEstimate,
    kBuckets,
    kLaunch,
    kPrint
  };
  Command command = Command::kPrint;
  Options options;
  std::string text;  // For kPrint: the help or the version.
};

// `arguments` lack the program's name. Flags change a copy of `defaults`.
absl::StatusOr<Invocation> ParseFlags(std::vector<std::string> arguments, const Options& defaults);

}  // namespace tpusim
