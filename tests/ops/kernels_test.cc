// Each kernel family on small cases whose values were worked out from XLA's operation semantics.
#include <cmath>

#include "ops/builder/builder.h"
#include "tests/support/evaluator.h"
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

TEST(Elementwise, IntegerDivisionNeverTraps) {
  const std::vector<std::string> in{"s32[4] {7, -7, 5, -2147483648}", "s32[4] {2, 2, 0, -1}"};
  EXPECT_EQ(RunOp("s32[4] divide(a, b)", in), "s32[4] {3, -3, -1, -2147483648}");
  EXPECT_EQ(RunOp("s32[4] remainder(a, b)", in), "s32[4] {1, -1, 5, 0}");
  EXPECT_EQ(RunOp("u8[1] divide(a, b)", {"u8[1] {9}", "u8[1] {0}"}), "u8[1] {255}");
}

TEST(Elementwise, ShiftsAndBitCountsKnowTheNarrowWidth) {
  const std::vector<std::string> in{"s8[3] {-128, -1, 1}", "s8[3] {1, 8, 7}"};
  EXPECT_EQ(RunOp("s8[3] shift-left(a, b)", in), "s8[3] {0, 0, -128}");
  EXPECT_EQ(RunOp("s8[3] shift-right-logical(a, b)", in), "s8[3] {64, 0, 0}");
  EXPECT_EQ(RunOp("s8[3] shift-right-arithmetic(a, b)", in), "s8[3] {-64, -1, 0}");
  EXPECT_EQ(RunOp("s8[3] count-leading-zeros(a)", in), "s8[3] {0, 0, 7}");
  EXPECT_EQ(RunOp("s8[3] popcnt(a)", in), "s8[3] {1, 8, 1}");
}

TEST(Elementwise, MaximumKeepsNaNAndTotalOrderPlacesIt) {
  const std::vector<std::string> in{"f32[3] {nan, 1, -0}", "f32[3] {1, nan, 0}"};
  EXPECT_EQ(RunOp("f32[3] maximum(a, b)", in), "f32[3] {nan, nan, 0}");
  EXPECT_EQ(RunOp("pred[3] compare(a, b), direction=LT", in), "pred[3] {false, false, false}");
  EXPECT_EQ(RunOp("pred[3] compare(a, b), direction=LT, type=TOTALORDER", in),
            "pred[3] {false, true, true}");
}

TEST(Elementwise, Rounding) {
  const std::vector<std::string> in{"f32[4] {0.5, 1.5, -2.5, 0.49999997}"};
  EXPECT_EQ(RunOp("f32[4] round-nearest-afz(a)", in), "f32[4] {1, 2, -3, 0}");
  EXPECT_EQ(RunOp("f32[4] round-nearest-even(a)", in), "f32[4] {0, 2, -2, 0}");
  EXPECT_EQ(RunOp("f32[3] reduce-precision(a), exponent_bits=5, mantissa_bits=2",
                  {"f32[3] {1.125, 1.375, 70000}"}),
            "f32[3] {1, 1.5, inf}");
}

TEST(Conversions, FloatsSaturateAndIntegersWrap) {
  const std::vector<std::string> in{"f32[5] {nan, inf, -1e20, -1.9, 300}"};
  EXPECT_EQ(RunOp("s32[5] convert(a)", in), "s32[5] {0, 2147483647, -2147483648, -1, 300}");
  EXPECT_EQ(RunOp("u8[5] convert(a)", in), "u8[5] {0, 255, 0, 0, 255}");
  EXPECT_EQ(RunOp("u64[5] convert(a)", in), "u64[5] {0, 18446744073709551615, 0, 0, 300}");
  EXPECT_EQ(RunOp("pred[5] convert(a)", in), "pred[5] {true, true, true, true, true}");
  EXPECT_EQ(RunOp("s8[2] convert(a)", {"s64[2] {200, -4294967297}"}), "s8[2] {-56, -1}");
}

TEST(Conversions, NarrowFloatsRoundToNearestEven) {
  EXPECT_EQ(RunOp("bf16[4] convert(a)", {"f32[4] {257, 259, 3.4e38, nan}"}),
            "bf16[4] {256, 260, inf, nan}");
  EXPECT_EQ(RunOp("f16[5] convert(a)", {"f32[5] {2049, 2051, 65519, 65520, 2.9e-8}"}),
            "f16[5] {2048, 2052, 65504, inf, 0}");
  EXPECT_EQ(RunOp("bf16[1] add(a, b)", {"bf16[1] {256}", "bf16[1] {1}"}), "bf16[1] {256}");
}

