#include "sim/run/simulation.h"

#include "ops/base/text.h"
#include "sim/run/arguments.h"
#include "sim/run/bounds.h"
#include "sim/run/collector.h"
#include "sim/run/mapped_inputs.h"
#include "sim/run/real_sizes.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// With "pad_to": "max" a long run can meet any number of shapes. All are counted, but only this
// many programs are kept.
constexpr size_t kMaxPrograms = 1024;

// Sets `spec.padded`, and gives the HLO file that they are the parameters of, or -1.
absl::StatusOr<int> ChooseBounds(StepSpec& spec, int hlo_file) {
  const std::vector<HloFile>& files = spec.scenario->hlo_files;
  if (files.empty()) {
    ASSIGN_OR_RETURN(spec.padded, PadByPolicy(spec));
    return -1;
  }
  const bool chosen = hlo_file >= 0;
  for (int i = std::max(hlo_file, 0);; ++i) {
    absl::StatusOr<std::vector<Shape>> padded = PadToParameters(spec, files[i].module);
    if (padded.ok()) {
      spec.padded = *std::move(padded);
      return i;
    }
    if (chosen || files.size() == 1) return At(files[i].path, padded.status());
    if (i + 1 == std::ssize(files)) {
      return At("no HLO file fits; the largest is " + files[i].path, padded.status());
    }
  }
}

void AssumeFullSizes(StepSpec& spec) {
  for (const PaddingMapEntry& entry : spec.padding_map) {
    const Axis axis = spec.scenario->inputs[entry.arg_index].axes[entry.shape_index];
    DimensionSizes& sizes = spec.dimensions[axis.dimension];
    if (sizes.assumed)
      sizes.real[0] = sizes.largest = spec.padded[entry.arg_index].dims[entry.shape_index];
  }
}

absl::StatusOr<Module> Lower(const StepSpec& spec) {
  const Scenario& scenario = *spec.scenario;
  std::vector<NamedInput> inputs;
  for (size_t i = 0; i < scenario.inputs.size(); ++i) {
    const Input& input = scenario.inputs[i];
    inputs.push_back({input.name, spec.padded[i], scenario.DimNames(input)});
  }
  std::vector<std::string> outputs(scenario.outputs.size());
  std::ranges::transform(scenario.outputs, outputs.begin(), &Output::name);
  return LowerNamedOps(inputs, scenario.ops, outputs, scenario.replicas);
}

absl::Status CheckCarry(const StepSpec& spec) {
  for (size_t i = 0; i < spec.padded.size(); ++i) {
    const Input& input = spec.scenario->inputs[i];
    if (input.carried_from < 0) continue;
    const Shape& result = spec.module().entry->results[input.carried_from].shape();
    REQUIRE(result.type == input.type && LeadingDims(result, input.axes.size()) >= 0,
            "carry: input ", Quoted(input.name), " is ", spec.padded[i].ToString(), ", but output ",
            Quoted(spec.scenario->outputs[input.carried_from].name), " is ", result.ToString());
  }
  return absl::OkStatus();
}

// Whether the next step's shapes can differ from what the sources give.
bool CarriesSizes(const StepSpec& spec) {
  for (size_t i = 0; i < spec.padded.size(); ++i) {
    const Input& input = spec.scenario->inputs[i];
    if (input.carried_from < 0) continue;
    const Shape& result = spec.module().entry->results[input.carried_from].shape();
    if (!result.is_static() || !spec.padded[i].is_static() ||
        IntSpan(result.dims).last(input.axes.size()) != IntSpan(spec.padded[i].dims)) {
      return true;
    }
  }
  return false;
}

absl::StatusOr<Tensor> CutTensor(const StepSpec& spec, absl::Span<const Axis> axes,
                                 const Tensor& result, int64_t replica, Worker& worker) {
  const int leading = LeadingDims(result.shape(), axes.size());
  REQUIRE(leading >= 0, "its 'shape' has rank ", axes.size(), ", but the result is ",
          result.shape().ToString());
  const IntSpan whole = IntSpan(result.dims()).subspan(leading);
  const RealRegion region = spec.RegionOf(axes, replica, whole);
  Shape shape = result.shape();
  for (int d = 0; d < std::ssize(axes); ++d) {
    REQUIRE(axes[d].fixed() || !spec.dimensions[axes[d].dimension].assumed,
            "nothing gives the size of dimension ",
            Quoted(spec.scenario->dimensions[axes[d].dimension].name));
    REQUIRE(axes[d].fixed() ? region.dims[d] == whole[d] : region.dims[d] <= whole[d],
            "on replica ", replica, " its 'shape' is ", ListText(region.dims),
            ", but the result is ", result.shape().ToString());
    shape.dims[leading + d] = region.dims[d];
  }
  return CutRegion(result, View::Dense(whole), region, worker).Alias(shape);
}

}  // namespace

