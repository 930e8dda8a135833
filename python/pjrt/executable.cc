// Compiling, what JAX asks about a compiled program, and calling it.

#include "ops/base/text.h"
#include "python/pjrt/handles.h"
#include "python/pjrt/interpreter.h"

namespace tpusim::pjrt {
namespace {

// The program, and the answers that the API lends out.
struct Compiled {
  std::unique_ptr<LoadedProgram> program;
  Partitioned partitioned;
  std::string fingerprint;
  std::vector<PJRT_Device*> handles;
  std::vector<Device*> devices;
  std::vector<PJRT_NamedValue> costs;

  // By result.
  std::vector<PJRT_Buffer_Type> types;
  Ints dims;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

}  // namespace
}  // namespace tpusim::pjrt

struct PJRT_Executable {
  std::shared_ptr<tpusim::pjrt::Compiled> compiled;
};

struct PJRT_LoadedExecutable : PJRT_Executable {
  std::atomic<bool> is_deleted = false;
};

namespace tpusim::pjrt {
namespace {

PJRT_NamedValue NamedFloat(absl::string_view name, double number) {
  PJRT_NamedValue value = Named(name, PJRT_NamedValue_kFloat);
  value.float_value = static_cast<float>(number);
  return value;
}

absl::Status DescribeResults(Compiled& compiled) {
  for (const LoadedProgram::Array& result : compiled.program->results) {
    ASSIGN_OR_RETURN(compiled.types.emplace_back(), BufferTypeOf(*result.type));
    const IntSpan dims = result.type->dims();
    compiled.dims.insert(compiled.dims.end(), dims.begin(), dims.end());
    compiled.ranks.push_back(dims.size());
    Lend(MemoryKindName(result.memory), compiled.memory_kinds.emplace_back(),
         compiled.memory_kind_sizes.emplace_back());
  }
  return absl::OkStatus();
}

absl::Status Compile(PJRT_Client_Compile_Args& a) {
  const absl::string_view format(a.program->format, a.program->format_size);
  REQUIRE(format == "mlir", "a simulated TPU compiles StableHLO, not ", Quoted(format));
  auto compiled = std::make_shared<Compiled>();
  ASSIGN_OR_RETURN(compiled->partitioned, Partition({a.program->code, a.program->code_size},
                                                    {a.compile_options, a.compile_options_size}));
  for (int64_t id : compiled->partitioned.device_ids) {
    REQUIRE(id >= 0 && id < std::ssize(a.client->devices), "the slice has no device ", id);
    compiled->handles.push_back(a.client->devices[id]);
    compiled->devices.push_back(&a.client->devices[id]->device);
  }
  ASSIGN_OR_RETURN(compiled->program,
                   a.client->machine->Compile(std::exchange(compiled->partitioned.source, {})));
  const LoadedProgram& program = *compiled->program;
  compiled->fingerprint = absl::StrCat(program.number);
  compiled->costs = {NamedFloat("flops", program.flops),
                     NamedFloat("bytes accessed", program.bytes_accessed),
                     NamedFloat("optimal_seconds", program.step_seconds)};
  RETURN_IF_ERROR(DescribeResults(*compiled));
  a.executable = new PJRT_LoadedExecutable{{std::move(compiled)}};
  return absl::OkStatus();
}

absl::Status Execute(PJRT_LoadedExecutable_Execute_Args& a) {
  REQUIRE(!a.executable->is_deleted, "the executable has been deleted");
  const Compiled& compiled = *a.executable->compiled;
  LoadedProgram& program = *compiled.program;
  absl::Span<PJRT_Device* const> handles = compiled.handles;
  absl::Span<Device* const> devices = compiled.devices;
  Device* const chosen = a.execute_device != nullptr ? &a.execute_device->device : nullptr;
  if (chosen != nullptr) {
    handles = {&a.execute_device, 1};
    devices = {&chosen, 1};
  }
  REQUIRE(a.num_devices == devices.size() && a.num_args == program.parameters.size(), program.name,
          " takes ", Plural(std::ssize(program.parameters), "argument"), " on ",
          Plural(std::ssize(devices), "device"), ", not ", a.num_args, " on ", a.num_devices);
  const auto argument = [&](int64_t replica, int64_t i) -> DeviceArray& {
    return *a.argument_lists[replica][i]->array;
  };
  const IntSpan not_donated(a.options->non_donatable_input_indices,
                            a.options->num_non_donatable_input_indices);
  ASSIGN_OR_RETURN(std::vector<Machine::NewArray> results,
                   handles[0]->machine.Execute({program, devices, argument, not_donated}));
  auto next = results.begin();
  for (size_t replica = 0; replica < handles.size(); ++replica) {
    for (size_t i = 0; i < program.results.size(); ++i)
      a.output_lists[replica][i] = new PJRT_Buffer{handles[replica], std::move(*next++)};
    if (a.device_complete_events != nullptr) a.device_complete_events[replica] = new PJRT_Event;
  }
  return absl::OkStatus();
}

// JAX asks twice: for the size, and then for the bytes.
absl::Status OptimizedProgram(const Compiled& compiled, PJRT_Program& program) {
  const std::string& code = compiled.partitioned.optimized_program;
  Lend(absl::string_view("hlo_with_config"), program.format, program.format_size);
  if (program.code != nullptr) {
    REQUIRE(program.code_size >= code.size(), "the program takes ", code.size(), " bytes");
    std::ranges::copy(code, program.code);
  }
  program.code_size = code.size();
  return absl::OkStatus();
}

void FillMemoryStats(PJRT_Executable_GetCompiledMemoryStats_Args& a) {
  const LoadedProgram& program = *a.executable->compiled->program;
  a.generated_code_size_in_bytes = a.host_generated_code_size_in_bytes = 0;
  a.argument_size_in_bytes = program.hbm.arguments;
  a.output_size_in_bytes = program.hbm.results;
  a.alias_size_in_bytes = program.hbm.donated;
  a.temp_size_in_bytes = program.hbm.temporaries;
  a.host_argument_size_in_bytes = program.host.arguments;
  a.host_output_size_in_bytes = program.host.results;
  a.host_alias_size_in_bytes = program.host.donated;
  a.host_temp_size_in_bytes = program.host.temporaries;
  a.peak_memory_in_bytes = program.hbm.peak();
}

template <class Args>
Compiled& Of(const Args& a) {
  return *a.executable->compiled;
}

void BindLoaded(PJRT_Api& api) {
  Bind(api.PJRT_LoadedExecutable_Execute, [](auto& a) { return Execute(a); });
  Bind(api.PJRT_LoadedExecutable_Destroy, [](auto& a) { delete a.executable; });
  Bind(api.PJRT_LoadedExecutable_Delete, [](auto& a) { a.executable->is_deleted = true; });
  Bind(api.PJRT_LoadedExecutable_IsDeleted,
       [](auto& a) { a.is_deleted = a.executable->is_deleted; });
  Bind(api.PJRT_LoadedExecutable_GetExecutable,
       [](auto& a) { a.executable = new PJRT_Executable{a.loaded_executable->compiled}; });
  Bind(api.PJRT_LoadedExecutable_AddressableDevices,
       [](auto& a) { Lend(Of(a).handles, a.addressable_devices, a.num_addressable_devices); });
  Bind(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& a) {
    Lend(Of(a).partitioned.device_assignment, a.serialized_bytes, a.serialized_bytes_size);
    a.serialized_device_assignment_deleter = [](PJRT_DeviceAssignmentSerialized*) {};
  });
}

}  // namespace

void BindExecutables(PJRT_Api& api) {
  Bind(api.PJRT_Client_Compile, [](auto& a) { return Compile(a); });
  Bind(api.PJRT_Executable_Destroy, [](auto& a) { delete a.executable; });
  Bind(api.PJRT_Executable_Name,
       [](auto& a) { Lend(Of(a).program->name, a.executable_name, a.executable_name_size); });
  Bind(api.PJRT_Executable_Fingerprint, [](auto& a) {
    Lend(Of(a).fingerprint, a.executable_fingerprint, a.executable_fingerprint_size);
  });
  Bind(api.PJRT_Executable_NumReplicas,
       [](auto& a) { a.num_replicas = Of(a).partitioned.replicas; });
  Bind(api.PJRT_Executable_NumPartitions,
       [](auto& a) { a.num_partitions = Of(a).devices.size() / Of(a).partitioned.replicas; });
  Bind(api.PJRT_Executable_NumOutputs, [](auto& a) { a.num_outputs = Of(a).types.size(); });
  Bind(api.PJRT_Executable_OutputElementTypes,
       [](auto& a) { Lend(Of(a).types, a.output_types, a.num_output_types); });
  Bind(api.PJRT_Executable_OutputDimensions, [](auto& a) {
    a.dims = Of(a).dims.data();
    Lend(Of(a).ranks, a.dim_sizes, a.num_outputs);
  });
  Bind(api.PJRT_Executable_OutputMemoryKinds, [](auto& a) {
    a.memory_kinds = Of(a).memory_kinds.data();
    Lend(Of(a).memory_kind_sizes, a.memory_kind_sizes, a.num_outputs);
  });
  Bind(api.PJRT_Executable_SizeOfGeneratedCodeInBytes, [](auto& a) { a.size_in_bytes = 0; });
  Bind(api.PJRT_Executable_GetCostAnalysis,
       [](auto& a) { Lend(Of(a).costs, a.properties, a.num_properties); });
  Bind(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& a) { FillMemoryStats(a); });
  Bind(api.PJRT_Executable_OptimizedProgram,
       [](auto& a) { return OptimizedProgram(Of(a), *a.program); });
  BindLoaded(api);
}

}  // namespace tpusim::pjrt
