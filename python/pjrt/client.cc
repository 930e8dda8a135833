// The client, with its devices, memories and topology.
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "python/pjrt/handles.h"
#include "python/pjrt/interpreter.h"

namespace tpusim::pjrt {
namespace {

constexpr absl::string_view kPlatform = "tpu";
constexpr absl::string_view kVersion = "tpusim " TPUSIM_VERSION;

PJRT_NamedValue NamedInt(absl::string_view name, int64_t number) {
  PJRT_NamedValue value = Named(name, PJRT_NamedValue_kInt64);
  value.int64_value = number;
  return value;
}

PJRT_DeviceDescription Describe(const Device& device, const DeviceKind& kind) {
  PJRT_NamedValue coords = Named("coords", PJRT_NamedValue_kInt64List, device.coords.size());
  coords.int64_array_value = device.coords.data();
  return {
      device.id,
      kind.name,
      absl::StrFormat("TpuDevice(id=%d, process_index=0, coords=(%s), core_on_chip=%d)", device.id,
                      absl::StrJoin(device.coords, ","), device.core_on_chip),
      {coords, NamedInt("core_on_chip", device.core_on_chip), NamedInt("num_cores", kind.cores)}};
}

// Nothing here is ever freed: JAX's threads and arrays may outlive all that could own it.
absl::StatusOr<PJRT_Client*> MakeClient() {
  const char* folder = std::getenv(kLaunchVariable);
  REQUIRE(folder != nullptr, "this plug-in is for commands under `tpusim launch`");
  ASSIGN_OR_RETURN(const LaunchSettings settings, LaunchSettings::Load(folder));
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> made,
                   Machine::Create(settings, {ScriptLine, ScriptInterrupted}));
  Machine& machine = *made;
  auto* client = new PJRT_Client{std::move(made)};
  client->topology.name = absl::StrCat(kVersion, " ", machine.slice().name);
  const DeviceKind kind = KindOf(machine.slice().chip);
  for (Device& device : machine.devices()) {
    auto* handle = new PJRT_Device{machine, device, Describe(device, kind)};
    for (size_t k = 0; k < kMemoryKindNames.size(); ++k) {
      const auto id = static_cast<int>(client->memories.size());
      client->memories.push_back(
          new PJRT_Memory{id, static_cast<MemoryKind>(k), handle,
                          absl::StrFormat("TpuMemory(id=%d, kind=%s, device_id=%d)", id,
                                          kMemoryKindNames[k], device.id)});
      handle->memories.push_back(client->memories.back());
    }
    client->devices.push_back(handle);
    client->topology.descriptions.push_back(&handle->description);
  }
  return client;
}

absl::Status LookUp(const PJRT_Client& client, int id, PJRT_Device*& device) {
  REQUIRE(id >= 0 && id < std::ssize(client.devices), "the slice has no device ", id);
  device = client.devices[id];
  return absl::OkStatus();
}

void FillMemoryStats(PJRT_Device_MemoryStats_Args& a) {
  const HbmUsage usage = a.device->machine.UsageOf(a.device->device);
  const int64_t capacity = a.device->machine.slice().chip.hbm_bytes_per_device;
  a.bytes_in_use = usage.bytes;
  a.peak_bytes_in_use = usage.peak_bytes;
  a.num_allocs = usage.allocations;
  a.largest_alloc_size = usage.largest_allocation;
  a.bytes_limit = a.bytes_reservable_limit = capacity;
  a.bytes_reserved = a.peak_bytes_reserved = 0;
  a.largest_free_block_bytes = capacity - usage.bytes;
  a.peak_bytes_in_use_is_set = a.num_allocs_is_set = a.largest_alloc_size_is_set = true;
  a.bytes_limit_is_set = a.bytes_reservable_limit_is_set = a.bytes_reserved_is_set = true;
  a.peak_bytes_reserved_is_set = a.largest_free_block_bytes_is_set = true;
  a.pool_bytes_is_set = a.peak_pool_bytes_is_set = false;
}

void BindDevices(PJRT_Api& api) {
  Bind(api.PJRT_DeviceDescription_Id, [](auto& a) { a.id = a.device_description->id; });
  Bind(api.PJRT_DeviceDescription_ProcessIndex, [](auto& a) { a.process_index = 0; });
  Bind(api.PJRT_DeviceDescription_Attributes,
       [](auto& a) { Lend(a.device_description->attributes, a.attributes, a.num_attributes); });
  Bind(api.PJRT_DeviceDescription_Kind,
       [](auto& a) { Lend(a.device_description->kind, a.device_kind, a.device_kind_size); });
  Bind(api.PJRT_DeviceDescription_DebugString,
       [](auto& a) { Lend(a.device_description->text, a.debug_string, a.debug_string_size); });
  Bind(api.PJRT_DeviceDescription_ToString,
       [](auto& a) { Lend(a.device_description->text, a.to_string, a.to_string_size); });
  Bind(api.PJRT_Device_GetDescription,
       [](auto& a) { a.device_description = &a.device->description; });
  Bind(api.PJRT_Device_IsAddressable, [](auto& a) { a.is_addressable = true; });
  Bind(api.PJRT_Device_LocalHardwareId, [](auto& a) { a.local_hardware_id = a.device->device.id; });
  Bind(api.PJRT_Device_AddressableMemories,
       [](auto& a) { Lend(a.device->memories, a.memories, a.num_memories); });
  Bind(api.PJRT_Device_DefaultMemory, [](auto& a) { a.memory = a.device->memories[0]; });
  Bind(api.PJRT_Device_MemoryStats, [](auto& a) { FillMemoryStats(a); });
}

void BindMemories(PJRT_Api& api) {
  Bind(api.PJRT_Memory_Id, [](auto& a) { a.id = a.memory->id; });
  Bind(api.PJRT_Memory_Kind,
       [](auto& a) { Lend(MemoryKindName(a.memory->kind), a.kind, a.kind_size); });
  Bind(api.PJRT_Memory_Kind_Id, [](auto& a) { a.kind_id = static_cast<int>(a.memory->kind); });
  Bind(api.PJRT_Memory_DebugString,
       [](auto& a) { Lend(a.memory->text, a.debug_string, a.debug_string_size); });
  Bind(api.PJRT_Memory_ToString,
       [](auto& a) { Lend(a.memory->text, a.to_string, a.to_string_size); });
  Bind(api.PJRT_Memory_AddressableByDevices,
       [](auto& a) { Lend(absl::MakeSpan(&a.memory->device, 1), a.devices, a.num_devices); });
}

void BindTopology(PJRT_Api& api) {
  Bind(api.PJRT_TopologyDescription_PlatformName,
       [](auto& a) { Lend(kPlatform, a.platform_name, a.platform_name_size); });
  Bind(api.PJRT_TopologyDescription_PlatformVersion,
       [](auto& a) { Lend(kVersion, a.platform_version, a.platform_version_size); });
  Bind(api.PJRT_TopologyDescription_GetDeviceDescriptions,
       [](auto& a) { Lend(a.topology->descriptions, a.descriptions, a.num_descriptions); });
  Bind(api.PJRT_TopologyDescription_Attributes, [](auto& a) { a.num_attributes = 0; });
  Bind(api.PJRT_TopologyDescription_Serialize, [](auto& a) {
    Lend(a.topology->name, a.serialized_bytes, a.serialized_bytes_size);
    a.serialized_topology_deleter = [](PJRT_SerializedTopology*) {};
  });
}

}  // namespace