Simulation::Simulation(const Scenario& scenario, const PodOptions& options)
    : scenario_(scenario), options_(options), generated_(scenario.inputs.size()) {
  options_.replicas = scenario.cores();
}

Simulation::~Simulation() = default;

Pod& Simulation::pod() {
  if (!pod_) pod_ = std::make_unique<Pod>(options_);
  return *pod_;
}

absl::Status Simulation::InStep(int64_t step, const absl::Status& status) const {
  if (status.ok()) return status;
  return At(scenario_.path, At(scenario_.steps > 1 ? absl::StrCat("step ", step) : "", status));
}

absl::StatusOr<RunResult> Simulation::RunAll(const StepObserver& observe) {
  RunResult run;
  Collector collector(scenario_, options_.max_memory);
  Carried carried;
  for (int64_t step = 0; step < scenario_.steps; ++step) {
    run.outputs.clear();  // This step can then reuse their memory.
    ASSIGN_OR_RETURN(run.last_step, SpecOf(step, carried));
    ASSIGN_OR_RETURN(run.outputs, Execute(run.last_step, carried));
    carried = Carry(run.outputs);
    RETURN_IF_ERROR(InStep(step, collector.Add(run.last_step, run.outputs)));
    if (observe) RETURN_IF_ERROR(observe(run.last_step, run.outputs));
  }
  ASSIGN_OR_RETURN(run.collected, At(scenario_.path, collector.Finish(worker())));
  run.compilations = compilations();
  return run;
}

