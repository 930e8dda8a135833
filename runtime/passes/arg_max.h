#pragma once

#include <optional>

#include "ops/builder/builder.h"

namespace tpusim {

// If `reduce`, on these operands, is an arg-max or an arg-min of floats: the same as two plain
// folds, which a loop runs five times as fast as a reducer of pairs.
std::optional<Values> ExpandArgMax(const Instruction& reduce, ValueSpan operands, Builder& b);

}  // namespace tpusim
