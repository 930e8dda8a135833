#include "sim/launch/call_arguments.h"

#include "absl/container/flat_hash_set.h"

namespace tpusim {
namespace {

absl::Status CheckArgument(const DeviceArray& array, const LoadedProgram::Array& parameter,
                           const Device& device) {
  REQUIRE(!array.is_deleted, "Buffer has been deleted or donated");
  RETURN_IF_ERROR(array.error);
  REQUIRE(array.device == &device, "it is on device ", array.device->id, ", not on device ",
          device.id);
  REQUIRE(parameter.is_token || array.type->shape == parameter.type->shape, "it is ",
          array.type->shape.ToString(), ", but the program takes ",
          parameter.type->shape.ToString());
  return absl::OkStatus();
}

// JAX does not see to it that the shards of a replicated array are equal. Those that are get one
// value, so the next comparison is of addresses.
bool MergeIfEqual(const Call& call, int64_t parameter) {
  const Tensor& first = call.argument(0, parameter).value;
  for (int64_t replica = 1; replica < std::ssize(call.devices); ++replica) {
    Tensor& value = call.argument(replica, parameter).value;
    if (value.data() == first.data()) continue;
    if (value != first) return false;
    value = first;
  }
  return true;
}

}  // namespace

absl::StatusOr<CallArguments> CallArguments::Gather(const Call& call) {
  CallArguments arguments;
  const int64_t replicas = std::ssize(call.devices);
  const int64_t count = std::ssize(call.program.parameters);
  absl::flat_hash_set<const DeviceArray*> donated;
  std::vector<bool> donates(count);
  for (int64_t i = 0; i < count; ++i) {
    const LoadedProgram::Array& parameter = call.program.parameters[i];
    donates[i] = parameter.is_donated && !Contains(call.not_donated, i);
    if (parameter.is_donated && !donates[i])
      arguments.withheld_bytes_ += parameter.type->tiled_bytes;
    bool known = true;
    for (int64_t replica = 0; replica < replicas; ++replica) {
      DeviceArray& array = call.argument(replica, i);
      if (const absl::Status status = CheckArgument(array, parameter, *call.devices[replica]);
          !status.ok())
        return At(absl::StrCat("argument ", i), status);
      known &= array.value.has_value();
      if (donates[i]) arguments.donated_.push_back(&array);
    }
    REQUIRE(!donates[i] || donated.insert(&call.argument(0, i)).second, "argument ", i,
            ": Attempt to donate the same buffer twice");
    const bool shared =
        known && (replicas == 1 || (parameter.is_replicated && MergeIfEqual(call, i)));
    arguments.known_.push_back(known);
    arguments.shared_.push_back(shared);
    Tensors& values = arguments.values_.emplace_back();
    for (int64_t replica = 0; known && replica < (shared ? 1 : replicas); ++replica)
      values.push_back(call.argument(replica, i).value);
  }
  for (int64_t i = 0; i < count; ++i) {
    REQUIRE(donates[i] || !donated.contains(&call.argument(0, i)), "argument ", i,
            ": Attempt to use a buffer that is donated in the same call");
  }
  return arguments;
}

void CallArguments::Donate() {
  for (DeviceArray* array : donated_) array->device->Release(*array);
}

std::vector<Argument> CallArguments::For(IntSpan parameters) {
  std::vector<Argument> arguments;
  arguments.reserve(parameters.size());
  for (int64_t i : parameters) {
    const auto hand_over = [&values = values_[i]](int64_t replica, Worker&) {
      return std::move(values[replica]);
    };
    arguments.push_back({shared_[i], hand_over});
  }
  return arguments;
}

}  // namespace tpusim
