// What the fuzz targets share. Each feeds its bytes to a reader, and uses whatever is accepted. Any
// error is a fine answer; a crash or a sanitizer's report is a fault.
#pragma once

#include <cstring>

#include "ops/defs/op_table.h"
#include "runtime/exec/pod.h"
#include "runtime/passes/pipeline.h"
#include "sim/io/file.h"

namespace tpusim::fuzz {

inline constexpr int64_t kMaxFuzzedReplicas = 8;
inline const PodOptions kSmallPod{.threads = 1, .max_iterations = 20, .max_memory = 1 << 20};

inline absl::string_view Text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// A buffer of exactly that size, so that reading past its end is reported.
inline Bytes File(const uint8_t* data, size_t size) {
  Bytes file{Buffer(new std::byte[size], std::default_delete<std::byte[]>()),
             static_cast<int64_t>(size)};
  std::memcpy(file.buffer.get(), data, size);
  return file;
}

inline void ReadEveryElement(const absl::StatusOr<Tensor>& tensor) {
  if (tensor.ok() && tensor->elements() > 0) NestedText(*tensor, "[]");
}

inline bool IsSmall(const Module& module) { return module.entry->inlined_size() < 5000; }

inline bool IsQuick(const Computation& computation) {
  return std::ranges::all_of(computation.instructions(), [](const Instruction& op) {
    return Flops(op) < 1e6 && std::ranges::all_of(op.called, [](const ComputationPtr& callee) {
             return IsQuick(*callee);
           });
  });
}

// Runs on small numbers, with bounded dimensions at a different size on each replica.
inline absl::Status RunIfQuick(const Module& module, int64_t replicas) {
  REQUIRE(replicas <= kMaxFuzzedReplicas && IsSmall(module), "too large");
  ASSIGN_OR_RETURN(const ComputationPtr inlined, InlineModule(module, replicas));
  REQUIRE(IsQuick(*inlined), "too slow");
  ASSIGN_OR_RETURN(Executable executable, Executable::Compile(module, replicas, {}));
  std::vector<Argument> arguments;
  for (Value parameter : inlined->parameters) {
    const auto make = [bound = parameter.shape()](int64_t replica, Worker&) {
      Shape shape(bound.type, bound.dims);
      for (int d = 0; d < shape.rank(); ++d)
        shape.dims[d] /= bound.bounded(d) ? replica * 3 + 1 : 1;
      std::vector<Number> numbers(shape.elements());
      for (int64_t i = 0; i < shape.elements(); ++i)
        numbers[i] = (i + 2 + replica * 2) % (InfoOf(shape.type).max < 3 ? 2 : 4);
      return Tensor::FromNumbers(shape, numbers).value();
    };
    arguments.push_back({parameter.shape().is_static() && arguments.size() % 3 == 2, make});
  }
  PodOptions options = kSmallPod;
  options.replicas = replicas;
  return Pod(options).Run(executable, arguments).status();
}

}  // namespace tpusim::fuzz
