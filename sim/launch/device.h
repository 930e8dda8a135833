// The devices of a slice as JAX sees them, and the arrays that they hold between calls.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <deque>
#include <memory>
#include <string>

#include "ops/tensor/tensor.h"
#include "sim/estimate/estimate.h"
#include "sim/hardware/slice.h"

namespace tpusim {

enum class MemoryKind : uint8_t { kDevice, kPinnedHost, kUnpinnedHost };
inline constexpr std::array<absl::string_view, 3> kMemoryKindNames = {"device", "pinned_host",
                                                                      "unpinned_host"};
inline absl::string_view MemoryKindName(MemoryKind kind) {
  return kMemoryKindNames[static_cast<int>(kind)];
}
absl::StatusOr<MemoryKind> ParseMemoryKind(absl::string_view name);

// What the shards of an array have in common.
struct ArrayType {
  Shape shape;
  int64_t tiled_bytes = 0;
  bool is_token = false;  // It orders side effects, and holds nothing.
  std::string name;       // "a result of train_step".
  std::string line;       // Of the script, if the array is large.

  // As JAX sees them.
  IntSpan dims() const { return is_token ? IntSpan() : shape.dims; }

  static ArrayType Of(const Shape& shape, const Chip& chip, std::string name);
  static ArrayType Token() { return {.shape = {DType::kPred, {0}}, .is_token = true}; }
};

struct Device;

// One shard. Copies of it, on any device, share their host memory.
struct DeviceArray : boost::intrusive::list_base_hook<> {
  std::shared_ptr<const ArrayType> type;
  Device* device = nullptr;
  MemoryKind memory = MemoryKind::kDevice;
  Tensor value;        // It has none where a dry run did not compute it.
  absl::Status error;  // Of the call that was to compute it.
  bool is_deleted = false;
};

struct HbmUsage {
  int64_t bytes = 0;
  int64_t peak_bytes = 0;
  int64_t allocations = 0;
  int64_t largest_allocation = 0;
};

struct Device {
  int id = 0;
  Ints coords;  // Of its chip; at least x, y and z.
  int64_t core_on_chip = 0;
  HbmUsage usage;
  boost::intrusive::list<DeviceArray> arrays;  // Those in HBM.

  void Hold(DeviceArray& array);
  void Release(DeviceArray& array);

  // Its arrays, with equal ones of the same origin taken together.
  std::vector<BufferEstimate> Buffers() const;
};

// Numbered as Cloud TPU does: the cores of a chip first, then along x, y and z.
std::deque<Device> DevicesOf(const Slice& slice);

struct DeviceKind {
  std::string name;  // "TPU v5 lite".
  int64_t cores = 1;
};
DeviceKind KindOf(const Chip& chip);

// A RESOURCE_EXHAUSTED that lists the largest of `buffers` below `cause`.
absl::Status OutOfHbm(absl::string_view cause, std::vector<BufferEstimate> buffers);

}  // namespace tpusim
