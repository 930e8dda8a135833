// The registry of custom calls. Nothing else compares a target's name.
#pragma once

#include "ops/ir/module.h"

namespace tpusim {

enum class CustomCall : uint8_t {
  kNone,     // The instruction is no custom call.
  kUnknown,  // It can be estimated, by its traffic, but not run.

  // These are gone after the passes that `InlineModule` runs.
  kAnnotation,  // It only advises a compiler.
  kAllocateBuffer,
  kDigamma,
  kEnterShardMap,
  kLeaveShardMap,
  kLogGamma,
  kPadToStatic,
  kPartialReduce,
  kSliceToDynamic,
  kTopK,

  // Offloading. These are annotations too, except to `estimate`.
  kMoveToDevice,
  kMoveToHost,

  // What JAX's linear algebra becomes on a TPU.
  kEigh,
  kHouseholderProduct,
  kLu,
  kQr,

  // A numbered Python function. The runtime takes each to have side effects.
  kHostCallback,

  // A kernel. It runs only if it calls the computation that JAX's interpreter has made of it.
  kPallas,

  // This can only be estimated.
  kLeftOutConstant,
};

// A dump prints a large constant as `{...}`. Where shapes are enough, it becomes a call to this.
inline constexpr absl::string_view kLeftOutConstantTarget = "constant({...})";

CustomCall CustomCallOf(const Instruction& op);

// Which of the program's Python functions a kHostCallback calls.
absl::StatusOr<int64_t> CallbackIndex(const Instruction& call);

// For a call that has no kernel: the error, with the cure if there is one.
absl::Status WhyItCannotRun(const Instruction& call);

}  // namespace tpusim
