// What `tpusim launch` tells the plug-in in each process of its command.
#pragma once

#include <string>

#include "runtime/exec/pod.h"

namespace tpusim {

// Names the folder through which the command line and the plug-in talk.
inline constexpr const char* kLaunchVariable = "TPUSIM_LAUNCH";

struct LaunchSettings {
  std::string folder;
  std::string tpu;
  std::string directory;  // What `tpu` is relative to, if it is a file.
  bool dry_run = false;
  bool highest_precision = false;
  bool keeps_timeline = false;  // The order of the calls, and the programs' text.
  PodOptions pod;               // Its threads and limits.

  absl::Status Save() const;
  static absl::StatusOr<LaunchSettings> Load(const std::string& folder);
};

}  // namespace tpusim
