// What shapes and constants alone tell about the values of a computation.
#pragma once

#include <optional>

#include "ops/analysis/padding.h"

namespace tpusim {

struct ValueInfo {
  std::optional<double> constant;  // Of a scalar.
  bool depends_on_core_id = false;
  PaddedDims padding;

  // The part of its elements that is real data, on the average replica.
  double RealShare() const;
};

using ValueInfoMap = ValueMap<ValueInfo>;
using ValueInfos = absl::InlinedVector<ValueInfo, 2>;

// Nothing is known of a parameter that is not listed.
ValueInfoMap Analyze(const Computation& computation, absl::Span<const ValueInfo> parameters);

// What holds for a while loop's state in every iteration.
ValueInfos LoopStateInfo(const Instruction& loop, const ValueInfoMap& info);

// The most iterations that it can make.
std::optional<double> TripCount(const Instruction& loop, const ValueInfoMap& info);

}  // namespace tpusim
