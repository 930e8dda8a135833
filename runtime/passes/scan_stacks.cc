// A scan collects its results in stacks that start as zeros, and overwrites one row in each
// iteration. A stack whose rows are all written, and never read, can start as bare memory.
#include "ops/analysis/loops.h"
#include "ops/analysis/uniformity.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

bool WritesEachRowOnce(const Instruction& update, const LoopAnalysis& loop) {
  return !update.IsDynamic() && update.shape().rank() > 0 &&
         loop.SweepOf(update.shape(), update.operand_shape(1), update.operands[2]);
}

std::optional<Values> WithBareStacks(const Instruction& loop, Builder& b) {
  if (NeedsOtherCores(loop)) return std::nullopt;
  const LoopAnalysis analysis(loop);
  Values operands = loop.operands;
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
        WritesEachRowOnce(*after.instruction, analysis)) {
      stacks.push_back(i);
      allocate.shapes.push_back(after.shape());
    } else if (operands[i].shape().is_static()) {
      allocate.operands.push_back(operands[i]);
    }
  }
  if (stacks.empty()) return std::nullopt;
  const Values memory = b.Add(std::move(allocate));
  for (size_t k = 0; k < stacks.size() && b.ok(); ++k) operands[stacks[k]] = memory[k];
  return b.Copy(loop, std::move(operands));
}

}  // namespace

absl::Status LeaveStacksUnfilled(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kWhile}, Simplifying::kYes, WithBareStacks);
}

}  // namespace tpusim
