// Predicts the time and memory of one step on one device of a real slice, from shapes alone.
#pragma once

#include <string>
#include <vector>

#include "sim/estimate/op_cost.h"

namespace tpusim {

// A fused op, under the name of its main instruction. Costs cover all its trips round loops.
struct OpEstimate : OpCost {
  std::string name;
  std::string opcode;
  std::string source;
  std::string shape;
  bool is_matrix = false;
  double trips = 1;
  double live_bytes = 0;  // Of HBM, while it runs.
};

struct BufferEstimate {
  std::string name;
  std::string source;
  std::string shape;  // With its layout.
  Amount bytes;
  std::string hint;
};

struct MemoryEstimate {
  Amount peak;
  double capacity = 0;
  Amount arguments;
  double row_major_peak = 0;  // If the compiler kept arrays of rank 3 and up in row-major order.
  std::vector<BufferEstimate> largest;  // Of those alive at the peak.

  bool fits() const { return peak.tiled <= capacity; }
};

struct Estimate {
  std::vector<OpEstimate> ops;  // In the order in which they start.
  Amount seconds;               // With no overlap of collectives and computation.
  double matrix_flops = 0;
  MemoryEstimate memory;
  std::vector<std::string> unpriced;

  double SecondsBoundBy(Bound bound) const;

  // If every collective were hidden behind computation.
  double OverlappedSeconds() const;
};

// `parameters` says how much of each is ragged padding, and gives the bounds of real sizes.
absl::StatusOr<Estimate> EstimateModule(const Module& module, const Target& target,
                                        absl::Span<const ValueInfo> parameters = {});

}  // namespace tpusim
