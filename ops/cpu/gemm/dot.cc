// dot. The compiler gives both operands the result's lane type, or bf16 for oneDNN.
#include "ops/cpu/gemm/dot.h"

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/copy/views.h"
#include "ops/cpu/gemm/gemm.h"
#include "ops/cpu/gemm/onednn.h"
#include "ops/cpu/loop/lanes.h"
#include "ops/defs/products.h"

namespace tpusim {
namespace {

// oneDNN takes plain matrices. Operands are copied where they are neither dense nor transposed.
class LibraryProduct {
 public:
  static std::optional<LibraryProduct> Make(const Gemm& gemm, DType operand_type) {
    LibraryProduct made;
    onednn::ProductShape shape{operand_type, gemm.c.rows.elements(), gemm.a.columns.elements(),
                               gemm.c.columns.elements()};
    made.batch_ = gemm.c.batch.elements();
    // oneDNN divides by zero on an empty shape.
    if (Product({made.batch_, shape.rows, shape.depth, shape.columns}) == 0) return std::nullopt;
    made.a_ = Plain(gemm.a, shape.a_transposed);
    made.b_ = Plain(gemm.b, shape.b_transposed);
    made.c_ = Concatenated({&gemm.c.batch, &gemm.c.rows, &gemm.c.columns});
    // Threads share a large product in parts that its shape fixes, since another split has other
    // bits.
    constexpr int64_t kMinPartRows = 256;
    while (!shape.a_transposed && shape.rows % 2 == 0 && shape.rows >= 2 * kMinPartRows &&
           made.parts_ < 16) {
      shape.rows /= 2;
      made.parts_ *= 2;
    }
    std::optional<onednn::MatrixProduct> product = onednn::MakeProduct(shape);
    if (!product) return std::nullopt;
    made.product_ = *std::move(product);
    return made;
  }

  void Run(const Tensor& lhs, const Tensor& rhs, const Tensor& result, Worker& worker) const {
    const Tensor a = Densify(lhs, a_, worker);
    const Tensor b = Densify(rhs, b_, worker);
    const Tensor c = c_.IsContiguous() ? result : worker.Allocate(result.shape());
    const int64_t tasks = batch_ * parts_;
    worker.ParallelFor(tasks, [&](int64_t i, Worker& helper) {
      product_(a.element(i * (a.elements() / tasks)),
               b.element(i / parts_ * (b.elements() / batch_)),
               c.element(i * (c.elements() / tasks)), helper);
    });
    if (c.data() != result.data())
      BoxCopy(c.width(), c_, View::Dense(c_.dims))(result.data(), c.data());
  }

 private:
  static View Plain(const Gemm::Matrices& matrices, bool& transposed) {
    const View upright = Concatenated({&matrices.batch, &matrices.rows, &matrices.columns});
    const View turned = Concatenated({&matrices.batch, &matrices.columns, &matrices.rows});
    transposed = !upright.IsContiguous() && turned.IsContiguous();
    return transposed ? turned : upright;
  }

  onednn::MatrixProduct product_;
  View a_, b_, c_;
  int64_t batch_ = 1;
  int64_t parts_ = 1;
};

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
  if (const auto library =
          attrs.use_onednn ? LibraryProduct::Make(gemm, lhs_source.type()) : std::nullopt) {
    return Kernel{[=, swapped = gemm.swapped](const KernelCall& call) {
      library->Run(InputTensor(swapped ? rhs : lhs, call), InputTensor(swapped ? lhs : rhs, call),
                   call.result(), call.worker);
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
