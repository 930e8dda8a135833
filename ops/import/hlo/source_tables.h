#pragma once

#include "absl/container/flat_hash_map.h"
#include "ops/import/hlo/lexer.h"
#include "ops/ir/module.h"

namespace tpusim {

// The tables of files and stack frames that debug_info prints before the computations.
class SourceTables {
 public:
  void Parse(Lexer& lexer);

  // Reads a `metadata` attribute into what it tells of an instruction's origin.
  void ParseMetadata(Lexer& lexer, Origin& origin);

 private:
  absl::flat_hash_map<int64_t, std::string> files_;
  absl::flat_hash_map<int64_t, std::string> locations_;
  absl::flat_hash_map<int64_t, int64_t> frames_;
};

}  // namespace tpusim
