// dot and ragged-dot. The compiler gives the operands the result's lane type, or for a dot types
// that `NarrowGemm` takes.
#include "ops/cpu/gemm/dot.h"

#include "ops/cpu/copy/views.h"
#include "ops/cpu/gemm/narrow_gemm.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/defs/products.h"

namespace tpusim {
namespace {

// Which dimensions of the two operands play which part.
class DotDims {
 public:
  explicit DotDims(const Instruction& dot)
      : attrs_(dot.attrs()),
        type_(dot.shape().type),
        rows_(LhsFreeDims(dot)),
        columns_(RhsFreeDims(dot)) {}

  Gemm Of(const View& a, const View& b, const View& c) const {
    const auto batch = std::ssize(attrs_.lhs_batch);
    return {type_,
            {a.Select(attrs_.lhs_batch), a.Select(rows_), a.Select(attrs_.lhs_contracting)},
            {b.Select(attrs_.rhs_batch), b.Select(attrs_.rhs_contracting), b.Select(columns_)},
            {c.Select(Sequence(batch)), c.Select(Sequence(std::ssize(rows_), batch)),
             c.Select(Sequence(std::ssize(columns_), batch + std::ssize(rows_)))}};
  }

 private:
  Attributes attrs_;
  DType type_;
  Ints rows_, columns_;
};

const Tensor& InputTensor(const FusedInput& input, const KernelCall& call) {
  return input.operand < 0 ? input.literal : call.operand(input.operand);
}

// One product for each group, on its own rows or terms. The compiler leaves no batch dimensions.
absl::StatusOr<Kernel> PrepareRaggedDot(const Instruction& op) {
  const Attributes& attrs = op.attrs();
  const int64_t ragged = attrs.lhs_ragged[0];
  const int64_t length = op.operand_shape(0).dims[ragged];
  const bool is_contracted = attrs.rhs_group.empty();
  const int64_t in_b = is_contracted ? attrs.rhs_contracting[IndexOf(attrs.lhs_contracting, ragged)]
                                     : attrs.rhs_group[0];
  const int64_t in_c = is_contracted ? 0 : IndexOf(LhsFreeDims(op), ragged);
  return Kernel{[=, dims = DotDims(op)](const KernelCall& call) {
    const Tensor& result = call.result();
    const Tensor& sizes = call.operand(2);
    Ints starts = {0};
    for (int64_t group = 0; group < sizes.elements(); ++group) {
      starts.push_back(starts.back() +
                       std::clamp<int64_t>(ToInt(sizes.at(group)), 0, length - starts.back()));
    }
    const bool has_terms = call.operand(0).elements() > 0;
    if (is_contracted || starts.back() < length || !has_terms)
      std::fill_n(result.data(), result.shape().bytes(), std::byte{});
    call.worker.ParallelFor(has_terms ? sizes.elements() : 0, [&](int64_t group, Worker& worker) {
      const int64_t first = starts[group];
      const int64_t count = starts[group + 1] - first;
      if (count == 0) return;
      View a = View::Dense(call.operand(0).dims()).Narrow(ragged, first, count);
      View b = View::Dense(call.operand(1).dims());
      View c = View::Dense(result.dims());
      if (is_contracted) {
        b.Narrow(in_b, first, count);
        c = c.Narrow(0, group, 1).Select(Sequence(c.rank() - 1, 1));
      } else {
        b.Narrow(in_b, group, 1);
        c.Narrow(in_c, first, count);
      }
      Gemm gemm = dims.Of(a, b, c);
      gemm.Arrange();
      gemm.Run(call.operand(0).data(), call.operand(1).data(), result.data(), worker);
    });
  }};
}

}  // namespace

absl::StatusOr<Kernel> PrepareDotFusion(const Computation& fused) {
  Value value = fused.results[0];
  View c = View::Dense(value.dims());
  FusedInput addend;
  if (const Values& sides = value->operands; value->opcode == Opcode::kAdd) {
    const int product = sides[0]->opcode == Opcode::kParameter ? 1 : 0;
    addend = FusedInput(fused, sides[1 - product]);
    value = sides[product];
  }
  for (; value->opcode == Opcode::kTranspose; value = value->operands[0]) {
    c = c.Select(InversePermutation(value->attrs().dimensions));
  }
  const auto [lhs_source, a] = ResolveView(value->operands[0]);
  const auto [rhs_source, b] = ResolveView(value->operands[1]);
  Gemm gemm = DotDims(*value.instruction).Of(a, b, c);
  gemm.adds = addend.operand >= 0;
  const auto run = [product = NarrowGemm(gemm, lhs_source.shape(), rhs_source.shape()),
                    lhs = FusedInput(fused, lhs_source),
                    rhs = FusedInput(fused, rhs_source)](const KernelCall& call) {
    product.Run(InputTensor(lhs, call), InputTensor(rhs, call), call.result().data(), call.worker);
  };
  if (!gemm.adds) return Kernel{run};
  return Kernel{.run = run, .storage = Kernel::Storage::kInPlace, .first_updated = addend.operand};
}

KernelDefs RaggedDotKernels() { return {{Opcode::kRaggedDot, PrepareRaggedDot}}; }

}  // namespace tpusim
