#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// A dump prints a large constant as `{...}`. Where shapes are enough, it becomes a custom call to
// this target, which has no values and cannot run.
inline constexpr absl::string_view kLeftOutConstant = "constant({...})";

// Reads and checks HLO text as JAX, TensorFlow and XLA print it. Where the entry only wraps a
// shard_map or a pmap, the result is one replica's program, with parameters at their local shapes.
// An error starts with "line:column: ".
absl::StatusOr<Module> ParseModule(absl::string_view text, bool shapes_only = false);

// One array shape, such as "f32[128,3]{1,0:T(8,128)}". The layout is row-major if none is given.
absl::StatusOr<std::pair<Shape, Layout>> ParseShapeAndLayout(absl::string_view text);

}  // namespace tpusim
