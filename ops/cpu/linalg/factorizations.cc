// cholesky, and the custom calls that JAX's LU, QR and symmetric eigendecomposition become on a
// TPU. Eigen factors each matrix of a batch, in double precision.
#include <cmath>

// Its loops then round alike on every processor, and take half as long to compile.
#define EIGEN_DONT_VECTORIZE
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>

#include "ops/cpu/kernel/kernel_def.h"
#include "ops/defs/custom_calls.h"

namespace tpusim {
namespace {

// T is double or std::complex<double>. A vector is a matrix of one row.
template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
using MatrixList = std::vector<Matrix<T>>;

template <class T>
Matrix<T> NaNs(int64_t rows, int64_t columns) {
  if constexpr (ComplexElement<T>) return Matrix<T>::Constant(rows, columns, T(NAN, NAN));
  return Matrix<T>::Constant(rows, columns, NAN);
}

// As in XLA, a matrix that is not positive definite gives NaN. XLA leaves the other triangle open,
// and frameworks mask it. Here it keeps the operand's elements, as with LAPACK.
template <class T>
MatrixList<T> Cholesky(Matrix<T> a, bool lower) {
  if (!lower) a = Matrix<T>(a.adjoint());
  const Eigen::LLT<Matrix<T>> factor(a);
  a.template triangularView<Eigen::Lower>() = factor.matrixLLT();
  if (factor.info() != Eigen::Success || a.diagonal().hasNaN())
    return {NaNs<T>(a.rows(), a.cols())};
  return {lower ? a : Matrix<T>(a.adjoint())};
}

// Gives L and U in one matrix, the row that each step swapped in, and the resulting order of rows.
// Eigen::PartialPivLU takes only square matrices, but the routine under it takes tall ones too.
template <class T>
MatrixList<T> Lu(Matrix<T> a) {
  const int64_t steps = std::min(a.rows(), a.cols());
  std::vector<int> swaps(steps);
  int swap_count = 0;
  if (steps > 0) {
    Eigen::internal::partial_lu_impl<T, Eigen::ColMajor, int>::blocked_lu(
        a.rows(), steps, a.data(), a.outerStride(), swaps.data(), swap_count);
  }
  Matrix<T> pivots(1, steps);
  Matrix<T> order(1, a.rows());
  for (int64_t i = 0; i < a.rows(); ++i) order(i) = static_cast<double>(i);
  auto right = a.rightCols(a.cols() - steps);
  for (int64_t k = 0; k < steps; ++k) {
    pivots(k) = swaps[k];
    std::swap(order(k), order(swaps[k]));
    right.row(k).swap(right.row(swaps[k]));
  }
  if (right.size() > 0)
    a.leftCols(steps).template triangularView<Eigen::UnitLower>().solveInPlace(right);
  return {a, pivots, order};
}

// As LAPACK's geqrf: R with the reflectors below it, and their factors, which Eigen conjugates.
template <class T>
MatrixList<T> Qr(const Matrix<T>& a) {
  const Eigen::HouseholderQR<Matrix<T>> qr(a);
  return {qr.matrixQR(), qr.hCoeffs().adjoint()};
}

template <class T>
MatrixList<T> MultiplyReflectors(const Matrix<T>& reflectors, const Matrix<T>& factors) {
  const int64_t rows = reflectors.rows();
  const int64_t columns = reflectors.cols();
  Matrix<T> q = Matrix<T>::Identity(rows, columns);
  std::vector<T> workspace(columns);
  for (int64_t k = std::min({factors.cols(), rows, columns}) - 1; k >= 0; --k) {
    q.bottomRightCorner(rows - k, columns - k)
        .applyHouseholderOnTheLeft(reflectors.col(k).tail(rows - k - 1), factors(k),
                                   workspace.data());
  }
  return {q};
}

// Eigenvectors as columns, and their values in rising order. Without sorting, a row that is coupled
// to no other keeps its place, as under a TPU's Jacobi rotations. JAX relies on that when it pads
// the blocks of a large matrix with zeros.
template <class T>
MatrixList<T> Eigh(Matrix<T> a, bool lower, bool sorts) {
  if (!lower) a = Matrix<T>(a.adjoint());
  a = Matrix<T>(a.template triangularView<Eigen::Lower>());
  const int64_t n = a.rows();
  const auto failed = [n] { return MatrixList<T>{NaNs<T>(n, n), NaNs<T>(1, n)}; };
  if (!a.allFinite()) return failed();
  Ints coupled;
  for (int64_t i = 0; i < n; ++i) {
    if (sorts || !a.row(i).head(i).isZero(0) || !a.col(i).tail(n - 1 - i).isZero(0))
      coupled.push_back(i);
  }
  MatrixList<T> results = {Matrix<T>::Identity(n, n),
                           a.diagonal().real().transpose().template cast<T>()};
  if (coupled.empty()) return results;
  const Eigen::SelfAdjointEigenSolver<Matrix<T>> solver(Matrix<T>(a(coupled, coupled)));
  if (solver.info() != Eigen::Success) return failed();
  results[0](coupled, coupled) = solver.eigenvectors();
  results[1](0, coupled) = solver.eigenvalues().transpose().template cast<T>();
  return results;
}

// Without a custom call it is a cholesky. Eigh's configuration is "lower,sort,...", each 0 or 1.
template <class T>
MatrixList<T> Factor(CustomCall call, const Attributes& attrs, const MatrixList<T>& in) {
  if (call == CustomCall::kLu) return Lu(in[0]);
  if (call == CustomCall::kQr) return Qr(in[0]);
  if (call == CustomCall::kHouseholderProduct) return MultiplyReflectors(in[0], in[1]);
  if (const std::string& config = attrs.backend_config; call == CustomCall::kEigh)
    return Eigh(in[0], !config.starts_with('0'), config.find(",0,") != 1);
  return Cholesky(in[0], attrs.lower);
}

// Copies between a matrix and its row-major elements, which may be of any type.
template <class T>
Matrix<T> Load(const Tensor& batch, int64_t index, bool is_vector) {
  Matrix<T> matrix(is_vector ? 1 : batch.dims()[batch.rank() - 2], batch.dims().back());
  VisitType(batch.type(), [&]<class Stored>(Stored) {
    const Stored* next = batch.data<Stored>() + index * matrix.size();
    if constexpr (ComplexElement<Stored> == ComplexElement<T>) {
      for (int64_t i = 0; i < matrix.size(); ++i)
        matrix(i / matrix.cols(), i % matrix.cols()) = Widen(next[i]);
    }
  });
  return matrix;
}

template <class T>
void Store(const Matrix<T>& matrix, const Tensor& batch, int64_t index) {
  VisitType(batch.type(), [&]<class Stored>(Stored) {
    Stored* next = batch.data<Stored>() + index * matrix.size();
    for (int64_t i = 0; i < matrix.size(); ++i) {
      const T value = matrix(i / matrix.cols(), i % matrix.cols());
      if constexpr (ComplexElement<Stored>) {
        next[i] = Stored(std::complex<double>(value));
      } else {
        next[i] = Narrow<Stored>(std::real(value));
      }
    }
  });
}

template <class T>
Kernel FactorizationKernel(const Instruction& op) {
  const int64_t count = Product(IntSpan(op.shape().dims).first(op.shape().rank() - 2));
  return Kernel{[count, which = CustomCallOf(op), attrs = op.attrs()](const KernelCall& call) {
    call.worker.ParallelFor(count, [&](int64_t index, Worker&) {
      MatrixList<T> in;
      for (const Tensor* operand : call.operands)
        in.push_back(Load<T>(*operand, index, !in.empty()));
      const MatrixList<T> out = Factor(which, attrs, in);
      for (size_t i = 0; i < out.size(); ++i) Store(out[i], call.results[i], index);
    });
  }};
}

absl::StatusOr<Kernel> PrepareFactorization(const Instruction& op) {
  return IsComplex(op.shape().type) ? FactorizationKernel<std::complex<double>>(op)
                                    : FactorizationKernel<double>(op);
}

absl::StatusOr<Kernel> PrepareCustomCall(const Instruction& op) {
  using enum CustomCall;
  const CustomCall call = CustomCallOf(op);
  if (call != kLu && call != kQr && call != kHouseholderProduct && call != kEigh)
    return WhyItCannotRun(op);
  return PrepareFactorization(op);
}

}  // namespace

KernelDefs FactorizationKernels() {
  return {{Opcode::kCholesky, PrepareFactorization}, {Opcode::kCustomCall, PrepareCustomCall}};
}

}  // namespace tpusim
