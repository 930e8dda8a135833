#pragma once

#include "absl/container/flat_hash_map.h"
#include "ops/import/hlo/lexer.h"

namespace tpusim {

// The tables of files and stack frames that debug_info prints before the computations.
class SourceTables {
 public:
  void Parse(Lexer& lexer);

  // Reads a `metadata` attribute, and returns "file:line" or nothing.
  std::string ParseMetadata(Lexer& lexer);

 private:
  absl::flat_hash_map<int64_t, std::string> files_;
  absl::flat_hash_map<int64_t, std::string> locations_;
  absl::flat_hash_map<int64_t, int64_t> frames_;
};

}  // namespace tpusim
