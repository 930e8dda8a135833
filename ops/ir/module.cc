#include "ops/ir/module.h"

#include "ops/base/text.h"

namespace tpusim {

std::string Origin::ToString() const {
  return absl::StrCat(Quoted(name), " (", op, source.empty() ? "" : ", ", source, ")");
}

const Attributes& Instruction::attrs() const {
  static const Attributes defaults;
  return attributes ? *attributes : defaults;
}

Values Instruction::results() const {
  Values values;
  for (int i = 0; i < std::ssize(shapes); ++i) values.push_back({this, i});
  return values;
}

bool Instruction::IsDynamic() const {
  // A fusion can set a size and reduce it away again.
  if (opcode == Opcode::kFusion && !called.empty() &&
      std::ranges::any_of(called[0]->instructions(), &Instruction::IsDynamic)) {
    return true;
  }
  return opcode == Opcode::kAssert || !std::ranges::all_of(shapes, &Shape::is_static) ||
         !std::ranges::all_of(operands, &Shape::is_static, &Value::shape);
}

SizeSource SourceOfSize(Value value, int64_t dim) {
  const auto& sources = value->size_sources;
  if (value.index < std::ssize(sources) && dim < std::ssize(sources[value.index]) &&
      sources[value.index][dim].value) {
    return sources[value.index][dim];
  }
  return {value, static_cast<int>(dim)};
}

Shapes ShapesOf(ValueSpan values) {
  Shapes shapes;
  for (Value value : values) shapes.push_back(value.shape());
  return shapes;
}

ValueSpan BranchArguments(const Instruction& conditional, int branch) {
  size_t first = 1;
  for (int i = 0; i < branch; ++i) first += conditional.called[i]->parameters.size();
  return ValueSpan(conditional.operands)
      .subspan(first, conditional.called[branch]->parameters.size());
}

const Instruction& Computation::Append(Instruction instruction) {
  instruction.id = size();
  ++inlined_size_;
  has_collectives_ |= instruction.op_class() == OpClass::kCollective;
  opcodes_.set(static_cast<size_t>(instruction.opcode));
  for (const ComputationPtr& callee : instruction.called) {
    depth_ = std::max(depth_, callee->depth_ + 1);
    inlined_size_ = std::min(inlined_size_ + callee->inlined_size_, int64_t{1} << 61);
    has_collectives_ |= callee->has_collectives_;
    opcodes_ |= callee->opcodes_;
  }
  return instructions_.emplace_back(std::move(instruction));
}

bool Computation::reads_core_id() const {
  return Contains(Opcode::kCoreId) || Contains(Opcode::kReplicaId) ||
         Contains(Opcode::kPartitionId);
}

std::vector<int> Computation::ReaderCounts() const {
  std::vector<int> readers(size());
  for (Value result : results) ++readers[result->id];
  for (int id = size() - 1; id >= 0; --id) {
    if (readers[id] == 0) continue;
    for (Value operand : instructions_[id].operands) ++readers[operand->id];
  }
  return readers;
}

std::vector<bool> Computation::Live() const {
  const std::vector<int> readers = ReaderCounts();
  return {readers.begin(), readers.end()};
}

int64_t Module::StatedCores() const {
  if (awaits_partitioning || (replica_count <= 1 && partition_count <= 1)) return 0;
  return std::max<int64_t>(replica_count, 1) * std::max<int64_t>(partition_count, 1);
}

}  // namespace tpusim
