// Arrays on the devices, and their way to and from the host.
#include "python/pjrt/handles.h"

namespace tpusim::pjrt {
namespace {

// By PJRT_Buffer_Type, which only ever grows at its end.
constexpr absl::string_view kTypeNames[] = {
    "invalid",    "pred",   "s8",       "s16",           "s32",
    "s64",        "u8",     "u16",      "u32",           "u64",
    "f16",        "f32",    "f64",      "bf16",          "c64",
    "c128",       "f8e5m2", "f8e4m3fn", "f8e4m3b11fnuz", "f8e5m2fnuz",
    "f8e4m3fnuz", "s4",     "u4",       "token",         "s2",
    "u2",         "f8e4m3", "f8e3m4",   "f8e8m0fnu",     "f4e2m1fn"};
static_assert(kTypeNames[PJRT_Buffer_Type_F4E2M1FN] == "f4e2m1fn");

PJRT_Memory& MemoryOf(const PJRT_Buffer& buffer) {
  return *buffer.device->memories[static_cast<int>(buffer.array->memory)];
}

absl::Status FromHost(PJRT_Client_BufferFromHostBuffer_Args& a) {
  const PJRT_Memory& memory = a.memory != nullptr ? *a.memory : *a.device->memories[0];
  HostArray host{.shape = ArrayType::Token().shape, .is_token = a.type == PJRT_Buffer_Type_TOKEN};
  if (!host.is_token) {
    const auto number = static_cast<size_t>(a.type);
    REQUIRE(number < std::size(kTypeNames), "a simulated TPU has no arrays of this type");
    ASSIGN_OR_RETURN(const DType type, ParseType(kTypeNames[number]));
    host = {Shape(type, {a.dims, a.num_dims}), static_cast<const std::byte*>(a.data),
            IntSpan(a.byte_strides, a.num_byte_strides)};
  }
  ASSIGN_OR_RETURN(Machine::NewArray array,
                   a.client->machine->Put(host, memory.device->device, memory.kind));
  a.buffer = new PJRT_Buffer{memory.device, std::move(array)};
  a.done_with_host_buffer = new PJRT_Event;
  return absl::OkStatus();
}

bool IsRowMajor(const PJRT_Buffer_MemoryLayout& layout) {
  return layout.type == PJRT_Buffer_MemoryLayout_Type_Tiled &&
         std::ranges::is_sorted(
             IntSpan(layout.tiled.minor_to_major, layout.tiled.minor_to_major_size),
             std::greater());
}

absl::Status ToHost(PJRT_Buffer_ToHostBuffer_Args& a) {
  const DeviceArray& array = *a.src->array;
  const auto bytes = static_cast<size_t>(array.type->shape.bytes());
  if (a.dst == nullptr) {  // It asks for the size, or the array is empty.
    a.dst_size = bytes;
    a.event = new PJRT_Event;
    return absl::OkStatus();
  }
  REQUIRE(a.dst_size >= bytes, "a ", array.type->shape.ToString(), " does not fit in ", a.dst_size,
          " bytes");
  REQUIRE(a.host_layout == nullptr || IsRowMajor(*a.host_layout),
          "a simulated TPU gives arrays in row-major order only");
  a.event = new PJRT_Event{a.src->device->machine.Read(array, static_cast<std::byte*>(a.dst))};
  return absl::OkStatus();
}

absl::Status Copy(const PJRT_Buffer& from, const PJRT_Memory& memory, PJRT_Buffer*& to) {
  ASSIGN_OR_RETURN(Machine::NewArray array,
                   from.device->machine.Copy(*from.array, memory.device->device, memory.kind));
  to = new PJRT_Buffer{memory.device, std::move(array)};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PJRT_Buffer_Type> BufferTypeOf(const ArrayType& type) {
  const absl::string_view name = type.is_token ? "token" : TypeName(type.shape.type);
  const auto* found = std::ranges::find(kTypeNames, name);
  REQUIRE(found != std::end(kTypeNames), "PJRT has no arrays of type ", name);
  return static_cast<PJRT_Buffer_Type>(found - kTypeNames);
}

void BindBuffers(PJRT_Api& api) {
  Bind(api.PJRT_Client_BufferFromHostBuffer, [](auto& a) { return FromHost(a); });
  Bind(api.PJRT_Buffer_ToHostBuffer, [](auto& a) { return ToHost(a); });
  Bind(api.PJRT_Buffer_CopyToMemory,
       [](auto& a) { return Copy(*a.buffer, *a.dst_memory, a.dst_buffer); });
  Bind(api.PJRT_Buffer_CopyToDevice,
       [](auto& a) { return Copy(*a.buffer, *a.dst_device->memories[0], a.dst_buffer); });
  Bind(api.PJRT_Buffer_Delete, [](auto& a) { a.buffer->device->machine.Delete(*a.buffer->array); });
  Bind(api.PJRT_Buffer_Destroy, [](auto& a) { delete a.buffer; });
  Bind(api.PJRT_Buffer_IsDeleted,
       [](auto& a) { a.is_deleted = a.buffer->device->machine.IsDeleted(*a.buffer->array); });
  Bind(api.PJRT_Buffer_ReadyEvent,
       [](auto& a) { a.event = new PJRT_Event{a.buffer->array->error}; });
  Bind(api.PJRT_Buffer_ElementType, [](auto& a) -> absl::Status {
    ASSIGN_OR_RETURN(a.type, BufferTypeOf(*a.buffer->array->type));
    return absl::OkStatus();
  });
  Bind(api.PJRT_Buffer_Dimensions,
       [](auto& a) { Lend(a.buffer->array->type->dims(), a.dims, a.num_dims); });
  Bind(api.PJRT_Buffer_UnpaddedDimensions,
       [](auto& a) { Lend(a.buffer->array->type->dims(), a.unpadded_dims, a.num_dims); });
  Bind(api.PJRT_Buffer_DynamicDimensionIndices, [](auto& a) { a.num_dynamic_dims = 0; });
  Bind(api.PJRT_Buffer_OnDeviceSizeInBytes,
       [](auto& a) { a.on_device_size_in_bytes = a.buffer->array->type->tiled_bytes; });
  Bind(api.PJRT_Buffer_Device, [](auto& a) { a.device = a.buffer->device; });
  Bind(api.PJRT_Buffer_Memory, [](auto& a) { a.memory = &MemoryOf(*a.buffer); });
  Bind(api.PJRT_Buffer_IsOnCpu, [](auto& a) { a.is_on_cpu = false; });
  // As on a TPU, the address tells buffers apart and the host cannot read through it.
  Bind(api.PJRT_Buffer_UnsafePointer,
       [](auto& a) { a.buffer_pointer = reinterpret_cast<uintptr_t>(a.buffer); });
}

}  // namespace tpusim::pjrt
