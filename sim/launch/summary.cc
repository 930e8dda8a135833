#include "sim/launch/summary.h"

#include <map>

#include "runtime/passes/pipeline.h"

namespace tpusim {

absl::StatusOr<LaunchSummary> LaunchSummary::Of(const LaunchSettings& settings, const Slice& slice,
                                                const Journal& journal) {
  LaunchSummary summary{settings, slice, journal};
  Ints counts(journal.compilations.size());
  for (const Calls& calls : journal.calls) {
    summary.peak_bytes = std::max(summary.peak_bytes, calls.peak_bytes);
    if (calls.compilation != Calls::kTransfers) counts[calls.compilation] += calls.count;
  }
  std::map<std::pair<std::string, bool>, FunctionSummary> functions;
  for (size_t i = 0; i < counts.size(); ++i) {
    const Compilation& compilation = journal.compilations[i];
    FunctionSummary& function =
        functions[{compilation.function.name, compilation.function.is_builtin}];
    function.compilations.push_back({&compilation, counts[i]});
    function.calls += counts[i];
    function.seconds += static_cast<double>(counts[i]) * compilation.step_seconds;
    function.step_seconds = std::max(function.step_seconds, compilation.step_seconds);
    function.peak_bytes = std::max(function.peak_bytes, compilation.peak_bytes);
  }
  for (auto& [key, function] : functions) {
    std::tie(function.name, function.is_builtin) = key;
    if (function.is_builtin && functions.contains({function.name, false}))
      function.name = "jax." + function.name;
    function.recompilations = FindRecompilations(function.compilations);
    ASSIGN_OR_RETURN(function.offers, OfferBuckets(function.compilations));
    summary.seconds += function.seconds;
    summary.peak_bytes = std::max(summary.peak_bytes, function.peak_bytes);
    summary.functions.push_back(std::move(function));
  }
  std::ranges::stable_sort(summary.functions, std::greater(), &FunctionSummary::seconds);
  return summary;
}

Target LaunchSummary::TargetOf(const Compilation& compilation) const {
  return {slice, compilation.devices, settings.highest_precision};
}

absl::StatusOr<Estimate> LaunchSummary::EstimateAgain(const Compilation& compilation) const {
  ASSIGN_OR_RETURN(const Module module, ImportHlo(compilation.hlo));
  return EstimateModule(module, TargetOf(compilation));
}

}  // namespace tpusim