absl::Status Simulation::ForEachSpec(const std::function<absl::Status(const StepSpec&)>& observe) {
  Carried carried;
  for (int64_t step = 0; step < scenario_.steps; ++step) {
    ASSIGN_OR_RETURN(const StepSpec spec, SpecOf(step, carried));
    RETURN_IF_ERROR(observe(spec));
    if (step + 1 < scenario_.steps && (!carried.empty() || CarriesSizes(spec)) &&
        CheckExecutable(spec, std::numeric_limits<int64_t>::max()).ok()) {
      ASSIGN_OR_RETURN(const Outputs outputs, Execute(spec, carried));
      carried = Carry(outputs);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<StepSpec> Simulation::SpecOf(int64_t step, const Carried& carried,
                                            const Variation& variation) {
  if (options_.cancelled != nullptr && *options_.cancelled)
    return absl::CancelledError("cancelled");
  StepSpec spec{.scenario = &scenario_, .step = step, .dimensions = variation.dimensions};
  if (spec.dimensions.empty()) RETURN_IF_ERROR(InStep(step, ResolveRealSizes(spec, carried)));
  RETURN_IF_ERROR(InStep(step, ChooseProgram(spec, variation.hlo_file)));
  return spec;
}

absl::Status Simulation::ChooseProgram(StepSpec& spec, int hlo_file) {
  ASSIGN_OR_RETURN(const int file, ChooseBounds(spec, hlo_file));
  spec.padding_map = PaddingMapOf(spec.padded);
  AssumeFullSizes(spec);

  const auto [seen, added] =
      seen_.try_emplace({file, file < 0 ? spec.padded : std::vector<Shape>()}, seen_.size());
  spec.compilation = seen->second;
  spec.cache_hit = !added;
  if (const auto kept = programs_.find(spec.compilation); kept != programs_.end()) {
    spec.program = kept->second;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(Module module, file < 0 ? Lower(spec) : scenario_.hlo_files[file].module);
  spec.program = std::make_shared<StepProgram>(StepProgram{std::move(module), file});
  RETURN_IF_ERROR(CheckCarry(spec));
  if (programs_.size() == kMaxPrograms) programs_.clear();
  programs_[spec.compilation] = spec.program;
  return absl::OkStatus();
}

absl::StatusOr<Outputs> Simulation::Execute(const StepSpec& spec, const Carried& carried) {
  ASSIGN_OR_RETURN(const std::vector<Argument> arguments, Arguments(spec, carried));
  return Execute(spec, arguments);
}

absl::StatusOr<Outputs> Simulation::Execute(const StepSpec& spec,
                                            absl::Span<const Argument> arguments) {
  absl::StatusOr<std::vector<PerReplica>> results = Run(*spec.program, arguments);
  RETURN_IF_ERROR(InStep(spec.step, results.status()));
  return Cut(spec, *std::move(results));
}

Carried Simulation::Carry(const Outputs& outputs) const {
  Carried carried(scenario_.inputs.size());
  for (size_t i = 0; i < carried.size(); ++i) {
    if (const int from = scenario_.inputs[i].carried_from; from >= 0) carried[i] = outputs[from];
  }
  return carried;
}

absl::StatusOr<std::vector<Argument>> Simulation::Arguments(const StepSpec& spec,
                                                            const Carried& carried) {
  RETURN_IF_ERROR(InStep(spec.step, CheckExecutable(spec, options_.max_memory)));
  return MakeArguments(spec, carried, generated_, worker());
}

absl::StatusOr<std::vector<PerReplica>> Simulation::Run(StepProgram& program,
                                                        absl::Span<const Argument> arguments) {
  const HloFile* file = program.hlo_file < 0 ? nullptr : &scenario_.hlo_files[program.hlo_file];
  const absl::string_view path = file ? file->path : absl::string_view();
  if (!program.executable) {
    ExecutableCache own;
    ExecutableCache& cache = file ? *file->executables : own;
    ASSIGN_OR_RETURN(program.executable, At(path, cache.Compile(program.module, scenario_.cores(),
                                                                !scenario_.highest_precision)));
  }
  absl::StatusOr<std::vector<PerReplica>> results = pod().Run(*program.executable, arguments);
  if (results.ok() && scenario_.partitions > 1) {
    for (PerReplica& whole : *results) whole.tensors.resize(1);
  }
  return DetachFromFiles(scenario_, At(path, std::move(results)));
}

absl::StatusOr<Outputs> Simulation::Cut(const StepSpec& spec, std::vector<PerReplica> results) {
  for (size_t i = 0; i < scenario_.outputs.size(); ++i) {
    const Output& output = scenario_.outputs[i];
    // A dynamic program's results have their real shapes already.
    if (output.finds_padding && spec.module().entry->results[i].shape().is_static()) {
      ASSIGN_OR_RETURN(const auto layouts, ResultLayout::Of(spec));
      absl::StatusOr<PerReplica> real = (*layouts)[i].Cut(spec, results[i], worker());
      if (!real.ok()) return InStep(spec.step, At("output " + Quoted(output.name), real.status()));
      results[i] = *std::move(real);
    }
    if (!output.axes) continue;
    const bool shared = results[i].shared() && spec.SameEverywhere(*output.axes);
    Tensors cut(shared ? 1 : scenario_.replicas);
    for (int64_t replica = 0; replica < std::ssize(cut); ++replica) {
      absl::StatusOr<Tensor> tensor =
          CutTensor(spec, *output.axes, results[i].on(replica), replica, worker());
      if (!tensor.ok())
        return InStep(spec.step, At("output " + Quoted(output.name), tensor.status()));
      cut[replica] = *std::move(tensor);
    }
    results[i].tensors = std::move(cut);
  }
  return results;
}

absl::StatusOr<std::set<Ints>> DistinctRealSizes(const Scenario& scenario,
                                                 const PodOptions& options, bool last_step) {
  std::set<Ints> distinct;
  Simulation simulation(scenario, options);
  for (int64_t step = last_step ? scenario.steps - 1 : 0; step < scenario.steps; ++step) {
    ASSIGN_OR_RETURN(const StepSpec spec, simulation.SpecOf(step));
    for (int64_t replica = 0; replica < scenario.replicas; ++replica)
      distinct.merge(SizesOfEachRow(spec, replica));
  }
  return distinct;
}

}  // namespace tpusim
