// Where a TPU's arithmetic is not plain IEEE, and where the choice of a kernel must not show.
#include <cmath>

#include "ops/cpu/gemm/narrow_gemm.h"
#include "ops/cpu/gemm/onednn.h"
#include "ops/cpu/kernel/subnormals.h"
#include "tests/support/evaluator.h"
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

const TestSettings& AsOnATpu() {
  static const TestSettings settings{.compile = {.round_products = true}};
  return settings;
}

std::string Dot(const std::string& result, const std::vector<std::string>& arguments,
                const std::string& more = "", const TestSettings& settings = AsOnATpu()) {
  return RunOp(result + " dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}" + more,
               arguments, "", settings);
}

TEST(Precision, IsOneThreeOrAllPassesInBFloat16) {
  const std::vector<std::string> in{"f32[2,2] {{257, 0}, {inf, 0}}", "f32[2,2] {{257, 1}, {0, 0}}"};
  const std::string exact = "f32[2,2] {{66049, 257}, {inf, inf}}";
  EXPECT_EQ(Dot("f32[2,2]", in), "f32[2,2] {{65536, 256}, {inf, inf}}");
  EXPECT_EQ(Dot("f32[2,2]", in, ", operand_precision={high,high}"),
            "f32[2,2] {{66048, 257}, {inf, inf}}");
  EXPECT_EQ(Dot("f32[2,2]", in, ", operand_precision={highest,highest}"), exact);
  EXPECT_EQ(Dot("f32[2,2]", in, ", operand_precision={high,high}", {}), exact);
}

TEST(Precision, ASingleRowOrColumnIsNotRounded) {
  const std::string matrix = "f32[2,2] {{257, 0}, {0, 1}}";
  EXPECT_EQ(Dot("f32[1,2]", {"f32[1,2] {{1, 259}}", matrix}), "f32[1,2] {{257, 259}}");
  EXPECT_EQ(Dot("f32[2,1]", {matrix, "f32[2,1] {{1}, {259}}"}), "f32[2,1] {{257}, {259}}");
  EXPECT_EQ(Dot("f32[2,2]", {"f32[2,1] {{257}, {1}}", "f32[1,2] {{1, 2}}"}),
            "f32[2,2] {{257, 514}, {1, 2}}");
}

TEST(Precision, ARealSizeOfOneIsStillRounded) {
  EXPECT_EQ(RunText(R"(a = f32[<=4,2] parameter(0) b = f32[2,2] parameter(1)
      ROOT c = f32[<=4,2] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0})",
                    {"f32[1,2] {{1, 0}}", "f32[2,2] {{257, 0}, {0, 1}}"}, AsOnATpu()),
            "f32[1,2] {{256, 0}}");
}

TEST(Precision, ScansAndWindowsOfNarrowFloatsAddInF32) {
  const std::string ones = R"(
      sum { a = bf16[] parameter(0) b = bf16[] parameter(1) ROOT c = bf16[] add(a, b) }
      ge { a = bf16[] parameter(0) b = bf16[] parameter(1) ROOT c = pred[] compare(a, b), direction=GE }
      ENTRY: zero = bf16[] constant(0) one = bf16[] constant(1) x = bf16[1000] broadcast(one), dimensions={}
      )";
  EXPECT_THAT(RunText(ones + "ROOT r = bf16[1000] reduce-window(x, zero), window={size=1000 "
                             "pad=999_0}, to_apply=sum",
                      {}),
              EndsWith(" 1000}"));
  EXPECT_EQ(
      RunText(
          ones +
              "ROOT r = bf16[2] reduce-window(x, zero), window={size=500 stride=500}, to_apply=sum",
          {}),
      "bf16[2] {500, 500}");
  EXPECT_EQ(RunText(ones + R"(y = bf16[1] reshape(one)
      ROOT r = bf16[1] select-and-scatter(y, x, zero), window={size=1000 pad=999_999}, select=ge, scatter=sum)",
                    {}),
            "bf16[1] {1000}");
}

