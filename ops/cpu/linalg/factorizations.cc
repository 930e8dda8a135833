// The custom calls that JAX's LU, QR and symmetric eigendecomposition become on a TPU. Each matrix
// of a batch is factored in double precision.
#include <array>
#include <cmath>

#include "ops/cpu/kernel/kernel_def.h"
#include "ops/defs/custom_calls.h"

namespace tpusim {
namespace {

// A vector is a matrix of one row.
struct Matrix {
  Matrix(int64_t height, int64_t width) : rows(height), columns(width), data(height * width) {}

  static Matrix Identity(int64_t rows, int64_t columns) {
    Matrix identity(rows, columns);
    for (int64_t i = 0; i < std::min(rows, columns); ++i) identity[i][i] = 1;
    return identity;
  }

  double* operator[](int64_t row) { return data.data() + row * columns; }

  int64_t rows, columns;
  std::vector<double> data;
};

using Matrices = std::vector<Matrix>;

// Gives L and U in one matrix, the row that each step swapped in, and the resulting order of rows.
Matrices Lu(Matrices in, const Attributes&) {
  Matrix& a = in[0];
  Matrix pivots(1, std::min(a.rows, a.columns));
  Matrix order(1, a.rows);
  std::iota(order.data.begin(), order.data.end(), 0);
  for (int64_t k = 0; k < pivots.columns; ++k) {
    int64_t pivot = k;
    for (int64_t i = k; i < a.rows; ++i)
      pivot = std::abs(a[i][k]) > std::abs(a[pivot][k]) ? i : pivot;
    pivots[0][k] = static_cast<double>(pivot);
    std::swap(order[0][k], order[0][pivot]);
    if (pivot != k) std::swap_ranges(a[k], a[k] + a.columns, a[pivot]);
    for (int64_t i = k + 1; i < a.rows && a[k][k] != 0; ++i) {
      const double factor = a[i][k] /= a[k][k];
      for (int64_t j = k + 1; j < a.columns; ++j) a[i][j] -= factor * a[k][j];
    }
  }
  return {a, pivots, order};
}

// Multiplies x, from column `first` on, by I - tau v v'. v is 1 and then column k of `reflectors`
// below the diagonal.
void Reflect(Matrix& reflectors, int64_t k, double tau, Matrix& x, int64_t first) {
  const auto v = [&](int64_t i) { return i == k ? 1 : reflectors[i][k]; };
  std::vector<double> projection(x.columns);
  for (int64_t i = k; i < x.rows; ++i) {
    const double factor = v(i);
    for (int64_t j = first; j < x.columns; ++j) projection[j] += factor * x[i][j];
  }
  for (int64_t i = k; i < x.rows; ++i) {
    const double factor = tau * v(i);
    for (int64_t j = first; j < x.columns; ++j) x[i][j] -= factor * projection[j];
  }
}

// As LAPACK's geqrf: R with the reflectors below it, and their factors.
Matrices Qr(Matrices in, const Attributes&) {
  Matrix& a = in[0];
  Matrix taus(1, std::min(a.rows, a.columns));
  for (int64_t k = 0; k < taus.columns; ++k) {
    double below = 0;
    for (int64_t i = k + 1; i < a.rows; ++i) below = std::hypot(below, a[i][k]);
    if (below == 0) continue;
    const double diagonal = -std::copysign(std::hypot(a[k][k], below), a[k][k]);
    taus[0][k] = (diagonal - a[k][k]) / diagonal;
    for (int64_t i = k + 1; i < a.rows; ++i) a[i][k] /= a[k][k] - diagonal;
    a[k][k] = diagonal;
    Reflect(a, k, taus[0][k], a, k + 1);
  }
  return {a, taus};
}

Matrices MultiplyReflectors(Matrices in, const Attributes&) {
  Matrix q = Matrix::Identity(in[0].rows, in[0].columns);
  for (int64_t k = std::min({in[1].columns, q.rows, q.columns}) - 1; k >= 0; --k)
    Reflect(in[0], k, in[1][0][k], q, k);
  return {q};
}

// One of Jacobi's rotations, which clears a[p][q]. Returns whether there was anything to clear.
bool Rotate(Matrix& a, Matrix& vectors, int64_t p, int64_t q) {
  if (!(std::abs(a[p][q]) > 1e-16 * std::sqrt(std::abs(a[p][p] * a[q][q])))) return false;
  const double theta = (a[q][q] - a[p][p]) / (2 * a[p][q]);
  const double tangent = std::copysign(1.0, theta) / (std::abs(theta) + std::hypot(theta, 1.0));
  const double cosine = 1 / std::hypot(tangent, 1.0);
  const auto turn = [&](double& x, double& y) {
    std::tie(x, y) = std::pair(cosine * (x - tangent * y), cosine * (y + tangent * x));
  };
  for (int64_t j = 0; j < a.rows; ++j) turn(a[p][j], a[q][j]);
  for (int64_t j = 0; j < a.rows; ++j) turn(vectors[p][j], vectors[q][j]);
  for (int64_t i = 0; i < a.rows; ++i) turn(a[i][p], a[i][q]);
  a[p][q] = a[q][p] = 0;
  return true;
}

// Eigenvectors as columns, and their values in rising order. The configuration starts with 1 if the
// lower triangle is the one to read.
Matrices Eigh(Matrices in, const Attributes& attrs) {
  constexpr int kMaxSweeps = 100;
  Matrix& a = in[0];
  const int64_t n = a.rows;
  const bool lower = !attrs.backend_config.starts_with('0');
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) a[i][j] = a[j][i] = lower ? a[i][j] : a[j][i];
  }
  Matrices out{Matrix(n, n), Matrix(1, n)};
  if (!std::ranges::all_of(a.data, [](double x) { return std::isfinite(x); })) {
    for (Matrix& result : out) std::ranges::fill(result.data, NAN);
    return out;
  }
  Matrix vectors = Matrix::Identity(n, n);
  bool changed = true;
  for (int sweep = 0; sweep < kMaxSweeps && std::exchange(changed, false); ++sweep) {
    for (int64_t p = 0; p < n; ++p) {
      for (int64_t q = p + 1; q < n; ++q) changed |= Rotate(a, vectors, p, q);
    }
  }
  Ints order = Sequence(n);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t i, int64_t j) { return a[i][i] < a[j][j]; });
  for (int64_t k = 0; k < n; ++k) {
    out[1][0][k] = a[order[k]][order[k]];
    for (int64_t i = 0; i < n; ++i) out[0][i][k] = vectors[order[k]][i];
  }
  return out;
}

