// Why a function was compiled again, and the padding that would have spared it.
#pragma once

#include "sim/buckets/buckets.h"
#include "sim/launch/journal.h"

namespace tpusim {

struct CalledCompilation {
  const Compilation* compilation = nullptr;
  int64_t calls = 0;
};

struct ArgumentChange {
  std::string argument;
  std::string from;  // "int32[8,16]", a sharding, or "absent".
  std::string to;
};

struct Recompilation {
  int64_t number = 0;                   // Among the function's compilations, from 1.
  std::vector<ArgumentChange> changes;  // From the most similar one before it.
};

// For dimensions that changed together.
struct BucketOffer {
  std::vector<std::string> dimensions;  // "tokens.shape[1]".
  Ints seen;
  Bucketing buckets;
};

// Both take one function's compilations, in order. Functions that only share a name, as lambdas
// do, are not compared.
std::vector<Recompilation> FindRecompilations(absl::Span<const CalledCompilation> compilations);
absl::StatusOr<std::vector<BucketOffer>> OfferBuckets(
    absl::Span<const CalledCompilation> compilations);

}  // namespace tpusim
