#include "sim/estimate/scenario_estimate.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "ops/defs/collectives.h"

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
  const size_t replicas =
      std::max({sizes.real.size(), sizes.rows.size(), sizes.segments.tensors.size()});
  for (size_t replica = 0; replica < replicas; ++replica) {
    const Ints list = sizes.LengthsOn(static_cast<int64_t>(replica));
    sum = std::accumulate(list.begin(), list.end(), sum);
    count += list.size();
  }
  return count == 0 ? 0 : sum / static_cast<double>(count);
}

std::string RaggedShapesText(const StepSpec& spec) {
  std::vector<std::string> shapes;
  for (size_t i = 0; i < spec.padded.size(); ++i) {
    if (spec.padded[i].is_static()) continue;
    shapes.push_back(
        absl::StrCat(spec.scenario->inputs[i].name, " ", ListText(spec.padded[i].dims)));
  }
  return absl::StrJoin(shapes, ", ");
}

// A real slice keeps each array in shards from step to step.
const Module& DeviceModule(const StepSpec& spec) {
  if (spec.program->hlo_file < 0) return spec.module();
  const HloFile& file = spec.scenario->hlo_files[spec.program->hlo_file];
  return file.sharded ? *file.sharded : file.module;
}

}  // namespace

const Estimate& ScenarioEstimate::slowest() const {
  const auto seconds = [](const CompilationEstimate& one) { return one.estimate.seconds.tiled; };
  return std::ranges::max_element(compilations, {}, seconds)->estimate;
}

const MemoryEstimate& ScenarioEstimate::largest_memory() const {
  const auto peak = [](const CompilationEstimate& one) { return one.estimate.memory.peak.tiled; };
  return std::ranges::max_element(compilations, {}, peak)->estimate.memory;
}

int64_t ScenarioEstimate::steps() const {
  int64_t steps = 0;
  for (const CompilationEstimate& one : compilations) steps += one.steps;
  return steps;
}

Amount ScenarioEstimate::TotalSeconds() const {
  Amount seconds;
  for (const CompilationEstimate& one : compilations) {
    seconds += one.estimate.seconds * static_cast<double>(one.steps);
  }
  return seconds;
}

double ScenarioEstimate::ChipHours() const {
  return TotalSeconds().tiled * static_cast<double>(target.slice.chips()) / kSecondsAnHour;
}

std::vector<std::string> ScenarioEstimate::Unpriced() const {
  std::set<std::string> notes;
  for (const CompilationEstimate& one : compilations) {
    notes.insert(one.estimate.unpriced.begin(), one.estimate.unpriced.end());
  }
  return {notes.begin(), notes.end()};
}

Target TargetOf(const Scenario& scenario) {
  return {scenario.slice, scenario.cores(), scenario.highest_precision};
}

absl::StatusOr<Slice> SliceOf(const ReadOptions& options) {
  return At("--tpu", ResolveSlice(options.tpu.empty() ? kDefaultSlice : options.tpu));
}

std::vector<ValueInfo> BoundsOfSizes(const StepSpec& spec) {
  const std::vector<Input>& inputs = spec.scenario->inputs;
  std::vector<ValueInfo> info(spec.module().entry->parameters.size());
  std::vector<std::optional<double>> bounds(spec.dimensions.size());
  for (const PaddingMapEntry& entry : spec.padding_map) {
    const auto bound = static_cast<double>(spec.padded[entry.arg_index].dims[entry.shape_index]);
    bounds[inputs[entry.arg_index].axes[entry.shape_index].dimension] = bound;
    if (entry.padding_arg_index < std::ssize(info)) info[entry.padding_arg_index].constant = bound;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Source& source = inputs[i].source;
    if (source.kind == Source::Kind::kSizeOf) info[i].constant = bounds[source.dimension];
  }
  return info;
}

void ScenarioEstimator::Add(const StepSpec& spec) {
  if (spec.compilation == std::ssize(seen_)) {
    seen_.push_back({DeviceModule(spec), RaggedShapesText(spec), BoundsOfSizes(spec)});
  }
  Seen& seen = seen_[spec.compilation];
  ++seen.steps;
  for (const PaddingMapEntry& entry : spec.padding_map) {
    const Shape& padded = spec.padded[entry.arg_index];
    PaddedDims& dims = seen.parameters[entry.arg_index].padding;
    dims.resize(seen.module.entry->parameters[entry.arg_index].rank());
    // The parameter may have a leading 1 that its input lacks.
    PaddedDim& dim = dims.end()[entry.shape_index - padded.rank()];
    const double share = MeanSize(spec.SizesOf(entry)) /
                         static_cast<double>(std::max<int64_t>(padded.dims[entry.shape_index], 1));
    dim = InputDim({.id = scenario_.inputs[entry.arg_index].axes[entry.shape_index].dimension,
                    .share = dim.share() + (share - dim.share()) / static_cast<double>(seen.steps)},
                   padded.dims[entry.shape_index]);
  }
}

absl::StatusOr<ScenarioEstimate> ScenarioEstimator::Finish() const {
  ScenarioEstimate predicted{TargetOf(scenario_)};
  for (const Seen& seen : seen_) {
    ASSIGN_OR_RETURN(
        Estimate estimate,
        At(scenario_.path, EstimateModule(seen.module, predicted.target, seen.parameters)));
    predicted.compilations.push_back({seen.shapes, seen.steps, std::move(estimate)});
  }
  return predicted;
}

absl::StatusOr<ScenarioEstimate> EstimateScenario(const Scenario& scenario,
                                                  const PodOptions& options) {
  for (const HloFile& file : scenario.hlo_files) {
    RETURN_IF_ERROR(At(file.path, RequirePartitioned(file.module)));
  }
  ScenarioEstimator estimator(scenario);
  RETURN_IF_ERROR(Simulation(scenario, options).ForEachSpec([&](const StepSpec& spec) {
    estimator.Add(spec);
    return absl::OkStatus();
  }));
  return estimator.Finish();
}

absl::StatusOr<ScenarioEstimate> EstimateHlo(const Module& module, const ReadOptions& options) {
  RETURN_IF_ERROR(RequirePartitioned(module));
  Target target{.highest_precision = options.precision == "highest"};
  ASSIGN_OR_RETURN(target.slice, SliceOf(options));
  const int64_t stated = module.StatedCores();
  target.replicas =
      options.replicas.value_or(stated > 0 ? stated : std::max<int64_t>(CoresInGroups(module), 1));
  REQUIRE(stated == 0 || stated == target.replicas, "the program is for ", Plural(stated, "device"),
          ", but --replicas is ", target.replicas);
  REQUIRE(target.replicas >= 1 && target.replicas <= target.slice.devices(), "the program runs on ",
          Plural(target.replicas, "device"), ", but ", target.slice.name, " has ",
          target.slice.devices(), "; choose another slice with --tpu");
  ASSIGN_OR_RETURN(Estimate estimate, EstimateModule(module, target));
  return ScenarioEstimate{std::move(target),
                          {{"", options.steps.value_or(1), std::move(estimate)}}};
}

absl::StatusOr<ScenarioEstimate> EstimateFile(const std::string& path, ReadOptions read,
                                              const PodOptions& pod) {
  read.shapes_only = true;
  if (absl::EndsWithIgnoreCase(path, ".json")) {
    ASSIGN_OR_RETURN(const Scenario scenario, LoadScenario(path, read));
    return EstimateScenario(scenario, pod);
  }
  ASSIGN_OR_RETURN(const Module module, LoadHlo(path, read, /*partition=*/true));
  return At(path, EstimateHlo(module, read));
}

}  // namespace tpusim
