#include "runtime/passes/scan_stacks.h"

#include "ops/defs/inference.h"
#include "runtime/passes/uniformity.h"

namespace tpusim {
namespace {

// scale x counter + offset.
struct Affine {
  int64_t scale, offset;
  bool operator==(const Affine&) const = default;
};

std::optional<Affine> AsAffine(Value value, Value counter, int depth = 4) {
  if (value.type() != DType::kS32) return std::nullopt;
  if (value == counter) return Affine{1, 0};
  if (const std::optional<int64_t> constant = ConstantInt(value)) return Affine{0, *constant};
  if (depth == 0 || (value->opcode != Opcode::kAdd && value->opcode != Opcode::kSubtract))
    return std::nullopt;
  const std::optional<Affine> a = AsAffine(value->operands[0], counter, depth - 1);
  const std::optional<Affine> b = AsAffine(value->operands[1], counter, depth - 1);
  if (!a || !b) return std::nullopt;
  const int64_t sign = value->opcode == Opcode::kAdd ? 1 : -1;
  return Affine{a->scale + sign * b->scale, a->offset + sign * b->offset};
}

// for (counter = 0; counter < iterations; ++counter)
struct CountedLoop {
  Value counter;  // In the body.
  int64_t iterations;
};

std::optional<CountedLoop> AsCounted(const Instruction& loop) {
  const Computation& condition = *loop.called[0];
  const Computation& body = *loop.called[1];
  const Instruction& test = condition.root();
  if (test.opcode != Opcode::kCompare || test.attrs().direction != Direction::kLt)
    return std::nullopt;
  const std::optional<int64_t> iterations = ConstantInt(test.operands[1]);
  for (size_t i = 0; i < body.parameters.size() && iterations; ++i) {
    if (condition.parameters[i] == test.operands[0] && ConstantInt(loop.operands[i]) == 0 &&
        AsAffine(body.results[i], body.parameters[i]) == Affine{1, 1}) {
      return CountedLoop{body.parameters[i], *iterations};
    }
  }
  return std::nullopt;
}

bool WritesEachRowInTurn(const Instruction& update, const CountedLoop& loop) {
  Shape row = update.shape();
  if (update.IsDynamic() || row.rank() == 0 || row.dims[0] != loop.iterations) return false;
  row.dims[0] = 1;
  const std::optional<Affine> index = AsAffine(update.operands[2], loop.counter);
  return update.operand_shape(1) == row &&
         (index == Affine{1, 0} || index == Affine{-1, loop.iterations - 1});
}

}  // namespace

Values LeaveStacksUnfilled(const Instruction& loop, Values operands, Builder& b) {
  const std::optional<CountedLoop> counted = AsCounted(loop);
  if (!counted || NeedsOtherCores(loop)) return operands;
  const Computation& condition = *loop.called[0];
  const Computation& body = *loop.called[1];
  const std::vector<int> readers = body.ReaderCounts();
  const std::vector<int> testers = condition.ReaderCounts();
  // With the loop's other operands, the memory is shared among replicas exactly if the loop is.
  Instruction allocate{Opcode::kAllocate};
  std::vector<size_t> stacks;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value before = body.parameters[i];
    const Value after = body.results[i];
    if (after->opcode == Opcode::kDynamicUpdateSlice && after->operands[0] == before &&
        readers[before->id] == 1 && readers[after->id] == 1 &&
        testers[condition.parameters[i]->id] == 0 &&
        WritesEachRowInTurn(*after.instruction, *counted)) {
      stacks.push_back(i);
      allocate.shapes.push_back(after.shape());
    } else if (operands[i].shape().is_static()) {
      allocate.operands.push_back(operands[i]);
    }
  }
  if (stacks.empty()) return operands;
  const Values memory = b.Add(std::move(allocate));
  for (size_t k = 0; k < stacks.size() && b.ok(); ++k) operands[stacks[k]] = memory[k];
  return operands;
}

}  // namespace tpusim
