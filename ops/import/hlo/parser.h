#pragma once

#include "ops/ir/module.h"

namespace tpusim {

inline constexpr absl::string_view kStableHloAdvice =
    "this is StableHLO, which only the Python package converts (pip install 'tpusim[jax]'). "
    "Without it, print HLO with lower(...).as_text(dialect=\"hlo\")";

// As text, as bytecode, or inside what jax.export serializes.
bool IsStableHlo(absl::string_view program);

// Reads and checks HLO text as JAX, TensorFlow and XLA print it, and expands nothing: a program to
// run comes from `ImportHlo`. With `shapes_only`, a constant's values may be left out. An error
// starts with "line:column: ".
absl::StatusOr<Module> ParseModule(absl::string_view text, bool shapes_only = false);

// One array shape, such as "f32[128,3]{1,0:T(8,128)}". The layout is row-major if none is given.
absl::StatusOr<std::pair<Shape, Layout>> ParseShapeAndLayout(absl::string_view text);

}  // namespace tpusim
