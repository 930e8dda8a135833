// Chooses the sizes to pad to, so that a given number of compilations wastes least.
#pragma once

#include <optional>
#include <vector>

#include "ops/base/ints.h"
#include "ops/base/status.h"

namespace tpusim {

// What a row of length L costs: L, or L squared, as in attention.
enum class LengthCost : uint8_t { kLinear, kQuadratic };

struct Lengths {
  Ints values;
  Ints batches;  // How many in a row are padded together, where the source itself says so.
};

struct BucketOptions {
  int64_t count = 8;
  int64_t multiple_of = 1;
  std::optional<int64_t> max;    // The last bucket.
  std::optional<int64_t> batch;  // Lengths in a row that are padded together, if not as above.
  LengthCost cost = LengthCost::kLinear;
};

struct Bucketing {
  Ints sizes;
  Ints counts;       // Of the lengths that are padded to each size.
  double waste = 0;  // 1 - real cost / padded cost.
};

// The lengths as documents, packed into rows as long as the last bucket.
struct PackedRows {
  int64_t row_length = 0;
  int64_t rows = 0;
  double waste = 0;
};

struct BucketPlan {
  Bucketing best;  // It has fewer buckets than were asked for if more would stay empty.
  Bucketing power_of_two;
  PackedRows packed;
  std::vector<double> waste_by_count;  // The least waste with 1, 2, 3... buckets.
};

// The exact optimum, in time linear in the buckets and in the distinct lengths.
absl::StatusOr<BucketPlan> PlanBuckets(const Lengths& lengths, const BucketOptions& options);

}  // namespace tpusim
