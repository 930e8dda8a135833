// triangular-solve, on batches of matrices of 32 bits or more. The compiler widens the rest.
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

struct Triangle {
  bool lower, unit_diagonal, conjugated;
};

// Replaces b, of n rows, by the x of a x = b.
template <class T>
void Substitute(const T* a, T* b, int64_t n, int64_t columns, Triangle triangle) {
  const auto entry = [&](int64_t i, int64_t k) {
    if constexpr (ComplexElement<T>) {
      if (triangle.conjugated) return std::conj(a[i * n + k]);
    }
    return a[i * n + k];
  };
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = triangle.lower ? step : n - 1 - step;
    T* row = b + i * columns;
    for (int64_t k = triangle.lower ? 0 : i + 1; k < (triangle.lower ? i : n); ++k) {
      const T factor = entry(i, k);
      for (int64_t j = 0; j < columns; ++j) row[j] -= factor * b[k * columns + j];
    }
    const T diagonal = entry(i, i);
    for (int64_t j = 0; j < columns && !triangle.unit_diagonal; ++j) row[j] /= diagonal;
  }
}

// x a = b is a' x' = b'.
absl::StatusOr<Kernel> PrepareTriangularSolve(const Instruction& op) {
  const Attributes& attrs = op.attrs();
  const bool transposed = attrs.transpose_a == attrs.left_side;
  const Triangle triangle{attrs.lower != transposed, attrs.unit_diagonal, attrs.conjugate_a};
  return Kernel{[a_view = Matrices(op.operand_shape(0).dims, transposed),
                 b_view = Matrices(op.shape().dims, !attrs.left_side),
                 triangle](const KernelCall& call) {
    const Tensor a = Densify(call.operand(0), a_view, call.worker);
    const Tensor b = Materialize(call.operand(1), b_view, call.worker);
    const int64_t n = a_view.dims.back();
    const int64_t columns = b_view.dims.back();
    call.worker.ParallelFor(b.elements() / (n * columns), [&](int64_t i, Worker&) {
      VisitType(b.type(), [&]<class T>(T) {
        if constexpr (std::is_floating_point_v<T> || ComplexElement<T>)
          Substitute(a.data<T>() + i * n * n, b.data<T>() + i * n * columns, n, columns, triangle);
      });
    });
    BoxCopy(b.width(), b_view, View::Dense(b_view.dims))(call.result().data(), b.data());
  }};
}

}  // namespace

KernelDefs TriangularSolveKernels() { return {{Opcode::kTriangularSolve, PrepareTriangularSolve}}; }

}  // namespace tpusim
