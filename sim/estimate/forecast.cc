#include "sim/estimate/forecast.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

constexpr double kSecondsAnHour = 3600;

absl::Status RequirePartitioned(const Module& module) {
  REQUIRE(!module.awaits_partitioning,
          "the module has sharding annotations but is not yet partitioned, so its shapes are not "
          "one device's. Call\n  lowered.compile(compiler_options={\"xla_dump_to\": DIR, "
          "\"xla_dump_hlo_pass_re\": \"spmd-partitioning\"})\nand estimate the file in DIR whose "
          "name holds \"after_spmd-partitioning\": it keeps bf16 and remat, which the CPU's "
          "finished program loses");
  return absl::OkStatus();
}

// Over the replicas, or over all their rows.
double MeanSize(const DimensionSizes& sizes) {
  double sum = 0;
  size_t count = 0;
  for (const Ints& list : sizes.rows.empty() ? absl::MakeConstSpan(&sizes.real, 1) : sizes.rows) {
    sum = std::accumulate(list.begin(), list.end(), sum);
    count += list.size();
  }
  return count == 0 ? 0 : sum / static_cast<double>(count);
}

std::string RaggedShapesText(const StepPlan& plan) {
  std::vector<std::string> shapes;
  for (size_t i = 0; i < plan.padded.size(); ++i) {
    if (plan.padded[i].is_static()) continue;
    shapes.push_back(
        absl::StrCat(plan.scenario->inputs[i].name, " ", ListText(plan.padded[i].dims)));
  }
  return absl::StrJoin(shapes, ", ");
}

}  // namespace

const Estimate& Forecast::slowest() const {
  const auto seconds = [](const CompilationEstimate& one) { return one.estimate.seconds.tiled; };
  return std::ranges::max_element(compilations, {}, seconds)->estimate;
}

const MemoryEstimate& Forecast::largest_memory() const {
  const auto peak = [](const CompilationEstimate& one) { return one.estimate.memory.peak.tiled; };
  return std::ranges::max_element(compilations, {}, peak)->estimate.memory;
}

int64_t Forecast::steps() const {
  int64_t steps = 0;
  for (const CompilationEstimate& one : compilations) steps += one.steps;
  return steps;
}

Amount Forecast::TotalSeconds() const {
  Amount seconds;
  for (const CompilationEstimate& one : compilations) {
    seconds += one.estimate.seconds * static_cast<double>(one.steps);
  }
  return seconds;
}

double Forecast::ChipHours() const {
  return TotalSeconds().tiled * static_cast<double>(target.slice.chips()) / kSecondsAnHour;
}

std::vector<std::string> Forecast::Unpriced() const {
  std::set<std::string> notes;
  for (const CompilationEstimate& one : compilations) {
    notes.insert(one.estimate.unpriced.begin(), one.estimate.unpriced.end());
  }
  return {notes.begin(), notes.end()};
}

Target TargetOf(const Scenario& scenario) {
  return {scenario.slice, scenario.replicas, scenario.highest_precision};
}

absl::StatusOr<Slice> SliceOf(const ReadOptions& options) {
  return At("--tpu", ResolveSlice(options.tpu.empty() ? kDefaultSlice : options.tpu));
}

std::vector<Fact> BoundsOfSizes(const StepPlan& plan) {
  const std::vector<Input>& inputs = plan.scenario->inputs;
  std::vector<Fact> facts(plan.module().entry->parameters.size());
  std::vector<std::optional<double>> bounds(plan.dimensions.size());
  for (const PaddingMapEntry& entry : plan.padding_map) {
    const auto bound = static_cast<double>(plan.padded[entry.arg_index].dims[entry.shape_index]);
    bounds[inputs[entry.arg_index].axes[entry.shape_index].dimension] = bound;
    if (entry.padding_arg_index < std::ssize(facts))
      facts[entry.padding_arg_index].constant = bound;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Source& source = inputs[i].source;
    if (source.kind == Source::Kind::kSizeOf) facts[i].constant = bounds[source.dimension];
  }
  return facts;
}

void Forecaster::Add(const StepPlan& plan) {
  if (plan.compilation == std::ssize(seen_)) {
    seen_.push_back({plan.module(), RaggedShapesText(plan), BoundsOfSizes(plan)});
  }
  Seen& seen = seen_[plan.compilation];
  ++seen.steps;
  for (const PaddingMapEntry& entry : plan.padding_map) {
    const Shape& padded = plan.padded[entry.arg_index];
    RealShares& shares = seen.parameters[entry.arg_index].real;
    shares.resize(seen.module.entry->parameters[entry.arg_index].rank(), 1);
    // The parameter may have a leading 1 that its input lacks.
    double& mean = shares.end()[entry.shape_index - padded.rank()];
    const double share = MeanSize(plan.SizesOf(entry)) /
                         static_cast<double>(std::max<int64_t>(padded.dims[entry.shape_index], 1));
    mean += (share - mean) / static_cast<double>(seen.steps);
  }
}

absl::StatusOr<Forecast> Forecaster::Finish() const {
  Forecast forecast{TargetOf(scenario_)};
  for (const Seen& seen : seen_) {
    ASSIGN_OR_RETURN(
        Estimate estimate,
        At(scenario_.path, EstimateModule(seen.module, forecast.target, seen.parameters)));
    forecast.compilations.push_back({seen.shapes, seen.steps, std::move(estimate)});
  }
  return forecast;
}

absl::StatusOr<Forecast> ForecastScenario(const Scenario& scenario, const PodOptions& options) {
  for (const HloFile& file : scenario.hlo_files) {
    RETURN_IF_ERROR(At(file.path, RequirePartitioned(file.module)));
  }
  Forecaster forecaster(scenario);
  RETURN_IF_ERROR(Simulation(scenario, options).PlanAll([&](const StepPlan& plan) {
    forecaster.Add(plan);
    return absl::OkStatus();
  }));
  return forecaster.Finish();
}

absl::StatusOr<Forecast> ForecastModule(const Module& module, const ReadOptions& options) {
  RETURN_IF_ERROR(RequirePartitioned(module));
  Target target{.highest_precision = options.precision == "highest"};
  ASSIGN_OR_RETURN(target.slice, SliceOf(options));
  const int64_t stated = module.StatedCores();
  target.replicas = options.replicas.value_or(std::max<int64_t>(stated, 1));
  REQUIRE(stated == 0 || stated == target.replicas, "the program is for ", Plural(stated, "device"),
          ", but --replicas is ", target.replicas);
  REQUIRE(target.replicas >= 1 && target.replicas <= target.slice.devices(), "the program runs on ",
          Plural(target.replicas, "device"), ", but ", target.slice.name, " has ",
          target.slice.devices(), "; choose another slice with --tpu");
  ASSIGN_OR_RETURN(Estimate estimate, EstimateModule(module, target));
  return Forecast{std::move(target), {{"", options.steps.value_or(1), std::move(estimate)}}};
}

absl::StatusOr<Forecast> ForecastFile(const std::string& path, ReadOptions read,
                                      const PodOptions& pod) {
  read.shapes_only = true;
  if (absl::EndsWithIgnoreCase(path, ".json")) {
    ASSIGN_OR_RETURN(const Scenario scenario, LoadScenario(path, read));
    return ForecastScenario(scenario, pod);
  }
  ASSIGN_OR_RETURN(const Module module, LoadHlo(path, read));
  return At(path, ForecastModule(module, read));
}

}  // namespace tpusim
