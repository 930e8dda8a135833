#include "sim/buckets/buckets.h"

#include <bit>

#include "ops/base/limit.h"
#include "ops/tensor/shape.h"
#include "runtime/padder/packing.h"
#include "runtime/padder/padder.h"

namespace tpusim {
namespace {

constexpr int64_t kMinCurvePoints = 16;
constexpr int64_t kMaxTableEntries = 200'000'000;
constexpr int64_t kMaxLengths = std::numeric_limits<int32_t>::max();

// A cost is below 2^62 and a count below 2^31, so that even cost x count x count is exact.
using Wide = __int128;

Wide CostOf(int64_t length, LengthCost cost) {
  return cost == LengthCost::kLinear ? Wide{length} : Wide{length} * length;
}

// How many lengths need at least this size.
struct Demand {
  int64_t size = 0;
  int64_t count = 0;
};

// Rounds sorted demands up, and merges those that meet.
template <class Round>
std::vector<Demand> Rounded(const std::vector<Demand>& demands, Round round) {
  std::vector<Demand> rounded;
  for (const Demand& demand : demands) {
    const int64_t size = round(demand.size);
    if (rounded.empty() || rounded.back().size != size) rounded.push_back({size, 0});
    rounded.back().count += demand.count;
  }
  return rounded;
}

std::vector<Demand> SortedDemands(const Lengths& lengths, std::optional<int64_t> batch) {
  std::vector<Demand> demands;
  for (IntSpan rest = lengths.values; !rest.empty();) {
    const IntSpan together = rest.subspan(
        0, batch.value_or(lengths.batches.empty() ? 1 : lengths.batches[demands.size()]));
    rest.remove_prefix(together.size());
    demands.push_back({std::max(std::ranges::max(together), kMinPaddedSize),
                       static_cast<int64_t>(together.size())});
  }
  std::ranges::sort(demands, {}, &Demand::size);
  return demands;
}

// Cuts sorted demands into runs, each padded to its last size. With best[j] the cost of the first
// j demands and below[j] their count, one more bucket gives
//
//   best'[j] = min over i < j of best[i] + cost(j) * (below[j] - below[i]).
//
// The best i is a corner of the lower convex hull of the points (below[i], best[i]), and it only
// moves right as cost(j) grows. So each further bucket takes one pass.
class Cutter {
 public:
  Cutter(const std::vector<Demand>& demands, LengthCost cost) : demands_(demands), cost_(cost) {
    for (const Demand& demand : demands) {
      below_.push_back(below_.back() + demand.count);
      best_.push_back(CostOf(demand.size, cost) * below_.back());
    }
  }

  Wide total() const { return best_.back(); }

  void AddBucket() {
    std::vector<Wide> next(best_.size());
    std::vector<int32_t>& cut = cuts_.emplace_back(best_.size());
    std::vector<int32_t> hull;
    size_t best = 0;
    for (int32_t j = 1; j < std::ssize(best_); ++j) {
      while (hull.size() >= best + 2 && !IsConvex(hull.end()[-2], hull.back(), j - 1)) {
        hull.pop_back();
      }
      hull.push_back(j - 1);
      const Wide cost = CostOf(demands_[j - 1].size, cost_);
      const auto through = [&](int32_t i) { return best_[i] + cost * (below_[j] - below_[i]); };
      while (best + 1 < hull.size() && through(hull[best + 1]) < through(hull[best])) ++best;
      cut[j] = hull[best];
      next[j] = through(hull[best]);
    }
    best_ = std::move(next);
  }

  // The best sizes for the buckets added so far.
  std::vector<Demand> Buckets() const {
    std::vector<Demand> buckets;
    auto cut = cuts_.rbegin();
    for (size_t end = demands_.size(); end > 0;) {
      const size_t start = cut == cuts_.rend() ? 0 : (*cut++)[end];
      buckets.push_back({demands_[end - 1].size, below_[end] - below_[start]});
      end = start;
    }
    std::ranges::reverse(buckets);
    return buckets;
  }

