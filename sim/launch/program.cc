#include "sim/launch/program.h"

#include "ops/base/text.h"
#include "runtime/passes/pipeline.h"

namespace tpusim {
namespace {

// Pairs the ports that are not tokens with `values`, and gives their positions.
absl::StatusOr<Ints> BindPorts(absl::Span<const Port> ports, ValueSpan values, const Chip& chip,
                               const std::string& name, std::vector<LoadedProgram::Array>& arrays) {
  const auto count = std::ranges::count(ports, false, &Port::is_token);
  REQUIRE(count == std::ssize(values), "JAX counts ", Plural(count, "array"), " where the HLO has ",
          values.size());
  Ints positions;
  for (const Port& port : ports) {
    ArrayType type = ArrayType::Token();
    if (!port.is_token) {
      const Shape& shape = values[positions.size()].shape();
      REQUIRE(shape.is_static(), "an array between calls cannot be a ", shape.ToString());
      type = ArrayType::Of(shape, chip, name);
      positions.push_back(std::ssize(arrays));
    }
    arrays.push_back({port, std::make_shared<ArrayType>(std::move(type))});
  }
  return positions;
}

std::vector<bool> PickFlags(const std::vector<bool>& flags, IntSpan positions) {
  std::vector<bool> picked;
  for (int64_t position : positions) picked.push_back(flags[position]);
  return picked;
}

}  // namespace

absl::StatusOr<std::unique_ptr<LoadedProgram>> LoadedProgram::Compile(const ProgramSource& source,
                                                                      const Target& target) {
  auto program = std::make_unique<LoadedProgram>();
  program->name = source.function.name;
  program->devices = source.devices;
  program->host_callback = source.host_callback;
  program->options_.round_products = !target.highest_precision;
  ASSIGN_OR_RETURN(program->module_, ImportHlo(source.hlo));
  const Module& module = program->module_;
  const Chip& chip = target.slice.chip;
  ASSIGN_OR_RETURN(
      program->array_parameters_,
      BindPorts(source.parameters, module.entry->parameters, chip, "", program->parameters));
  ASSIGN_OR_RETURN(program->array_results_,
                   BindPorts(source.results, module.entry->results, chip,
                             "a result of " + program->name, program->results));
  for (int64_t donated : Pick(program->array_parameters_, module.donated_parameters))
    program->parameters[donated].is_donated = true;
  ASSIGN_OR_RETURN(const Estimate estimate, EstimateModule(module, target));
  program->Price(estimate);
  return program;
}

void LoadedProgram::Price(const Estimate& estimate) {
  step_seconds = estimate.seconds.tiled;
  largest = estimate.memory.largest;
  std::ranges::copy_if(largest, std::back_inserter(largest_own), [&](const BufferEstimate& buffer) {
    return std::ranges::none_of(module_.entry->parameters,
                                [&](Value value) { return value->origin->name == buffer.name; });
  });
  unpriced = estimate.unpriced;
  for (const OpEstimate& op : estimate.ops) {
    flops += op.flops;
    bytes_accessed += op.bytes.untiled;
  }
  constexpr double kBriefWork = 1e8;
  is_brief = (flops + bytes_accessed) * static_cast<double>(devices) < kBriefWork &&
             !module_.entry->Contains(Opcode::kWhile);

  const auto bytes_of = [&](const Array& array) -> ProgramBytes& {
    return array.memory == MemoryKind::kDevice ? hbm : host;
  };
  for (const Array& array : parameters) {
    bytes_of(array).arguments += array.type->tiled_bytes;
    if (array.is_donated) bytes_of(array).donated += array.type->tiled_bytes;
  }
  for (const Array& array : results) bytes_of(array).results += array.type->tiled_bytes;
  hbm.temporaries = std::max<int64_t>(ToInt(estimate.memory.peak.tiled) - hbm.peak(),
                                      std::max<int64_t>(hbm.donated - hbm.results, 0));
}

absl::StatusOr<LoadedProgram::Task*> LoadedProgram::TaskFor(const std::vector<bool>& known,
                                                            const std::vector<bool>& shared,
                                                            bool dry_run) {
  const std::lock_guard lock(mutex_);
  std::pair key(known, shared);
  if (const auto found = tasks_.find(key); found != tasks_.end()) return &found->second;
  ASSIGN_OR_RETURN(const ModulePart part,
                   dry_run ? KnownPart(module_, devices, PickFlags(known, array_parameters_))
                           : ModulePart::Whole(module_));
  Task task{.parameters = Pick(array_parameters_, part.parameters),
            .results = Pick(array_results_, part.results)};
  if (part.module.entry) {
    ASSIGN_OR_RETURN(task.executable, Executable::Compile(part.module, devices, options_));
    // With the one plan that it needs made, running it changes nothing in the executable.
    RETURN_IF_ERROR(task.executable->PlanFor(PickFlags(shared, task.parameters)).status());
  }
  return &tasks_.emplace(std::move(key), std::move(task)).first->second;
}

}  // namespace tpusim