TEST(Precision, ADumpMayMixF32AndBFloat16InOneOp) {
  const std::vector<std::string> in{"f32[2] {257, 1}", "bf16[2] {256, 1}"};
  EXPECT_EQ(RunOp("bf16[2] copy(a)", in), "bf16[2] {256, 1}");
  EXPECT_EQ(RunOp("f32[2] add(b, a)", in), "f32[2] {513, 2}");
  EXPECT_EQ(RunOp("bf16[2] subtract(a, b)", in), "bf16[2] {1, 0}");
  EXPECT_EQ(RunOp("bf16[4] concatenate(a, b), dimensions={0}", in), "bf16[4] {256, 1, 256, 1}");
  EXPECT_EQ(RunOp("f32[] reduce(a, b), dimensions={0}, to_apply=add", {in[1], "f32[] 0"}),
            "f32[] 257");
  EXPECT_THAT(RunOp("f32[2] add(a, b)", {in[0], "f16[2] {1, 2}"}), HasSubstr("must be equal"));
}

TEST(Subnormals, ArithmeticFlushesThemAndCopiesDoNot) {
  const std::vector<std::string> in{"f32[2] {1e-39, -1e-39}", "f32[2] {1e30, 1e30}"};
  EXPECT_EQ(RunOp("f32[2] multiply(a, b)", in), "f32[2] {0, -0}");
  EXPECT_EQ(RunOp("bf16[2] convert(a)", in), "bf16[2] {0, -0}");
  EXPECT_EQ(RunOp("f32[2] minimum(a, b)", in), "f32[2] {0, -0}");
  EXPECT_EQ(RunOp("f32[2] sign(a)", in), "f32[2] {0, -0}");
  EXPECT_EQ(RunOp("f32[2] log(a)", in), "f32[2] {-inf, -inf}");
  EXPECT_EQ(RunOp("f32[2] reverse(a), dimensions={0}", in), "f32[2] {-1e-39, 1e-39}");
  EXPECT_EQ(RunOp("f32[] exponential(a)", {"f32[] -95"}), "f32[] 0");
  EXPECT_EQ(RunOp("f16[] add(a, a)", {"f16[] 5.9604645e-08"}), "f16[] 1.1920929e-07");
}

TEST(Subnormals, AreFlushedOnEveryThreadAndOnlyDuringARun) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = f32[400000] parameter(0)
      ROOT y = f32[400000] multiply(x, x))"));
  const Tensor x(module.entry->parameters[0].shape());
  std::fill_n(x.data<float>(), x.elements(), 1e-20F);
  ASSERT_OK_AND_ASSIGN(const ReplicaValues got,
                       RunOnPod(module, {{Tensors(8, x)}}, {.pod = {.replicas = 8, .threads = 4}}));
  for (const Tensor& squares : got[0].tensors)
    EXPECT_EQ(squares.bytes().find_first_not_of('\0'), absl::string_view::npos);
  EXPECT_EQ(ThreadSubnormals(), Subnormals::kKept);
}

TEST(SignedZeros, MaximumAndMinimumOrderThem) {
  const std::vector<std::string> in{"f32[3] {0, -0, -0}", "f32[3] {-0, 0, -0}"};
  EXPECT_EQ(RunOp("f32[3] maximum(a, b)", in), "f32[3] {0, 0, -0}");
  EXPECT_EQ(RunOp("f32[3] minimum(a, b)", in), "f32[3] {-0, -0, -0}");
  EXPECT_EQ(RunOp("f32[] reduce(a, b), dimensions={0}, to_apply=max", {in[0], "f32[] -inf"}),
            "f32[] 0");
}

TEST(SignedZeros, AnOuterProductKeepsThem) {
  EXPECT_EQ(Dot("f32[2,2]", {"f32[2,1] {{0}, {1}}", "f32[1,2] {{1, -2}}"}),
            "f32[2,2] {{0, -0}, {1, -2}}");
}

