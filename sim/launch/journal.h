// What the processes of a launch compile and call. Each writes to files of its own as things
// happen, so nothing is lost when one is killed.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ops/base/ints.h"
#include "sim/io/file.h"
#include "sim/launch/settings.h"

namespace tpusim {

// An argument as the script passed it, before sharding.
struct ArgumentInfo {
  std::string name;   // "batch['tokens']".
  std::string dtype;  // "int32", or "weak float32" for a Python number.
  Ints dims;
  std::string sharding;

  bool operator==(const ArgumentInfo&) const = default;
};

struct FunctionInfo {
  std::string name;
  std::string source;       // Where it is defined.
  bool is_builtin = false;  // One of JAX's own, as when an op runs outside any jit.
  std::vector<ArgumentInfo> arguments;
};

struct Compilation {
  FunctionInfo function;
  int64_t devices = 1;
  double step_seconds = 0;
  int64_t peak_bytes = 0;
  std::vector<std::string> unpriced;
  std::string hlo;  // If the timeline is kept.
};

// Calls of one compilation: in a row if the timeline is kept, and otherwise all of them.
struct Calls {
  static constexpr int64_t kTransfers = -1;  // Arrays were put on a device; no program ran.

  int64_t compilation = kTransfers;
  int64_t count = 0;
  int64_t peak_bytes = 0;  // On the fullest device, with all arrays that were alive.
};

// The script read an array that a dry run had not computed.
struct UncomputedRead {
  std::string line;
  std::string shape;
};

struct Journal {
  std::vector<Compilation> compilations;
  std::vector<Calls> calls;
  std::vector<UncomputedRead> reads;

  // Those of all processes, in the order in which they started.
  static Journal Load(const std::string& folder);
};

class JournalWriter {
 public:
  static absl::StatusOr<JournalWriter> Create(const LaunchSettings& settings);

  // Gives the compilation's number.
  absl::StatusOr<int64_t> Add(const Compilation& compilation);
  absl::Status Add(const UncomputedRead& read);
  absl::Status AddCall(int64_t compilation, int64_t peak_bytes);

 private:
  struct Row {
    int64_t position = 0;
    Calls calls;
  };

  absl::Status Append(const std::string& record);

  std::string path_;
  File records_;
  File calls_;
  bool keeps_timeline_ = false;
  int64_t compilations_ = 0;
  int64_t rows_ = 0;
  absl::flat_hash_map<int64_t, Row> open_rows_;  // By compilation: where its next call counts.
};

}  // namespace tpusim
