// The time of one fused op on its own: on the core, on the links or on the way to the host.
#pragma once

#include <string>

#include "sim/estimate/footprints.h"
#include "sim/estimate/known_integers.h"
#include "sim/estimate/target.h"
#include "sim/estimate/timeline.h"

namespace tpusim {

enum class Bound : uint8_t { kCompute, kMemory, kIci, kHost };
inline constexpr Bound kBounds[] = {Bound::kCompute, Bound::kMemory, Bound::kIci, Bound::kHost};
absl::string_view BoundName(Bound bound);

struct OpCost {
  Amount seconds;
  Bound bound = Bound::kMemory;
  double flops = 0;            // Those of the matrix products, if it has any.
  Amount bytes;                // To and from HBM.
  Amount matrix_seconds;       // For which the matrix unit is busy.
  bool is_guess = false;       // A custom call of which only the traffic is known.
  bool is_scattering = false;  // An all-reduce priced as a reduce-scatter.
};

struct PricedOp {
  OpCost cost;
  TimelineTask task;  // Without its dependencies.
};

// For the ops of one computation.
class OpPricer {
 public:
  OpPricer(const ValueInfoMap& info, const KnownIntegers& known, const Footprints& footprints,
           const Target& target)
      : info_(info),
        known_(known),
        footprints_(footprints),
        target_(target),
        chip_(target.slice.chip) {}

  // `copied` is what must be copied first, because the op cannot change it in place. For a loop or
  // a conditional that is all the cost.
  PricedOp Price(const FusedOp& op, const Amount& copied) const;

  PricedOp PriceCopy(const Amount& bytes) const;

 private:
  double RealShare(const Instruction& op) const;
  Amount MemorySeconds(const Amount& bytes) const;
  PricedOp PriceOnCore(OpCost cost, const Amount& core_seconds, double argument_bytes) const;
  PricedOp PriceArithmetic(const FusedOp& op, const Amount& bytes) const;
  PricedOp PriceCustomCall(const Instruction& call, const Amount& bytes) const;
  PricedOp PriceCallback(const Instruction& call) const;
  Amount HostSeconds(const Amount& bytes) const;
  PricedOp PriceMove(const Instruction& move) const;
  PricedOp PriceCollective(const Instruction& op, const Amount& bytes) const;

  const ValueInfoMap& info_;
  const KnownIntegers& known_;
  const Footprints& footprints_;
  const Target& target_;
  const Chip& chip_;
};

}  // namespace tpusim
