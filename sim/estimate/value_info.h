// What shapes and constants alone tell about the values of a computation.
#pragma once

#include <optional>

#include "ops/ir/module.h"

namespace tpusim {

// For each dimension, the part of it that holds real data on the average replica.
using RealShares = absl::InlinedVector<double, 6>;

struct ValueInfo {
  std::optional<double> constant;  // Of a scalar.
  bool depends_on_core_id = false;
  RealShares real;

  // Of all its elements.
  double RealShare() const;
};

using ValueInfoMap = ValueMap<ValueInfo>;
using ValueInfos = absl::InlinedVector<ValueInfo, 2>;

// Nothing is known of a parameter that is not listed, or of shares that are left empty.
ValueInfoMap Analyze(const Computation& computation, absl::Span<const ValueInfo> parameters);

// What holds for a while loop's state in every iteration.
ValueInfos LoopStateInfo(const Instruction& loop, const ValueInfoMap& info);

// The most iterations that it can make.
std::optional<double> TripCount(const Instruction& loop, const ValueInfoMap& info);

}  // namespace tpusim