 private:
  bool IsConvex(int32_t a, int32_t b, int32_t c) const {
    return (best_[b] - best_[a]) * (below_[c] - below_[b]) <
           (best_[c] - best_[b]) * (below_[b] - below_[a]);
  }

  const std::vector<Demand>& demands_;
  LengthCost cost_;
  Ints below_ = {0};
  std::vector<Wide> best_ = {0};
  std::vector<std::vector<int32_t>> cuts_;  // For each added bucket, the best i by j.
};

double Waste(Wide real, Wide padded) {
  return static_cast<double>(padded - real) / static_cast<double>(padded);
}

Bucketing Describe(const std::vector<Demand>& buckets, Wide real, LengthCost cost) {
  Bucketing bucketing;
  Wide padded = 0;
  for (const Demand& bucket : buckets) {
    bucketing.sizes.push_back(bucket.size);
    bucketing.counts.push_back(bucket.count);
    padded += CostOf(bucket.size, cost) * bucket.count;
  }
  bucketing.waste = Waste(real, padded);
  return bucketing;
}

absl::Status Validate(IntSpan lengths, const BucketOptions& options) {
  for (const auto& [flag, value] : {std::pair{"--count", options.count},
                                    {"--multiple-of", options.multiple_of},
                                    {"--batch", options.batch.value_or(1)}}) {
    REQUIRE(value >= 1 && value <= kMaxDimension, flag, " is ", value, ", but must be from 1 to ",
            kMaxDimension);
  }
  const int64_t max = options.max.value_or(kMaxDimension);
  REQUIRE(max >= kMinPaddedSize && max <= kMaxDimension, "--max is ", max, ", but must be from ",
          kMinPaddedSize, " to ", kMaxDimension);
  REQUIRE(!lengths.empty(), "there are no lengths");
  REQUIRE_LIMIT(std::ssize(lengths) <= kMaxLengths, "there are more than ", kMaxLengths,
                " lengths");
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  REQUIRE(shortest >= 0, "a length is negative: ", shortest);
  REQUIRE(longest <= max, "the longest length, ", longest, ", is above ",
          options.max ? "--max " : "the limit of ", max, ", and padding never cuts");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BucketPlan> PlanBuckets(const Lengths& lengths, const BucketOptions& options) {
  RETURN_IF_ERROR(Validate(lengths.values, options));
  Wide real = 0;
  for (int64_t length : lengths.values) real += CostOf(length, options.cost);

  const std::vector<Demand> demands = SortedDemands(lengths, options.batch);
  std::vector<Demand> candidates = Rounded(demands, [&](int64_t size) {
    return std::min(RoundUp(size, options.multiple_of), options.max.value_or(kMaxDimension));
  });
  if (options.max && candidates.back().size < *options.max) candidates.push_back({*options.max, 0});
  const int64_t distinct = std::ssize(candidates);
  const int64_t count = std::min(options.count, distinct);
  REQUIRE_LIMIT(count * distinct <= kMaxTableEntries, count, " buckets times ", distinct,
                " distinct lengths is above the limit of ", kMaxTableEntries,
                "; lower --count or raise --multiple-of");

  BucketPlan plan;
  plan.power_of_two = Describe(
      Rounded(demands, [](uint64_t size) { return static_cast<int64_t>(std::bit_ceil(size)); }),
      real, options.cost);
  Cutter cutter(candidates, options.cost);
  for (int64_t used = 1; used <= std::min(std::max(count, kMinCurvePoints), distinct); ++used) {
    if (used > 1) cutter.AddBucket();
    if (used == count) plan.best = Describe(cutter.Buckets(), real, options.cost);
    plan.waste_by_count.push_back(Waste(real, cutter.total()));
  }
  const int64_t row_length = plan.best.sizes.back();
  ASSIGN_OR_RETURN(const Packing packing, PackDocuments(lengths.values, row_length));
  const int64_t rows = std::max<int64_t>(packing.rows, 1);
  plan.packed = {row_length, rows, Waste(real, CostOf(row_length, options.cost) * rows)};
  return plan;
}

}  // namespace tpusim
