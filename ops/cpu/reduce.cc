// reduce with any reducer, such as an arg-max. Sums and the like run in loops instead.
//
// The reducer runs on many results at once. An arg-max over the rows of a 1000 x 3 matrix calls it
// three times, each time on one column: 1000 (value, index) pairs and their totals so far.
#include "ops/cpu/reduce.h"

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/kernel_def.h"

namespace tpusim {
namespace {

// Few rows leave little to do side by side, and long ones lie far apart in memory. Folding groups
// of neighbours first mends both, and keeps the order, on which an arg-max over NaNs depends.
void ShortenRows(const ElementFunction& function, Tensors& rows, Worker& worker) {
  constexpr int64_t kGroup = 16;
  while (rows[0].dims()[1] >= 2 * kGroup) {
    const int64_t count = rows[0].dims()[0];
    const int64_t length = rows[0].dims()[1];
    const int64_t groups = length / kGroup;
    Tensors folded;
    for (const Tensor& row : rows) folded.push_back(worker.Allocate({row.type(), {count, groups}}));
    FoldOffsets(function, rows, View{{count, groups}, {length, kGroup}}, Sequence(kGroup), {},
                folded, worker);
    const View rest = View::Dense(rows[0].dims()).Narrow(1, groups * kGroup, length % kGroup);
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = Concatenate({folded[i], Materialize(rows[i], rest, worker)}, 1, worker);
    }
  }
}

absl::StatusOr<Kernel> PrepareReduce(const Instruction& op) {
  ASSIGN_OR_RETURN(const ElementFunction function, ElementFunction::Compile(*op.called[0]));
  const View whole = View::Dense(op.operand_shape(0).dims);
  const Ints kept = Complement(whole.rank(), op.attrs().dimensions);
  const Ints reduced = Complement(whole.rank(), kept);
  return Kernel{[=](const KernelCall& call) {
    constexpr int64_t kEnoughLanes = 256;
    const size_t count = call.results.size();
    View lanes = whole.Select(kept);
    View along = whole.Select(reduced);
    Tensors inputs;
    for (const Tensor* operand : call.operands.first(count)) inputs.push_back(*operand);
    if (lanes.elements() < kEnoughLanes || along.IsContiguous()) {
      for (Tensor& input : inputs) {
        input = Densify(input, whole.Select(Join({kept, reduced})), call.worker)
                    .Alias({input.type(), {lanes.elements(), along.elements()}});
      }
      ShortenRows(function, inputs, call.worker);
      lanes = View::Dense(inputs[0].dims()).Select({0});
      along = View::Dense(inputs[0].dims()).Select({1});
    }
    FoldOffsets(function, inputs, lanes, along.AllOffsets(), call.operands.subspan(count),
                call.results, call.worker);
  }};
}

}  // namespace

void FoldOffsets(const ElementFunction& function, absl::Span<const Tensor> inputs,
                 const View& lanes, IntSpan offsets, Operands initial,
                 absl::Span<const Tensor> results, Worker& worker) {
  constexpr int64_t kBlock = 1024;
  constexpr int64_t kTaskWork = 1 << 16;
  const View walk = lanes.Merged(2);
  const int64_t per_task = RoundUp(CeilDiv(kTaskWork, std::ssize(offsets) + 1), kBlock);
  worker.ParallelRanges(
      lanes.elements(), per_task, [&](int64_t begin, int64_t length, Worker& helper) {
        Tensors blocks;
        for (const Tensor& input : inputs)
          blocks.push_back(helper.Allocate({input.type(), {kBlock}}));
        const Pointers updates = DataOf(blocks);
        Pointers totals(inputs.size());
        for (int64_t first = begin; first < begin + length; first += kBlock) {
          const int64_t count = std::min(kBlock, begin + length - first);
          const auto read = [&](int64_t offset, const Pointers& into) {
            for (size_t i = 0; i < inputs.size(); ++i) {
              ReadView(inputs[i].width(), walk, first, count, into[i], inputs[i].element(offset));
            }
          };
          for (size_t i = 0; i < inputs.size(); ++i) {
            totals[i] = results[i].element(first);
            if (!initial.empty()) Fill(inputs[i].width(), count, totals[i], initial[i]->data());
          }
          if (initial.empty()) read(offsets[0], totals);
          for (int64_t offset : offsets.subspan(initial.empty() ? 1 : 0)) {
            read(offset, updates);
            function.Accumulate(totals, updates, count, helper);
          }
        }
      });
}

KernelDefs ReduceKernels() { return {{Opcode::kReduce, PrepareReduce}}; }

}  // namespace tpusim
