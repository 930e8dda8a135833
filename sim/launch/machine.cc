#include "sim/launch/machine.h"

#include <cstring>

#include "ops/base/text.h"
#include "ops/cpu/copy/tile_copy.h"
#include "sim/launch/call_arguments.h"

namespace tpusim {
namespace {

// The host's array in the widest units that its strides allow.
std::pair<int, View> ViewOf(const HostArray& host) {
  const int width = ByteWidth(host.shape.type);
  int64_t unit = std::min(width, 8);
  for (int64_t stride : host.byte_strides) unit = std::gcd(unit, stride);
  View view = View::Dense(Join({host.shape.dims, {width / unit}}));
  for (size_t d = 0; d < host.byte_strides.size(); ++d)
    view.strides[d] = host.byte_strides[d] / unit;
  return {static_cast<int>(unit), view};
}

absl::Status CheckReadable(const DeviceArray& array) {
  REQUIRE(!array.is_deleted, "Buffer has been deleted or donated");
  return array.error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Machine>> Machine::Create(const LaunchSettings& settings,
                                                         Script script) {
  ASSIGN_OR_RETURN(Slice slice, ResolveSlice(settings.tpu, settings.directory));
  ASSIGN_OR_RETURN(JournalWriter journal, JournalWriter::Create(settings));
  return std::unique_ptr<Machine>(
      new Machine(settings, std::move(slice), std::move(journal), std::move(script)));
}

Machine::Machine(const LaunchSettings& settings, Slice slice, JournalWriter journal, Script script)
    : settings_(settings),
      slice_(std::move(slice)),
      script_(std::move(script)),
      runners_(settings.pod),
      devices_(DevicesOf(slice_)),
      journal_(std::move(journal)) {}

HbmUsage Machine::UsageOf(const Device& device) {
  const std::lock_guard lock(mutex_);
  return device.usage;
}

// Asking the script takes time, which only an array that may matter to a full HBM is worth.
std::shared_ptr<const ArrayType> Machine::WithLine(std::shared_ptr<const ArrayType> type) const {
  if (type->tiled_bytes < slice_.chip.hbm_bytes_per_device / 2000) return type;
  auto located = std::make_shared<ArrayType>(*type);
  located->line = script_.line();
  return located;
}

Tensor Machine::ValueOf(const HostArray& host) {
  constexpr size_t kMaxUploads = 1 << 16;
  const auto bytes = static_cast<size_t>(host.shape.bytes());
  if (bytes == 0) return Tensor(host.shape);
  Buffer earlier;
  if (const std::lock_guard lock(mutex_); uploads_.contains(host.data)) {
    const Upload& upload = uploads_[host.data];
    if (upload.shape == host.shape) earlier = upload.buffer.lock();
  }
  const auto [unit, view] = ViewOf(host);
  const auto equals_earlier = [&](const std::byte* data) {
    return earlier && std::memcmp(earlier.get(), data, bytes) == 0;
  };
  if (view.IsContiguous() && equals_earlier(host.data)) return {host.shape, earlier};
  Buffer copy = AllocateBuffer(host.shape.bytes());
  BoxCopy(unit, View::Dense(view.dims), view)(copy.get(), host.data);
  if (equals_earlier(copy.get())) return {host.shape, earlier};
  const std::lock_guard lock(mutex_);
  if (uploads_.size() == kMaxUploads) uploads_.clear();
  uploads_[host.data] = {host.shape, copy};
  return {host.shape, copy};
}

absl::StatusOr<Machine::NewArray> Machine::Transfer(DeviceArray array) {
  const std::lock_guard lock(mutex_);
  Device& device = *array.device;
  const int64_t capacity = slice_.chip.hbm_bytes_per_device;
  if (array.memory == MemoryKind::kDevice) {
    const int64_t bytes = array.type->tiled_bytes;
    if (bytes > capacity - device.usage.bytes) {
      return OutOfHbm(
          absl::StrCat("a ", array.type->shape.ToString(), " takes ", ByteText(bytes),
                       ", but device ", device.id, " has ", ByteText(capacity - device.usage.bytes),
                       " free of ", ByteText(capacity)),
          device.Buffers());
    }
    if (device.usage.bytes + bytes > peak_bytes_) {
      peak_bytes_ = device.usage.bytes + bytes;
      RETURN_IF_ERROR(journal_.AddCall(Calls::kTransfers, peak_bytes_));
    }
  }
  NewArray held(new DeviceArray(std::move(array)), {this});
  device.Hold(*held);
  return held;
}

absl::StatusOr<Machine::NewArray> Machine::Put(const HostArray& host, Device& device,
                                               MemoryKind memory) {
  RETURN_IF_ERROR(host.shape.Validate());
  const auto type = std::make_shared<ArrayType>(
      host.is_token ? ArrayType::Token() : ArrayType::Of(host.shape, slice_.chip, "from the host"));
  ASSIGN_OR_RETURN(NewArray array,
                   Transfer({.type = WithLine(type), .device = &device, .memory = memory}));
  // An array for the first device may be for it alone. Any other is taken for a shard.
  const int64_t devices = device.id == 0 ? 1 : slice_.devices();
  if (!settings_.dry_run || IsSmall(host.shape, devices)) array->value = ValueOf(host);
  return array;
}

absl::StatusOr<Machine::NewArray> Machine::Copy(const DeviceArray& array, Device& device,
                                                MemoryKind memory) {
  DeviceArray copy{.type = array.type, .device = &device, .memory = memory};
  {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(CheckReadable(array));
    copy.value = array.value;
  }
  return Transfer(std::move(copy));
}

void Machine::Delete(DeviceArray& array) {
  const std::lock_guard lock(mutex_);
  array.device->Release(array);
}

void Machine::Free::operator()(DeviceArray* array) const {
  machine->Delete(*array);
  delete array;
}

bool Machine::IsDeleted(const DeviceArray& array) {
  const std::lock_guard lock(mutex_);
  return array.is_deleted;
}

absl::Status Machine::Read(const DeviceArray& array, std::byte* to) {
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(CheckReadable(array));
  const Tensor value = array.value;
  lock.unlock();
  const Shape& shape = array.type->shape;
  if (shape.bytes() == 0) return absl::OkStatus();
  if (value.has_value()) {
    std::memcpy(to, value.data(), shape.bytes());
    return absl::OkStatus();
  }
  std::memset(to, 0, shape.bytes());
  const UncomputedRead read{script_.line(), shape.ToString()};
  lock.lock();
  return noted_lines_.insert(read.line).second ? journal_.Add(read) : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<LoadedProgram>> Machine::Compile(const ProgramSource& source) {
  const Target target{slice_, source.devices, settings_.highest_precision};
  ASSIGN_OR_RETURN(std::unique_ptr<LoadedProgram> program,
                   At(source.function.name, LoadedProgram::Compile(source, target)));
  const int64_t peak = program->hbm.peak();
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(program->number,
                   journal_.Add({source.function, source.devices, program->step_seconds, peak,
                                 program->unpriced, settings_.keeps_timeline ? source.hlo : ""}));
  if (peak <= slice_.chip.hbm_bytes_per_device) return program;
  return OutOfHbm(absl::StrCat(program->name, " needs ", ByteText(peak), ", but a device has ",
                               ByteText(slice_.chip.hbm_bytes_per_device)),
                  program->largest);
}

// Finds room for `bytes` more on each device, and gives what the fullest then holds.
absl::StatusOr<int64_t> Machine::Reserve(const Call& call, int64_t bytes) {
  const Device& fullest = **std::ranges::max_element(
      call.devices, {}, [](const Device* device) { return device->usage.bytes; });
  const int64_t capacity = slice_.chip.hbm_bytes_per_device;
  if (fullest.usage.bytes + bytes > capacity) {
    std::vector<BufferEstimate> buffers = fullest.Buffers();
    std::ranges::copy(call.program.largest_own, std::back_inserter(buffers));
    return OutOfHbm(absl::StrCat(call.program.name, " needs ", ByteText(bytes),
                                 " besides its arguments, but arrays that are alive take ",
                                 ByteText(fullest.usage.bytes), " of the ", ByteText(capacity),
                                 " of device ", fullest.id),
                    std::move(buffers));
  }
  for (Device* device : call.devices)
    device->usage.peak_bytes = std::max(device->usage.peak_bytes, device->usage.bytes + bytes);
  peak_bytes_ = std::max(peak_bytes_, fullest.usage.bytes + bytes);
  return fullest.usage.bytes + bytes;
}

absl::StatusOr<std::vector<Machine::NewArray>> Machine::Execute(const Call& call) {
  LoadedProgram& program = call.program;
  const int64_t replicas = std::ssize(call.devices);
  REQUIRE(replicas == program.devices, program.name, " is compiled for ",
          Plural(program.devices, "device"), ", not ", replicas);
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(CallArguments arguments, At(program.name, CallArguments::Gather(call)));
  lock.unlock();
  ASSIGN_OR_RETURN(
      LoadedProgram::Task* const task,
      At(program.name, program.TaskFor(arguments.known(), arguments.shared(), settings_.dry_run)));

  lock.lock();
  ASSIGN_OR_RETURN(const int64_t peak, Reserve(call, program.hbm.peak() - program.hbm.arguments +
                                                         arguments.withheld_bytes()));
  RETURN_IF_ERROR(journal_.AddCall(program.number, peak));
  arguments.Donate();
  uploads_.clear();
  lock.unlock();

  Runners::Results values = std::vector<PerReplica>();
  if (task->executable) {
    const std::vector<Argument> fed = arguments.For(task->parameters);
    const Runners::Job job{*task->executable, replicas, fed, program.host_callback};
    values = program.is_brief ? runners_.Run(job) : runners_.RunUnless(script_.interrupted, job);
  }
  if (!values.ok() && !absl::IsCancelled(values.status())) return At(program.name, values.status());

  const size_t count = program.results.size();
  std::vector<NewArray> results(replicas * count);
  for (size_t i = 0; i < count; ++i) {
    const std::shared_ptr<const ArrayType> type = WithLine(program.results[i].type);
    for (int64_t replica = 0; replica < replicas; ++replica) {
      auto* array = new DeviceArray{
          .type = type, .device = call.devices[replica], .memory = program.results[i].memory};
      if (!type->is_token) array->error = values.status();
      results[replica * count + i] = {array, {this}};
    }
  }
  for (size_t k = 0; values.ok() && k < values->size(); ++k) {
    for (int64_t replica = 0; replica < replicas; ++replica)
      results[replica * count + task->results[k]]->value = (*values)[k].on(replica);
  }
  lock.lock();
  for (const NewArray& result : results) result->device->Hold(*result);
  return results;
}

}  // namespace tpusim
