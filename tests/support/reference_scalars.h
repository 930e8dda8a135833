// What elementwise ops do to one element, written from XLA's operation semantics for the evaluator.
// Floats are doubles, signed integers int64_t, and unsigned integers and pred uint64_t. Complex
// arithmetic is the C++ library's.
#pragma once

#include <vector>

#include "ops/ir/module.h"

namespace tpusim::reference {

using Numbers = std::vector<Number>;

// HLO's convert.
Number Cast(Number number, DType type);

Number ApplyElementwise(const Instruction& op, absl::Span<const Number> in);

// Runs a computation of elementwise ops on scalars, such as a reducer.
Numbers CallOnScalars(const Computation& function, const Numbers& arguments);

}  // namespace tpusim::reference
