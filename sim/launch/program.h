// One compilation of a jitted function: what it takes and gives, what it would cost, and its plans.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "sim/launch/device.h"
#include "sim/launch/dry_run.h"
#include "sim/launch/journal.h"

namespace tpusim {

// What JAX knows of a parameter or a result, and one device's HLO does not say.
struct Port {
  bool is_token = false;
  MemoryKind memory = MemoryKind::kDevice;
  bool is_replicated = false;
};

struct ProgramSource {
  FunctionInfo function;
  std::string hlo;  // Of one device.
  int64_t devices = 1;
  std::vector<Port> parameters;
  std::vector<Port> results;
  HostCallback host_callback;
};

// In one kind of memory, on one device.
struct ProgramBytes {
  int64_t arguments = 0;
  int64_t results = 0;
  int64_t donated = 0;
  int64_t temporaries = 0;

  int64_t peak() const { return arguments + results - donated + temporaries; }
};

class LoadedProgram {
 public:
  struct Array : Port {
    std::shared_ptr<const ArrayType> type;
    bool is_donated = false;
  };

  // What runs in a call. Its parameters and results count tokens, as the program's do.
  struct Task {
    std::optional<Executable> executable;
    Ints parameters;
    Ints results;
  };

  static absl::StatusOr<std::unique_ptr<LoadedProgram>> Compile(const ProgramSource& source,
                                                                const Target& target);

  // By parameter: whether it has values, and whether they are the same on all devices. Any thread
  // may run the task, which is planned when it is first asked for.
  absl::StatusOr<Task*> TaskFor(const std::vector<bool>& known, const std::vector<bool>& shared,
                                bool dry_run);

  std::string name;
  int64_t number = 0;  // In the journal.
  int64_t devices = 1;
  std::vector<Array> parameters;
  std::vector<Array> results;
  HostCallback host_callback;

  double step_seconds = 0;
  double flops = 0;
  double bytes_accessed = 0;
  ProgramBytes hbm;
  ProgramBytes host;
  std::vector<BufferEstimate> largest;      // Of the buffers alive at the peak.
  std::vector<BufferEstimate> largest_own;  // The same without the arguments.
  std::vector<std::string> unpriced;

  // The host is sure to be done with a call in a moment.
  bool is_brief = false;

 private:
  void Price(const Estimate& estimate);

  Module module_;
  CompileOptions options_;
  Ints array_parameters_;  // The module's, which has no tokens, among `parameters`.
  Ints array_results_;
  std::mutex mutex_;
  std::map<std::pair<std::vector<bool>, std::vector<bool>>, Task> tasks_;
};

}  // namespace tpusim
