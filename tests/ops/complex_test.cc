// Complex arithmetic, fft and linear algebra. The random programs cover what only moves elements.
#include "ops/builder/builder.h"
#include "tests/support/evaluator.h"
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

using enum Opcode;

void ExpectAsEvaluated(Builder& b, Value result, const ReplicaValues& arguments, double tolerance) {
  ASSERT_OK_AND_ASSIGN(const ComputationPtr entry, b.Finish({result}));
  ASSERT_OK_AND_ASSIGN(const ReplicaValues got, RunOnPod({.entry = entry}, arguments));
  EXPECT_TRUE(Agree(got, Evaluate({.entry = entry}, arguments, 1, false).value(), tolerance));
}

// The points with an imaginary part of 0 or -0 lie on both sides of the branch cuts.
TEST(Complex, FunctionsMatchTheCLibrary) {
  std::vector<Number> points;
  for (double x : {-3.0, -0.7, 1e-3, 0.4, 2.5}) {
    for (double y : {-2.0, -0.3, -0.0, 0.0, 1e-3, 1.5}) points.emplace_back(std::complex(x, y));
  }
  const auto count = std::ssize(points);
  for (DType type : {DType::kC64, DType::kC128}) {
    for (Opcode opcode :
         {kAbs,    kAcos, kAcosh, kAsin,  kAsinh, kAtan,  kAtanh, kCos,      kCosh,
          kDivide, kExp,  kExp2,  kExpm1, kLog,   kLog1p, kLog2,  kLogistic, kMultiply,
          kRsqrt,  kSign, kSin,   kSinh,  kSqrt,  kTan,   kTanh}) {
      SCOPED_TRACE(absl::StrCat(OpcodeName(opcode), " of ", TypeName(type)));
      Builder b;
      Values operands{b.Parameter({type, {count}})};
      if (Arity(opcode) == 2) operands.push_back(b.Reverse(operands[0], {0}));
      ExpectAsEvaluated(b, b.Op(opcode, operands),
                        {{{Tensor::FromNumbers({type, {count}}, points).value()}}},
                        type == DType::kC64 ? 1e-5 : 1e-13);
    }
  }
}

TEST(Complex, ExtremesNeitherOverflowNorGiveNaN) {
  EXPECT_EQ(RunOp("f32[3] abs(a)", {"c64[3] {(3e30, 4e30), (0, 0), (nan, -inf)}"}),
            "f32[3] {5e+30, 0, inf}");
  EXPECT_EQ(RunOp("c64[2] divide(a, b)",
                  {"c64[2] {(1e30, 1e30), (1, 1)}", "c64[2] {(1e30, 1e30), (0, 0)}"}),
            "c64[2] {(1, 0), (inf, inf)}");
  EXPECT_EQ(RunOp("c64[2] tanh(a)", {"c64[2] {(100, 0), (-100, 0)}"}), "c64[2] {(1, 0), (-1, 0)}");
  EXPECT_EQ(RunOp("c64[] exponential(a)", {"c64[] (100, 0)"}), "c64[] (inf, 0)");
  EXPECT_EQ(RunOp("c64[3] power(a, b)",
                  {"c64[3] {(0, 0), (0, 0), (1, 0)}", "c64[3] {(0, 0), (2, 0), (2, 3)}"}),
            "c64[3] {(1, 0), (0, 0), (1, 0)}");
}

TEST(Complex, AReducerMayMultiply) {
  EXPECT_EQ(RunOp("c64[] reduce(a, b), dimensions={0}, to_apply=times",
                  {"c64[3] {(1, 1), (0, 1), (2, 0)}", "c64[] (1, 0)"},
                  "times { a = c64[] parameter(0) b = c64[] parameter(1) ROOT c = c64[] "
                  "multiply(a, b) } ENTRY:"),
            "c64[] (-2, 2)");
}

TEST(Complex, NumbersHaveNoOrder) {
  for (const char* line : {"c64[] maximum(a, a)", "pred[] compare(a, a), direction=LT"})
    EXPECT_THAT(RunOp(line, {"c64[] (1, 2)"}), testing::StartsWith("error"));
}

// 37 and 74 have a prime factor that is too large for the library.
TEST(Fft, EveryKindAndLengthIsTheSumThatDefinesIt) {
  Random random(1);
  for (const Ints& lengths :
       std::vector<Ints>{{0}, {1}, {2}, {7}, {30}, {37}, {74}, {3, 4}, {2, 3, 5}}) {
    for (FftType kind : {FftType::kFft, FftType::kIfft, FftType::kRfft, FftType::kIrfft}) {
      SCOPED_TRACE(absl::StrCat("kind ", static_cast<int>(kind), ", length ", lengths.back()));
      const bool is_double = random.OneIn(2);
      Shape shape(is_double ? DType::kC128 : DType::kC64, Join({{2}, lengths}));
      if (kind == FftType::kRfft) shape.type = PartType(shape.type);
      if (kind == FftType::kIrfft && lengths.back() > 0) shape.dims.back() = lengths.back() / 2 + 1;
      Builder b;
      ExpectAsEvaluated(b, b.Op(kFft, {b.Parameter(shape)}, {.sizes = lengths, .fft_type = kind}),
                        {{{random.Elements(shape, 100, 0.01)}}}, is_double ? 1e-12 : 1e-5);
    }
  }
}

TEST(Fft, ARaggedLengthMustBeTheStatedOne) {
  const std::string hlo =
      "a = f32[<=4] parameter(0) ROOT b = c64[3] fft(a), fft_type=RFFT, fft_length={4}";
  EXPECT_EQ(RunText(hlo, {"f32[4] {1, 1, 1, 1}"}), "c64[3] {(4, 0), (0, 0), (0, 0)}");
  EXPECT_THAT(RunText(hlo, {"f32[3] {1, 1, 1}"}), testing::StartsWith("error"));
}

TEST(Complex, CholeskyAndTheAdjointSolveConjugate) {
  EXPECT_EQ(
      RunOp("c64[2,2] cholesky(a), lower=true", {"c64[2,2] {{(4, 0), (9, 9)}, {(0, 2), (10, 0)}}"}),
      "c64[2,2] {{(2, 0), (9, 9)}, {(0, 1), (3, 0)}}");
  EXPECT_EQ(
      RunOp("c64[2,1] triangular-solve(a, b), left_side=true, lower=true, transpose_a=ADJOINT",
            {"c64[2,2] {{(2, 0), (9, 9)}, {(0, 1), (3, 0)}}", "c64[2,1] {{(2, 1)}, {(3, 3)}}"}),
      "c64[2,1] {{(0.5, 1)}, {(1, 1)}}");
}

}  // namespace
}  // namespace tpusim