// The sizes are large enough for oneDNN. Each operand gets one infinity, in turn.
TEST(Kernels, AgreeWithTheEvaluatorOnWhereAnInfinityGoes) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = f32[1,24,35] parameter(0)
      w = f32[3,35,24] parameter(1)
      causal = f32[1,24,24] convolution(x, w), window={size=3 pad=2_0}, dim_labels=b0f_0io->b0f
      few = f32[1,3,35] slice(x), slice={[0:1], [0:3], [0:35]}
      dilated = f32[1,5,24] convolution(few, w), window={size=3 pad=1_1 lhs_dilate=2}, dim_labels=b0f_0io->b0f
      dense = f32[1,24,3,24] dot(x, w), lhs_contracting_dims={2}, rhs_contracting_dims={1}
      ROOT all = (f32[1,24,24], f32[1,5,24], f32[1,24,3,24]) tuple(causal, dilated, dense))"));
  Random random(1);
  for (int infinite : {0, 1}) {
    ReplicaValues arguments;
    for (Value parameter : module.entry->parameters)
      arguments.push_back({{random.Elements(parameter.shape(), 1000, 1e-3)}});
    arguments[infinite].tensors[0].data<float>()[2 * 35] = INFINITY;
    ASSERT_OK_AND_ASSIGN(const ReplicaValues want, Evaluate(module, arguments, 1, true));
    for (bool in_bf16 : {false, true}) {
      ASSERT_OK_AND_ASSIGN(const ReplicaValues got,
                           RunOnPod(module, arguments, {.compile = {true, in_bf16}}));
      EXPECT_TRUE(Agree(got, want, 1e-5)) << "operand " << infinite << ", in bf16 " << in_bf16;
    }
  }
}

TEST(Kernels, OneDnnGetsNoOddNumberOfBFloat16Terms) {
  EXPECT_FALSE(
      onednn::MakeConvolution({DType::kBF16, {1, 64, 6}, {1, 3, 16}, {1, 64, 16}, 2, {{}}}));
}

TEST(Kernels, NarrowOperandsGiveWhatWideOnesDoInEveryLayout) {
  Random random(2);
  Worker worker;
  for (int64_t trial = 0; trial < 120; ++trial) {
    const auto layout = [&](const Ints& dims) {
      const Ints order = random.Permutation(3);
      const View view = View::Dense(Pick(dims, order)).Select(InversePermutation(order));
      return Gemm::Matrices{view.Select({0}), view.Select({1}), view.Select({2})};
    };
    const int64_t rows = random.Between(1, 60);
    const int64_t depth = random.Of({2, 4, 7, 12, 64, 2056});
    const int64_t columns = random.Between(1, 80);
    const bool in_bytes = trial % 2 == 0;
    Gemm gemm{in_bytes ? DType::kS32 : DType::kF32, layout({2, rows, depth}),
              layout({2, depth, columns}), layout({2, rows, columns})};
    // Some leave out a first element, so that the words are not aligned.
    const Shape left(in_bytes ? DType::kU8 : DType::kBF16, {2 * rows * depth});
    const Tensor a =
        random.Elements({left.type, {left.elements() + 1}}, 9).Alias(left, trial % 3 / 2);
    const Tensor b = random.Elements({in_bytes ? DType::kS8 : left.type, {2 * depth * columns}}, 9);
    const Tensor narrow({gemm.type, {2 * rows * columns}});
    const Tensor wide(narrow.shape());
    NarrowGemm(gemm, a.shape(), b.shape()).Run(a, b, narrow.data(), worker);
    gemm.Arrange();
    gemm.Run(Widen(a, worker).data(), Widen(b, worker).data(), wide.data(), worker);
    EXPECT_TRUE(Agree({{{narrow}}}, {{{wide}}})) << trial;
  }
}

}  // namespace
}  // namespace tpusim
