// What one fused op asks of the matrix unit, of the vector unit and of memory, in a program or in a
// kernel.
#pragma once

#include "absl/functional/function_ref.h"
#include "sim/estimate/amount.h"
#include "sim/estimate/fusion.h"
#include "sim/estimate/target.h"

namespace tpusim {

inline constexpr double kTranscendentalOps = 4;  // Vector operations for an exp or a division.

struct UnitWork {
  double matrix_flops = 0;
  double vector_flops = 0;
  Amount matrix_seconds;
  Amount vector_seconds;
};

// `real_share` gives the part of an instruction's arithmetic that is not on ragged padding.
UnitWork WorkOf(const FusedOp& op, const Target& target,
                absl::FunctionRef<double(const Instruction&)> real_share);

// The bytes that it reads and writes, given those of each whole array, and of each update that it
// writes into another.
Amount TrafficOf(const FusedOp& op, absl::FunctionRef<Amount(Value)> bytes_of,
                 absl::FunctionRef<Amount(Value)> update_bytes_of);

// The matrix unit, the vector unit and the ports to VMEM work at once, as far as the compiler can
// interleave their instructions.
Amount CoreSeconds(const Chip& chip, const Amount& matrix, const Amount& vector,
                   const Amount& vmem = {});

}  // namespace tpusim
