// cholesky and triangular-solve, on batches of f32 or f64 matrices. The compiler widens the rest.
#include <cmath>

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/kernel_def.h"

namespace tpusim {
namespace {

View Matrices(const Dims& dims, bool transposed) {
  Ints order = Sequence(std::ssize(dims));
  if (transposed) std::swap(order[dims.size() - 2], order[dims.size() - 1]);
  return View::Dense(dims).Select(order);
}

template <class T>
void SubtractMultiple(T* row, T factor, const T* other, int64_t count) {
  for (int64_t i = 0; i < count; ++i) row[i] -= factor * other[i];
}

// Replaces a by U, where a = U'U. As in XLA, a matrix that is not positive definite gives NaN.
template <class T>
void FactorUpper(T* a, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    T* row = a + i * n;
    for (int64_t k = 0; k < i; ++k) SubtractMultiple(row + i, a[k * n + i], a + k * n + i, n - i);
    if (!(row[i] > 0)) {
      std::fill_n(a, n * n, std::numeric_limits<T>::quiet_NaN());
      return;
    }
    const T pivot = std::sqrt(row[i]);
    for (int64_t j = 0; j < n; ++j) row[j] = j < i ? 0 : row[j] / pivot;
  }
}

// Replaces b, of n rows, by the x of a x = b.
template <class T>
void Substitute(const T* a, T* b, int64_t n, int64_t columns, bool lower, bool unit_diagonal) {
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = lower ? step : n - 1 - step;
    for (int64_t k = lower ? 0 : i + 1; k < (lower ? i : n); ++k) {
      SubtractMultiple(b + i * columns, a[i * n + k], b + k * columns, columns);
    }
    for (int64_t j = 0; j < columns && !unit_diagonal; ++j) b[i * columns + j] /= a[i * n + i];
  }
}

// Calls `update(T* matrix, index)` on a copy of each matrix, and writes them back through `view`.
template <class Update>
void UpdateMatrices(const Tensor& operand, const View& view, const KernelCall& call,
                    Update update) {
  const Tensor work = Materialize(operand, view, call.worker);
  const int64_t size = Product(IntSpan(view.dims).last(2));
  call.worker.ParallelFor(work.elements() / size, [&](int64_t i, Worker&) {
    if (work.type() == DType::kF32) return update(work.data<float>() + i * size, i);
    update(work.data<double>() + i * size, i);
  });
  BoxCopy(work.width(), view, View::Dense(view.dims))(call.result().data(), work.data());
}

absl::StatusOr<Kernel> PrepareCholesky(const Instruction& op) {
  return Kernel{[view = Matrices(op.shape().dims, op.attrs().lower)](const KernelCall& call) {
    UpdateMatrices(call.operand(0), view, call,
                   [&](auto* a, int64_t) { FactorUpper(a, view.dims.back()); });
  }};
}

// x a = b is a' x' = b'.
absl::StatusOr<Kernel> PrepareTriangularSolve(const Instruction& op) {
  const Attributes& attrs = op.attrs();
  const bool transposed = attrs.transpose_a == attrs.left_side;
  return Kernel{[a_view = Matrices(op.operand_shape(0).dims, transposed),
                 b_view = Matrices(op.shape().dims, !attrs.left_side),
                 lower = attrs.lower != transposed,
                 unit = attrs.unit_diagonal](const KernelCall& call) {
    const Tensor a = Densify(call.operand(0), a_view, call.worker);
    const int64_t n = a_view.dims.back();
    UpdateMatrices(call.operand(1), b_view, call, [&]<class T>(T* b, int64_t i) {
      Substitute(a.data<T>() + i * n * n, b, n, b_view.dims.back(), lower, unit);
    });
  }};
}

}  // namespace

KernelDefs LinearAlgebraKernels() {
  return {{Opcode::kCholesky, PrepareCholesky}, {Opcode::kTriangularSolve, PrepareTriangularSolve}};
}

}  // namespace tpusim
