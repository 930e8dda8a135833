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
  kEnterShardMap,
  kLeaveShardMap,
  kPadToStatic,
  kPartialReduce,
  kSliceToDynamic,
  kTopK,

  // What JAX's linear algebra becomes on a TPU.
  kEigh,
  kHouseholderProduct,
  kLu,
  kQr,

  // These can only be estimated.
  kLeftOutConstant,
  kPallas,
};

// A dump prints a large constant as `{...}`. Where shapes are enough, it becomes a call to this.
inline constexpr absl::string_view kLeftOutConstantTarget = "constant({...})";

CustomCall CustomCallOf(const Instruction& op);

// For a call that has no kernel: the error, with the cure if there is one.
absl::Status WhyItCannotRun(const Instruction& call);

}  // namespace tpusim
