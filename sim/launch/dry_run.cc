#include "sim/launch/dry_run.h"

#include "ops/builder/builder.h"
#include "runtime/passes/pipeline.h"

namespace tpusim {
namespace {

// With all that runs inside it.
bool MakesOnlySmallValues(const Instruction& op, int64_t devices) {
  const auto is_small = [&](const Shape& shape) { return IsSmall(shape, devices); };
  const auto stays_small = [&](const ComputationPtr& called) {
    return std::ranges::all_of(called->instructions(), [&](const Instruction& inner) {
      return MakesOnlySmallValues(inner, devices);
    });
  };
  return std::ranges::all_of(op.shapes, is_small) && std::ranges::all_of(op.called, stays_small);
}

}  // namespace

bool IsSmall(const Shape& shape, int64_t devices) {
  constexpr int64_t kOverAllDevices = 1 << 20;
  constexpr int64_t kOnAnyNumber = 256;
  return shape.bytes() <= std::max(kOverAllDevices / devices, kOnAnyNumber);
}

ModulePart ModulePart::Whole(const Module& module) {
  return {module, Sequence(std::ssize(module.entry->parameters)),
          Sequence(std::ssize(module.entry->results))};
}

absl::StatusOr<ModulePart> KnownPart(const Module& module, int64_t devices,
                                     const std::vector<bool>& known_parameters) {
  ASSIGN_OR_RETURN(const ComputationPtr entry, InlineModule(module, devices));
  std::vector<bool> known(entry->size());
  for (size_t i = 0; i < known_parameters.size(); ++i)
    known[entry->parameters[i]->id] = known_parameters[i];
  const auto is_known = [&](Value value) -> bool { return known[value->id]; };
  for (const Instruction& op : entry->instructions()) {
    if (op.opcode == Opcode::kParameter) continue;
    known[op.id] = std::ranges::all_of(op.operands, is_known) && MakesOnlySmallValues(op, devices);
  }
  if (std::ranges::all_of(known, std::identity())) return ModulePart::Whole(module);

  ModulePart part;
  Values wanted;
  for (int64_t i = 0; i < std::ssize(entry->results); ++i) {
    if (!is_known(entry->results[i])) continue;
    part.results.push_back(i);
    wanted.push_back(entry->results[i]);
  }
  if (wanted.empty()) return part;
  Builder b;
  Values arguments(known_parameters.size());
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    if (!known_parameters[i]) continue;
    part.parameters.push_back(i);
    arguments[i] = b.Parameter(entry->parameters[i].shape());
  }
  part.module = module;
  part.module.donated_parameters.clear();
  const auto copy_if_known = [&](const Instruction& op, Values operands) {
    return known[op.id] ? b.Copy(op, std::move(operands)) : Values(op.shapes.size());
  };
  ASSIGN_OR_RETURN(part.module.entry,
                   b.Finish(b.Rebuild(*entry, arguments, copy_if_known, wanted)));
  return part;
}

}  // namespace tpusim
