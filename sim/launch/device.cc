#include "sim/launch/device.h"

#include <map>

#include "absl/strings/str_format.h"
#include "ops/base/text.h"
#include "sim/estimate/tiling.h"
#include "sim/text/terminal.h"

namespace tpusim {

absl::StatusOr<MemoryKind> ParseMemoryKind(absl::string_view name) {
  const auto* found = std::ranges::find(kMemoryKindNames, name);
  REQUIRE(found != kMemoryKindNames.end(), "a simulated TPU has no memory of kind ", Quoted(name));
  return static_cast<MemoryKind>(found - kMemoryKindNames.begin());
}

ArrayType ArrayType::Of(const Shape& shape, const Chip& chip, std::string name) {
  return {.shape = shape,
          .tiled_bytes = TiledBytes(shape, SmallestLayout(shape, chip)),
          .name = std::move(name)};
}

void Device::Hold(DeviceArray& array) {
  if (array.memory != MemoryKind::kDevice) return;
  arrays.push_back(array);
  usage.bytes += array.type->tiled_bytes;
  usage.peak_bytes = std::max(usage.peak_bytes, usage.bytes);
  usage.largest_allocation = std::max(usage.largest_allocation, array.type->tiled_bytes);
  ++usage.allocations;
}

void Device::Release(DeviceArray& array) {
  array.is_deleted = true;
  array.value.Release();
  if (!array.is_linked()) return;
  arrays.erase(arrays.iterator_to(array));
  usage.bytes -= array.type->tiled_bytes;
}

std::vector<BufferEstimate> Device::Buffers() const {
  std::map<std::array<std::string, 3>, std::pair<int64_t, int64_t>> groups;
  for (const DeviceArray& array : arrays) {
    const ArrayType& type = *array.type;
    auto& [count, bytes] = groups[{type.name, type.line, type.shape.ToString()}];
    ++count;
    bytes += type.tiled_bytes;
  }
  std::vector<BufferEstimate> buffers;
  for (const auto& [key, total] : groups) {
    const auto& [name, line, shape] = key;
    buffers.push_back({.name = name + ", still alive",
                       .source = line,
                       .shape = total.first > 1 ? absl::StrCat(total.first, " x ", shape) : shape,
                       .bytes = Amount::Plain(static_cast<double>(total.second))});
  }
  return buffers;
}

std::deque<Device> DevicesOf(const Slice& slice) {
  std::deque<Device> devices(slice.devices());
  for (int id = 0; id < slice.devices(); ++id) {
    Device& device = devices[id];
    device.id = id;
    device.core_on_chip = id % slice.chip.devices;
    int64_t chip = id / slice.chip.devices;
    for (int64_t length : slice.topology) {
      device.coords.push_back(chip % length);
      chip /= length;
    }
    device.coords.resize(std::max<size_t>(device.coords.size(), 3));
  }
  return devices;
}

DeviceKind KindOf(const Chip& chip) {
  // A device of v4 or v5p is two cores that work as one.
  const std::map<std::string, DeviceKind> special = {{"v4", {"TPU v4", 2}},
                                                     {"v5e", {"TPU v5 lite"}},
                                                     {"v5p", {"TPU v5", 2}},
                                                     {"v6e", {"TPU v6 lite"}},
                                                     {"7x", {"TPU7x"}}};
  const auto kind = special.find(chip.generation);
  return kind != special.end() ? kind->second : DeviceKind{"TPU " + chip.generation};
}

absl::Status OutOfHbm(absl::string_view cause, std::vector<BufferEstimate> buffers) {
  constexpr size_t kListed = 10;
  std::ranges::stable_sort(buffers, std::greater(),
                           [](const BufferEstimate& buffer) { return buffer.bytes.tiled; });
  buffers.resize(std::min(buffers.size(), kListed));
  std::string message = absl::StrCat("Out of memory in HBM: ", cause, ". The largest buffers:");
  for (const BufferEstimate& buffer : buffers) {
    absl::StrAppendFormat(&message, "\n%12s  %s  %s", ByteText(buffer.bytes.tiled), buffer.shape,
                          buffer.name);
    if (!buffer.source.empty()) absl::StrAppend(&message, " (", buffer.source, ")");
    if (!buffer.hint.empty()) absl::StrAppend(&message, "; ", buffer.hint);
  }
  return absl::ResourceExhaustedError(PrintableLines(message));
}

}  // namespace tpusim
