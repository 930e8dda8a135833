#include "ops/cpu/gemm/library_product.h"

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

View Plain(const Gemm::Matrices& matrices, bool& transposed) {
  const View upright = Concatenated({&matrices.batch, &matrices.rows, &matrices.columns});
  const View flipped = Concatenated({&matrices.batch, &matrices.columns, &matrices.rows});
  transposed = !upright.IsContiguous() && flipped.IsContiguous();
  return transposed ? flipped : upright;
}

}  // namespace

std::optional<LibraryProduct> LibraryProduct::Make(const Gemm& gemm, DType operand_type) {
  LibraryProduct made;
  onednn::ProductShape shape{operand_type, gemm.c.rows.elements(), gemm.a.columns.elements(),
                             gemm.c.columns.elements()};
  made.swapped_ = gemm.swapped;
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

void LibraryProduct::Run(const Tensor& lhs, const Tensor& rhs, const Tensor& result,
                         Worker& worker) const {
  const Tensor a = Densify(swapped_ ? rhs : lhs, a_, worker);
  const Tensor b = Densify(swapped_ ? lhs : rhs, b_, worker);
  const Tensor c = c_.IsContiguous() ? result : worker.Allocate(result.shape());
  const int64_t tasks = batch_ * parts_;
  worker.ParallelFor(tasks, [&](int64_t i, Worker& helper) {
    product_(a.element(i * (a.elements() / tasks)), b.element(i / parts_ * (b.elements() / batch_)),
             c.element(i * (c.elements() / tasks)), helper);
  });
  if (c.data() != result.data())
    BoxCopy(c.width(), c_, View::Dense(c_.dims))(result.data(), c.data());
}

}  // namespace tpusim
