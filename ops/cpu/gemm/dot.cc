// dot. The compiler gives both operands the result's lane type, or bf16 for oneDNN.
#include "ops/cpu/gemm/dot.h"

#include "ops/cpu/copy/views.h"
#include "ops/cpu/gemm/gemm.h"
#include "ops/cpu/gemm/library_product.h"
#include "ops/cpu/loop/lanes.h"
#include "ops/defs/products.h"

namespace tpusim {
namespace {

Tensor InputTensor(const FusedInput& input, const KernelCall& call) {
  return input.operand < 0 ? input.literal : call.operand(input.operand);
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
  const Instruction& dot = *value.instruction;
  const Attributes& attrs = dot.attrs();
  const auto [lhs_source, a] = ResolveView(dot.operands[0]);
  const auto [rhs_source, b] = ResolveView(dot.operands[1]);
  const Ints rows = LhsFreeDims(dot);
  const Ints columns = RhsFreeDims(dot);
  const auto batch = std::ssize(attrs.lhs_batch);
  Gemm gemm{dot.shape().type,
            {a.Select(attrs.lhs_batch), a.Select(rows), a.Select(attrs.lhs_contracting)},
            {b.Select(attrs.rhs_batch), b.Select(attrs.rhs_contracting), b.Select(columns)},
            {c.Select(Sequence(batch)), c.Select(Sequence(std::ssize(rows), batch)),
             c.Select(Sequence(std::ssize(columns), batch + std::ssize(rows)))}};
  gemm.adds = addend.operand >= 0;
  gemm.Arrange();
  const FusedInput lhs(fused, lhs_source);
  const FusedInput rhs(fused, rhs_source);
  if (const auto library = lhs_source.type() == DType::kBF16
                               ? LibraryProduct::Make(gemm, lhs_source.type())
                               : std::nullopt) {
    return Kernel{[=](const KernelCall& call) {
      library->Run(InputTensor(lhs, call), InputTensor(rhs, call), call.result(), call.worker);
    }};
  }
  const auto run = [=](const KernelCall& call) {
    gemm.Run(WidenBFloat16(InputTensor(lhs, call), call.worker).data(),
             WidenBFloat16(InputTensor(rhs, call), call.worker).data(), call.result().data(),
             call.worker);
  };
  if (!gemm.adds) return Kernel{run};
  return Kernel{.run = run, .storage = Kernel::Storage::kInPlace, .first_updated = addend.operand};
}

Tensor WidenBFloat16(const Tensor& tensor, Worker& worker) {
  if (tensor.type() != DType::kBF16) return tensor;
  Tensor wide = worker.Allocate(tensor.shape().WithType(DType::kF32));
  const Lanes narrow{tensor.data(), false};
  FindConvert(DType::kBF16, DType::kF32)(&narrow, wide.data(), wide.elements(), 0);
  return wide;
}

}  // namespace tpusim
