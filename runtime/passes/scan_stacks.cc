// A scan collects its results in stacks that start as zeros, and overwrites one row in each
// iteration. A stack whose rows are all written, and never read, can start as bare memory.
#include "ops/analysis/loops.h"
#include "ops/analysis/uniformity.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

bool WritesEachRowOnce(const Instruction& update, const LoopAnalysis& loop) {
  Shape row = update.shape();
  if (update.IsDynamic() || row.rank() == 0) return false;
  const auto rows = static_cast<double>(std::exchange(row.dims[0], 1));
  // A narrower counter could wrap round.
  if (loop.trips() != rows || update.operands[2].type() != DType::kS32) return false;
  const std::optional<Induction> index = loop.InductionOf(update.operands[2]);
  return update.operand_shape(1) == row &&
         (index == Induction{0, 1} || index == Induction{rows - 1, -1});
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
