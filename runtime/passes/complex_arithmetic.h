#pragma once

#include "ops/builder/builder.h"

namespace tpusim {

// A complex array as two real ones.
struct ComplexParts {
  Value real, imaginary;
};

// Writes an arithmetic op on complex numbers as ops on their parts. Branch cuts are C's. The result
// of `abs` is the real part.
ComplexParts ComplexArithmetic(Opcode opcode, absl::Span<const ComplexParts> operands, Builder& b);

}  // namespace tpusim
