#pragma once

#include "sim/estimate/value_info.h"

namespace tpusim {

// Follows ragged dimensions from an instruction's operands to one of its results. Static HLO does
// not mark them, so where no rule applies a dimension keeps its share if it keeps its size.
RealShares ResultShares(Value result, const ValueInfoMap& info);

// The part of an instruction's arithmetic that is done on real data.
double RealWorkShare(const Instruction& instruction, const ValueInfoMap& info);

}  // namespace tpusim