void BindClient(PJRT_Api& api) {
  Bind(api.PJRT_Client_Create, [](auto& a) {
    static const auto* const client = new auto(MakeClient());
    a.client = client->value_or(nullptr);
    return client->status();
  });
  Bind(api.PJRT_Client_Destroy, [](auto&) {});
  Bind(api.PJRT_Client_PlatformName,
       [](auto& a) { Lend(kPlatform, a.platform_name, a.platform_name_size); });
  Bind(api.PJRT_Client_PlatformVersion,
       [](auto& a) { Lend(kVersion, a.platform_version, a.platform_version_size); });
  Bind(api.PJRT_Client_ProcessIndex, [](auto& a) { a.process_index = 0; });
  Bind(api.PJRT_Client_TopologyDescription, [](auto& a) { a.topology = &a.client->topology; });
  Bind(api.PJRT_Client_Devices, [](auto& a) { Lend(a.client->devices, a.devices, a.num_devices); });
  Bind(api.PJRT_Client_AddressableDevices,
       [](auto& a) { Lend(a.client->devices, a.addressable_devices, a.num_addressable_devices); });
  Bind(api.PJRT_Client_AddressableMemories, [](auto& a) {
    Lend(a.client->memories, a.addressable_memories, a.num_addressable_memories);
  });
  Bind(api.PJRT_Client_LookupDevice, [](auto& a) { return LookUp(*a.client, a.id, a.device); });
  Bind(api.PJRT_Client_LookupAddressableDevice,
       [](auto& a) { return LookUp(*a.client, a.local_hardware_id, a.addressable_device); });
  Bind(api.PJRT_Client_DefaultDeviceAssignment, [](auto& a) {
    std::iota(a.default_assignment, a.default_assignment + a.default_assignment_size, 0);
  });
  BindDevices(api);
  BindMemories(api);
  BindTopology(api);
}

}  // namespace tpusim::pjrt
