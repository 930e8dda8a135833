#include "ops/defs/dim_map.h"

namespace tpusim {

DimMap NoDims(Value /*result*/) { return {}; }

DimMap SameDims(Value result) {
  DimMap map;
  for (int k = 0; k < std::ssize(result->operands); ++k) {
    if (result->operands[k].rank() != result.rank()) continue;
    for (int d = 0; d < result.rank(); ++d) map.links.push_back({k, d, d});
  }
  return map;
}

DimMap OwnOperandDims(Value result) { return DimsOf(result, result.index); }

DimMap DimsOf(Value result, int64_t operand, IntSpan changed, DimLink::Kind kind) {
  DimMap map;
  for (int d = 0; d < result.rank(); ++d)
    map.links.push_back({operand, d, d, Contains(changed, d) ? kind : DimLink::Kind::kSame});
  return map;
}

DimMap DimsOfEach(Value result, int64_t count, IntSpan changed, DimLink::Kind kind) {
  DimMap map;
  for (int64_t k = 0; k < count; ++k)
    std::ranges::copy(DimsOf(result, k, changed, kind).links, std::back_inserter(map.links));
  return map;
}

}  // namespace tpusim
