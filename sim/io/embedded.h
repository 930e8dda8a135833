// Text files that cmake/embed.cmake compiles into the binary.
#pragma once

#include <map>

#include "absl/strings/string_view.h"

namespace tpusim {

using EmbeddedFiles = std::map<absl::string_view, absl::string_view>;  // By file name.

EmbeddedFiles EmbeddedConfigs();
EmbeddedFiles EmbeddedLaunchFiles();
EmbeddedFiles EmbeddedReportAssets();

}  // namespace tpusim