TEST(Conversions, BitcastsSplitAndJoinLowByteFirst) {
  EXPECT_EQ(RunOp("u8[4] bitcast-convert(a)", {"f32[] 1"}), "u8[4] {0, 0, 128, 63}");
  EXPECT_EQ(RunOp("u32[] bitcast-convert(a)", {"u16[2] {1, 2}"}), "u32[] 131073");
}

// Against the C library, relative to the result, so that tiny results count too.
TEST(Transcendentals, MatchTheCLibraryAtTheEdgesAndBetween) {
  using enum Opcode;
  std::vector<Number> points{NAN};
  for (double x : {0.0, 2e-38, 1e-36, 1e-33, 1e-30, 1e-6,  0.1, 0.5,  0.999, 1.0,  1.5,
                   3.0, 9.0,   20.0,  80.0,  88.5,  200.0, 1e5, 1e30, 1e35,  3e38, HUGE_VAL}) {
    points.insert(points.end(), {x, -x});
  }
  const auto count = std::ssize(points);
  for (DType type : {DType::kF32, DType::kF64}) {
    const ReplicaValues arguments{{{Tensor::FromNumbers({type, {count}}, points).value()}}};
    for (Opcode opcode : {kAcos,      kAcosh, kAsin, kAsinh, kAtan2, kAtanh, kCbrt,     kCos,
                          kCosh,      kErf,   kExp,  kExpm1, kLog,   kLog1p, kLogistic, kPower,
                          kRemainder, kRsqrt, kSin,  kSinh,  kSqrt,  kTan,   kTanh}) {
      Builder b;
      const Value x = b.Parameter({type, {count}});
      Values operands;
      for (int i = 0; i < Arity(opcode); ++i)
        operands.push_back(b.Broadcast(x, {count, count}, {i}));
      const Module module{.entry = b.Finish({b.Op(opcode, operands)}).value()};
      const Tensor got = RunOnPod(module, arguments).value()[0].on(0);
      const Tensor want = Evaluate(module, arguments, 1, false).value()[0].on(0);
      for (int64_t i = 0; i < got.elements(); ++i) {
        const double exact = ToDouble(want.at(i));
        const double slack =
            type == DType::kF32 ? 6e-7 * std::abs(exact) + 2e-38 : 2e-15 * std::abs(exact);
        EXPECT_THAT(ToDouble(got.at(i)),
                    testing::NanSensitiveDoubleNear(exact, std::isfinite(exact) ? slack : 0))
            << OpcodeName(opcode) << " of " << TypeName(type) << " "
            << NumberText(points[i / count]) << " (and " << NumberText(points[i % count]) << ")";
      }
    }
  }
}

constexpr const char* kMatrix = "s32[2,3] {{1, 2, 3}, {4, 5, 6}}";

TEST(Copies, PadWithInteriorAndNegativeEdges) {
  EXPECT_EQ(RunOp("s32[2,4] pad(a, b), padding=1_-1x-1_0_1", {kMatrix, "s32[] 9"}),
            "s32[2,4] {{9, 9, 9, 9}, {9, 2, 9, 3}}");
}

TEST(Copies, APadValueMayBeAnyElementOfAnArray) {
  EXPECT_EQ(RunText(R"(a = s32[2] parameter(0) last = s32[1] slice(a), slice={[1:2]}
                       value = s32[] reshape(last) ROOT b = s32[3] pad(a, value), padding=1_0)",
                    {"s32[2] {4, 5}"}),
            "s32[3] {5, 4, 5}");
}

TEST(Copies, SliceTransposeReverseAndConcatenate) {
  EXPECT_EQ(RunOp("s32[1,2] slice(a), slice={[1:2], [0:3:2]}", {kMatrix}), "s32[1,2] {{4, 6}}");
  EXPECT_EQ(RunOp("s32[3,2] transpose(a), dimensions={1,0}", {kMatrix}),
            "s32[3,2] {{1, 4}, {2, 5}, {3, 6}}");
  EXPECT_EQ(RunOp("s32[2,3] reverse(a), dimensions={0,1}", {kMatrix}),
            "s32[2,3] {{6, 5, 4}, {3, 2, 1}}");
  EXPECT_EQ(RunOp("s32[2,4] concatenate(b, a), dimensions={1}", {kMatrix, "s32[2,1] {{7}, {8}}"}),
            "s32[2,4] {{7, 1, 2, 3}, {8, 4, 5, 6}}");
}

