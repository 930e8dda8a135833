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
  bool is_kernel = false;
  bool is_recomputed = false;
  double trips = 1;
  double live_bytes = 0;  // Of HBM, while it runs.

  // From the start of the step. A loop is one iteration, stretched over all its trips.
  double start = 0;

  // Its part of the step: less than `seconds` for a transfer that hides behind other work.
  double exposed_seconds = 0;

  bool is_transfer() const { return bound == Bound::kIci || bound == Bound::kHost; }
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
  std::vector<OpEstimate> ops;  // In the order of the program.
  Amount seconds;
  double matrix_flops = 0;
  double model_flops = 0;  // Without those that are recomputed.
  MemoryEstimate memory;
  std::vector<std::string> unpriced;

  // The parts of the step. They add up to all of it.
  double SecondsBoundBy(Bound bound) const;

  // If no transfer overlapped anything, and if collectives overlapped all other work.
  double SerialSeconds() const;
  double OverlappedSeconds() const;

  // Of the matrix unit's bf16 peak.
  double ModelFlopsUtilization(const Chip& chip) const;
};

// `parameters` says how much of each is ragged padding, and gives the bounds of real sizes.
absl::StatusOr<Estimate> EstimateModule(const Module& module, const Target& target,
                                        absl::Span<const ValueInfo> parameters = {});

}  // namespace tpusim
