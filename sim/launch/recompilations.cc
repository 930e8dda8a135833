#include "sim/launch/recompilations.h"

#include <map>

#include "ops/base/text.h"

namespace tpusim {
namespace {

constexpr size_t kCompared = 16;  // Earlier compilations.
constexpr int64_t kMaxBuckets = 8;
constexpr double kTolerableWaste = 0.1;
constexpr int64_t kMaxLengths = 100'000;

std::string TypeText(const ArgumentInfo& argument) {
  return argument.dtype + ListText(argument.dims);
}

std::vector<ArgumentChange> Changes(const FunctionInfo& before, const FunctionInfo& after) {
  absl::flat_hash_map<absl::string_view, const ArgumentInfo*> unmatched;
  for (const ArgumentInfo& argument : before.arguments) unmatched[argument.name] = &argument;
  std::vector<ArgumentChange> changes;
  for (const ArgumentInfo& now : after.arguments) {
    const auto match = unmatched.extract(now.name);
    if (match.empty()) {
      changes.push_back({now.name, "absent", TypeText(now)});
    } else if (const ArgumentInfo& old = *match.mapped(); TypeText(old) != TypeText(now)) {
      changes.push_back({now.name, TypeText(old), TypeText(now)});
    } else if (old.sharding != now.sharding) {
      changes.push_back({now.name, old.sharding, now.sharding});
    }
  }
  for (const ArgumentInfo& old : before.arguments) {
    if (unmatched.contains(old.name)) changes.push_back({old.name, TypeText(old), "absent"});
  }
  return changes;
}

// The fewest buckets, and fewer than there are sizes, that waste little.
absl::StatusOr<Bucketing> ChooseBuckets(const std::map<int64_t, int64_t>& calls_by_size) {
  int64_t total = 0;
  for (const auto& [size, calls] : calls_by_size) total += calls;
  Lengths lengths;
  for (const auto& [size, calls] : calls_by_size)
    lengths.values.insert(lengths.values.end(), CeilDiv(calls, CeilDiv(total, kMaxLengths)), size);
  const int64_t most = std::min(std::ssize(calls_by_size) - 1, kMaxBuckets);
  for (int64_t count = 1;; ++count) {
    ASSIGN_OR_RETURN(const BucketPlan plan, PlanBuckets(lengths, {.count = count}));
    if (count == most || plan.best.waste <= kTolerableWaste) return plan.best;
  }
}

}  // namespace

std::vector<Recompilation> FindRecompilations(absl::Span<const CalledCompilation> compilations) {
  std::vector<Recompilation> found;
  std::map<absl::string_view, std::vector<const FunctionInfo*>> by_source;
  for (int64_t i = 0; i < std::ssize(compilations); ++i) {
    const FunctionInfo& function = compilations[i].compilation->function;
    std::vector<const FunctionInfo*>& earlier = by_source[function.source];
    for (size_t back = 1; back <= std::min(earlier.size(), kCompared); ++back) {
      std::vector<ArgumentChange> changes = Changes(*earlier[earlier.size() - back], function);
      if (back == 1) found.push_back({i + 1});
      if (back == 1 || changes.size() < found.back().changes.size())
        found.back().changes = std::move(changes);
    }
    earlier.push_back(&function);
  }
  return found;
}

absl::StatusOr<std::vector<BucketOffer>> OfferBuckets(
    absl::Span<const CalledCompilation> compilations) {
  using Axis = std::tuple<absl::string_view, absl::string_view, size_t, size_t>;
  std::map<Axis, std::map<int64_t, int64_t>> axes;  // Calls by size.
  for (const auto& [compilation, calls] : compilations) {
    const FunctionInfo& function = compilation->function;
    for (const ArgumentInfo& argument : function.arguments) {
      for (size_t d = 0; d < argument.dims.size(); ++d) {
        axes[{function.source, argument.name, argument.dims.size(), d}][argument.dims[d]] +=
            std::max<int64_t>(calls, 1);
      }
    }
  }
  std::map<std::map<int64_t, int64_t>, std::vector<std::string>> together;
  for (const auto& [axis, sizes] : axes) {
    const auto& [source, name, rank, d] = axis;
    if (sizes.size() > 1) together[sizes].push_back(absl::StrCat(name, ".shape[", d, "]"));
  }
  std::vector<BucketOffer> offers;
  for (const auto& [sizes, dimensions] : together) {
    BucketOffer& offer = offers.emplace_back(BucketOffer{dimensions});
    for (const auto& [size, calls] : sizes) offer.seen.push_back(size);
    ASSIGN_OR_RETURN(offer.buckets, ChooseBuckets(sizes));
  }
  return offers;
}

}  // namespace tpusim