TEST(Indexing, SlicesAreMovedInsideAndScatteredWindowsAreDropped) {
  EXPECT_EQ(RunOp("s32[1,2] dynamic-slice(a, b, c), dynamic_slice_sizes={1,2}",
                  {kMatrix, "s32[] -4", "s32[] 9"}),
            "s32[1,2] {{2, 3}}");
  EXPECT_EQ(
      RunOp(
          R"(s32[2,3] gather(a, b), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0},
                  index_vector_dim=1, slice_sizes={1,3})",
          {kMatrix, "s32[2] {7, 0}"}),
      "s32[2,3] {{4, 5, 6}, {1, 2, 3}}");
  EXPECT_EQ(RunOp(R"(s32[3] scatter(a, b, c), update_window_dims={}, inserted_window_dims={0},
                  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add_s32)",
                  {"s32[3] {0, 0, 0}", "s32[4] {2, 3, 2, -1}", "s32[4] {1, 10, 100, 1000}"}),
            "s32[3] {0, 0, 101}");
}

TEST(Reductions, StartFromTheInitialValue) {
  EXPECT_EQ(RunOp("s32[3] reduce(a, b), dimensions={0}, to_apply=add_s32", {kMatrix, "s32[] 10"}),
            "s32[3] {15, 17, 19}");
  EXPECT_EQ(RunOp("f32[] reduce(a, b), dimensions={0}, to_apply=max", {"f32[0] {}", "f32[] -inf"}),
            "f32[] -inf");
  EXPECT_EQ(RunOp("f32[] reduce(a, b), dimensions={0}, to_apply=max",
                  {"f32[3] {1, nan, 2}", "f32[] -inf"}),
            "f32[] nan");
}

TEST(Windows, PoolingItsGradientAndAScan) {
  const std::string x = "f32[5] {1, 3, 3, 2, 5}";
  EXPECT_EQ(RunOp("f32[3] reduce-window(a, b), window={size=2 stride=2 pad=0_1}, to_apply=max",
                  {x, "f32[] -inf"}),
            "f32[3] {3, 3, 5}");
  EXPECT_EQ(
      RunOp("f32[5] reduce-window(a, b), window={size=5 pad=4_0}, to_apply=add", {x, "f32[] 0"}),
      "f32[5] {1, 4, 7, 9, 14}");
  EXPECT_EQ(
      RunOp("f32[5] select-and-scatter(a, b, c), window={size=3}, select=ge, scatter=add",
            {x, "f32[3] {1, 10, 100}", "f32[] 0"},
            "ge { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = pred[] compare(a, b), "
            "direction=GE } ENTRY:"),
      "f32[5] {0, 11, 0, 0, 100}");
}

TEST(Sorting, IsStableAndTopKPrefersTheLowerIndex) {
  EXPECT_EQ(
      RunOp(
          "(s32[4], s32[4]) sort(a, b), dimensions={0}, is_stable=true, to_apply=lt",
          {"s32[4] {2, 1, 2, 1}", "s32[4] {0, 1, 2, 3}"},
          R"(lt { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3)
                       ROOT less = pred[] compare(a, b), direction=LT } ENTRY:)"),
      "s32[4] {1, 1, 2, 2}; s32[4] {1, 3, 0, 2}");
  EXPECT_EQ(RunOp("(f32[2], s32[2]) topk(a), k=2, largest=true", {"f32[4] {1, 7, -2, 7}"}),
            "f32[2] {7, 7}; s32[2] {1, 3}");
}

TEST(Products, ConvolutionWithBothDilations) {
  EXPECT_EQ(
      RunOp("f32[1,4,1] convolution(a, b), window={size=2 pad=1_0 lhs_dilate=2 rhs_dilate=2}, "
            "dim_labels=b0f_0io->b0f",
            {"f32[1,3,1] {{{1}, {2}, {3}}}", "f32[2,1,1] {{{10}}, {{1}}}"}),
      "f32[1,4,1] {{{0}, {12}, {0}, {23}}}");
}

