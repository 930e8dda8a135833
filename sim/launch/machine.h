// The simulated slice of one process under `tpusim launch`. Any thread may call it.
#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "sim/launch/program.h"
#include "sim/launch/runners.h"

namespace tpusim {

// What the machine asks of the script, on the thread that called it.
struct Script {
  std::function<std::string()> line;  // "train.py:17".
  std::function<bool()> interrupted;
};

struct HostArray {
  Shape shape;
  const std::byte* data = nullptr;
  IntSpan byte_strides;  // Empty for row-major order.
  bool is_token = false;
};

struct Call {
  LoadedProgram& program;
  absl::Span<Device* const> devices;
  absl::FunctionRef<DeviceArray&(int64_t replica, int64_t parameter)> argument;
  IntSpan not_donated;
};

class Machine {
 public:
  struct Free {
    Machine* machine;
    void operator()(DeviceArray* array) const;
  };
  using NewArray = std::unique_ptr<DeviceArray, Free>;

  static absl::StatusOr<std::unique_ptr<Machine>> Create(const LaunchSettings& settings,
                                                         Script script);

  const Slice& slice() const { return slice_; }
  std::deque<Device>& devices() { return devices_; }
  HbmUsage UsageOf(const Device& device);

  absl::StatusOr<NewArray> Put(const HostArray& host, Device& device, MemoryKind memory);
  absl::StatusOr<NewArray> Copy(const DeviceArray& array, Device& device, MemoryKind memory);
  void Delete(DeviceArray& array);
  bool IsDeleted(const DeviceArray& array);

  // In row-major order. What a dry run did not compute reads as zeros, and the journal says so.
  absl::Status Read(const DeviceArray& array, std::byte* to);

  absl::StatusOr<std::unique_ptr<LoadedProgram>> Compile(const ProgramSource& source);

  // Gives the results replica by replica. An interrupted call gives arrays that hold its error.
  absl::StatusOr<std::vector<NewArray>> Execute(const Call& call);

 private:
  Machine(const LaunchSettings& settings, Slice slice, JournalWriter journal, Script script);

  std::shared_ptr<const ArrayType> WithLine(std::shared_ptr<const ArrayType> type) const;
  Tensor ValueOf(const HostArray& host);
  absl::StatusOr<NewArray> Transfer(DeviceArray array);

  // With the lock held.
  absl::StatusOr<int64_t> Reserve(const Call& call, int64_t bytes);

  const LaunchSettings settings_;
  const Slice slice_;
  const Script script_;
  Runners runners_;

  std::mutex mutex_;  // For what follows, and for every array. Never held while the script runs.
  std::deque<Device> devices_;
  JournalWriter journal_;
  int64_t peak_bytes_ = 0;
  std::set<std::string> noted_lines_;

  // JAX puts a replicated array on one device after another. By their address on the host, these
  // are the copies made since the last call, which may overwrite them.
  struct Upload {
    Shape shape;
    std::weak_ptr<std::byte> buffer;
  };
  absl::flat_hash_map<const std::byte*, Upload> uploads_;
};

}  // namespace tpusim
