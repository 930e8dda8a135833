// The time of one fused op: the slowest of the matrix unit, the vector unit, HBM and the links.
#pragma once

#include "sim/estimate/footprints.h"
#include "sim/estimate/fusion.h"

namespace tpusim {

// Where and how a program runs.
struct Target {
  Slice slice;
  int64_t replicas = 1;
  bool highest_precision = false;

  absl::string_view precision() const { return highest_precision ? "highest" : "default"; }
};

enum class Bound : uint8_t { kCompute, kMemory, kIci };
absl::string_view BoundName(Bound bound);

struct OpCost {
  Amount seconds;
  Bound bound = Bound::kMemory;
  double flops = 0;            // Those of the matrix product, if it has one.
  Amount bytes;                // To and from HBM.
  bool is_guess = false;       // A custom call that does not state its cost.
  bool is_scattering = false;  // An all-reduce priced as a reduce-scatter.
};

// `copied` is what must be copied first, because the op cannot change it in place. For a loop or a
// conditional that is all the cost.
OpCost PriceOp(const FusedOp& op, const Amount& copied, const ValueInfoMap& info,
               const Footprints& footprints, const Target& target);

OpCost PriceCopy(const Amount& bytes, const Target& target);

}  // namespace tpusim