TEST(LinearAlgebra, CholeskyAndTriangularSolve) {
  EXPECT_EQ(RunOp("f32[2,2] cholesky(a), lower=true", {"f32[2,2] {{4, 99}, {2, 10}}"}),
            "f32[2,2] {{2, 99}, {1, 3}}");
  EXPECT_EQ(
      RunOp("f32[2,1] triangular-solve(a, b), left_side=true, lower=true, transpose_a=NO_TRANSPOSE",
            {"f32[2,2] {{2, 99}, {1, 3}}", "f32[2,1] {{4}, {11}}"}),
      "f32[2,1] {{2}, {3}}");
}

TEST(LinearAlgebra, Factorizations) {
  EXPECT_EQ(
      RunOp(R"((f32[2,2], s32[2], s32[2]) custom-call(a), custom_call_target="LuDecomposition")",
            {"f32[2,2] {{1, 3}, {2, 4}}"}),
      "f32[2,2] {{2, 4}, {0.5, 1}}; s32[2] {1, 1}; s32[2] {1, 0}");
  EXPECT_EQ(RunOp(R"((f32[2,1], f32[1]) custom-call(a), custom_call_target="Qr")",
                  {"f32[2,1] {{3}, {4}}"}),
            "f32[2,1] {{-5}, {0.5}}; f32[1] {1.6}");
  EXPECT_THAT(
      RunOp(
          R"((f32[2,2], f32[2]) custom-call(a), custom_call_target="Eigh", backend_config="1,1,100,1e-6")",
          {"f32[2,2] {{2, 99}, {1, 2}}"}),
      testing::EndsWith("f32[2] {1, 3}"));
  EXPECT_THAT(
      RunOp(
          R"((f32[3,3], f32[3]) custom-call(a), custom_call_target="Eigh", backend_config="1,0,100,1e-6")",
          {"f32[3,3] {{2, 1, 0}, {1, 2, 0}, {0, 0, 0}}"}),
      testing::EndsWith("{0, 0, 1}}; f32[3] {1, 3, 0}"));
}

TEST(CustomCalls, TheGammaFunctionsHoldAtPolesAndAtTheEndsOfTheRange) {
  const auto run = [](const char* name) {
    return RunOp(absl::StrCat("f32[7] custom-call(a), custom_call_target=\"cpu_", name, "_ffi\""),
                 {"f32[7] {0.5, 5, -2.5, -3, 1e30, inf, -inf}"});
  };
  EXPECT_EQ(run("lgamma"),
            "f32[7] {0.5723649, 3.1780539, -0.056243718, inf, 6.8077553e+31, inf, inf}");
  EXPECT_EQ(run("digamma"), "f32[7] {-1.96351, 1.5061177, 1.1031567, nan, 69.07755, inf, nan}");
}

TEST(Products, ARaggedDotGivesEachGroupOfRowsItsOwnMatrix) {
  EXPECT_EQ(
      RunOp(R"(s32[4,1] ragged-dot(a, b, c), lhs_contracting_dims={1}, rhs_contracting_dims={1},
                  lhs_ragged_dims={0}, rhs_group_dims={0})",
            {"s32[4,1] {{1}, {2}, {3}, {4}}", "s32[3,1,1] {{{10}}, {{20}}, {{30}}}",
             "s32[3] {1, 0, 2}"}),
      "s32[4,1] {{10}, {60}, {90}, {0}}");
}

TEST(Products, ARaggedDotSumsEachGroupOfTermsApart) {
  EXPECT_EQ(
      RunOp(R"(f32[3,2,1] ragged-dot(a, b, c), lhs_contracting_dims={1}, rhs_contracting_dims={0},
                  lhs_ragged_dims={1})",
            {"f32[2,4] {{1, 2, 3, nan}, {4, 5, 6, nan}}", "f32[4,1] {{10}, {20}, {30}, {inf}}",
             "s32[3] {1, 0, 2}"}),
      "f32[3,2,1] {{{10}, {40}}, {{0}, {0}}, {{130}, {280}}}");
}

TEST(BoundedSizes, AFixedOperandIsCutToTheRealSize) {
  EXPECT_EQ(RunText("a = f32[<=4] parameter(0) b = f32[4] parameter(1) ROOT c = f32[<=4] add(a, b)",
                    {"f32[2] {1, 2}", "f32[4] {10, 20, 30, 40}"}),
            "f32[2] {11, 22}");
}

TEST(BoundedSizes, AReshapeKeepsTheRealElements) {
  EXPECT_EQ(RunText("a = s32[<=4,3] parameter(0) ROOT b = s32[<=12] reshape(a)", {kMatrix}),
            "s32[6] {1, 2, 3, 4, 5, 6}");
}

}  // namespace
}  // namespace tpusim
