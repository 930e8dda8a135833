#pragma once

#include "sim/estimate/amount.h"
#include "sim/estimate/value_info.h"
#include "sim/hardware/slice.h"

namespace tpusim {

// The bytes of the values of one computation.
class Footprints {
 public:
  Footprints(const Computation& computation, const ValueInfoMap& info, const Chip& chip,
             int64_t replicas);

  // Of the whole array.
  Amount Whole(Value value) const;

  // Whether the value is an all-reduce of which each core keeps only its own slice. A TPU makes
  // that a reduce-scatter.
  bool IsScattered(Value value) const { return kept_[value] < 1; }

  // Of what a core stores.
  Amount Stored(Value value) const { return Whole(value) * kept_[value]; }

 private:
  const ValueInfoMap& info_;
  const Chip& chip_;
  ValueMap<double> kept_;
};

}  // namespace tpusim
