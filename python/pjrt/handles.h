// The objects behind PJRT's opaque handles, and how an entry point is made from a lambda.
#pragma once

#include <pjrt_c_api.h>

#include <exception>
#include <string>
#include <vector>

#include "sim/launch/machine.h"

struct PJRT_Error {
  absl::Status status;
};

// Every call has ended by the time it returns, so an event is only its outcome.
struct PJRT_Event {
  absl::Status status;
};

struct PJRT_Memory {
  int id;
  tpusim::MemoryKind kind;
  PJRT_Device* device;
  std::string text;
};

struct PJRT_DeviceDescription {
  int id;
  std::string kind;
  std::string text;
  std::vector<PJRT_NamedValue> attributes;
};

struct PJRT_Device {
  tpusim::Machine& machine;
  tpusim::Device& device;
  PJRT_DeviceDescription description;
  std::vector<PJRT_Memory*> memories;  // By kind.
};

struct PJRT_TopologyDescription {
  std::string name;
  std::vector<PJRT_DeviceDescription*> descriptions;
};

struct PJRT_Client {
  std::unique_ptr<tpusim::Machine> machine;
  std::vector<PJRT_Device*> devices;
  std::vector<PJRT_Memory*> memories;
  PJRT_TopologyDescription topology;
};

struct PJRT_Buffer {
  PJRT_Device* device;
  tpusim::Machine::NewArray array;
};

namespace tpusim::pjrt {

inline PJRT_Error* ErrorOf(absl::Status status) {
  return status.ok() ? nullptr : new PJRT_Error{std::move(status)};
}

// `Body` takes the arguments' struct and gives a status or nothing. No exception may pass into JAX.
template <class Args, class Body>
void Bind(PJRT_Error* (*&entry)(Args*), Body) {
  entry = [](Args* args) -> PJRT_Error* {
    try {
      if constexpr (std::is_void_v<decltype(Body()(*args))>) {
        Body()(*args);
        return nullptr;
      } else {
        return ErrorOf(Body()(*args));
      }
    } catch (const std::bad_alloc&) {
      return ErrorOf(absl::ResourceExhaustedError("the host is out of memory; try --dry-run"));
    } catch (const std::exception& error) {
      return ErrorOf(absl::InternalError(error.what()));
    }
  };
}

// Points an output of the API at a string or a vector that outlives the call.
template <class Container, class Pointer>
void Lend(Container&& items, Pointer& data, size_t& size) {
  data = items.data();
  size = items.size();
}

inline PJRT_NamedValue Named(absl::string_view name, PJRT_NamedValue_Type type, size_t size = 1) {
  PJRT_NamedValue value{.struct_size = PJRT_NamedValue_STRUCT_SIZE, .type = type};
  value.value_size = size;
  Lend(name, value.name, value.name_size);
  return value;
}

absl::StatusOr<PJRT_Buffer_Type> BufferTypeOf(const ArrayType& type);

void BindClient(PJRT_Api& api);
void BindBuffers(PJRT_Api& api);
void BindExecutables(PJRT_Api& api);

}  // namespace tpusim::pjrt