Matrix Load(const Tensor& batch, int64_t index, bool is_vector) {
  Matrix matrix(is_vector ? 1 : batch.dims()[batch.rank() - 2], batch.dims().back());
  const auto size = std::ssize(matrix.data);
  for (int64_t i = 0; i < size; ++i) matrix.data[i] = ToDouble(batch.at(index * size + i));
  return matrix;
}

void Store(const Matrix& matrix, const Tensor& batch, int64_t index) {
  VisitType(batch.type(), [&]<class T>(T) {
    using Wide = std::conditional_t<NarrowFloat<T>, float, double>;
    std::ranges::transform(matrix.data, batch.data<T>() + index * std::ssize(matrix.data),
                           [](double x) { return static_cast<T>(static_cast<Wide>(x)); });
  });
}

// The first operand and the first result are matrices of one shape. The others are vectors.
using Factorization = Matrices (*)(Matrices, const Attributes&);

Factorization FactorizationOf(CustomCall call) {
  switch (call) {
    case CustomCall::kLu:
      return Lu;
    case CustomCall::kQr:
      return Qr;
    case CustomCall::kHouseholderProduct:
      return MultiplyReflectors;
    case CustomCall::kEigh:
      return Eigh;
    default:
      return nullptr;
  }
}

absl::StatusOr<Kernel> PrepareCustomCall(const Instruction& op) {
  const Factorization factor = FactorizationOf(CustomCallOf(op));
  if (factor == nullptr) return WhyItCannotRun(op);
  const int64_t count = Product(IntSpan(op.shape().dims).first(op.shape().rank() - 2));
  return Kernel{[factor, count, attrs = op.attributes](const KernelCall& call) {
    call.worker.ParallelFor(count, [&](int64_t index, Worker&) {
      Matrices in;
      for (const Tensor* operand : call.operands) in.push_back(Load(*operand, index, !in.empty()));
      const Matrices out = factor(std::move(in), *attrs);
      for (size_t i = 0; i < out.size(); ++i) Store(out[i], call.results[i], index);
    });
  }};
}

}  // namespace

KernelDefs FactorizationKernels() { return {{Opcode::kCustomCall, PrepareCustomCall}}; }

}  // namespace tpusim
