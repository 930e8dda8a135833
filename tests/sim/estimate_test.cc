#include "sim/estimate/estimate.h"

#include "absl/strings/substitute.h"
#include "ops/import/hlo/parser.h"
#include "sim/estimate/scenario_estimate.h"
#include "sim/estimate/tiling.h"
#include "tests/sim/estimate_text.h"

namespace tpusim {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Tiling, RoundsTheMinorDimensionsUp) {
  for (const auto& [text, tpu, bytes] :
       {std::tuple<const char*, const char*, int64_t>{"f32[128,3]", "v4-8", 128 * 128 * 4},
        {"f32[128,3]{0,1}", "v4-8", 4 * 128 * 4},
        {"f32[1,100]", "v4-8", 128 * 4},
        {"f32[1,100]", "v3-8", 2 * 128 * 4},
        {"bf16[1,100]", "v3-8", 4 * 128 * 2},
        {"bf16[16,1,128]{2,1,0:T(4,128)(2,1)}", "v4-8", 16 * 4 * 128 * 2},
        {"pred[8,128]{1,0:T(8,128)E(32)}", "v4-8", 8 * 128 * 4},
        {"f32[]", "v3-8", 256 * 4},
        {"f32[1025]", "v4-8", 2048 * 4},
        {"f8e5m2[256,256]", "v5e-1", 256 * 256},
        {"s4[256,256]", "v5e-1", 256 * 256 / 2},
        {"f4e2m1fn[256,256]", "tpu7x-8", 256 * 256 / 2},
        {"f32[0,5]", "v4-8", 0}}) {
    ASSERT_OK_AND_ASSIGN(const auto parsed, ParseShapeAndLayout(text));
    const Layout layout = WithDefaultTile(parsed.first, parsed.second, ResolveSlice(tpu)->chip);
    EXPECT_EQ(TiledBytes(parsed.first, layout), bytes) << text << " on " << tpu;
  }
}

TEST(Tiling, HintsAtABetterOrderOrSize) {
  const Chip chip;
  const Shape thin(DType::kF32, {1024, 3});
  EXPECT_EQ(LayoutText(SmallestLayout(thin, chip)), "{0,1:T(4,128)}");
  EXPECT_THAT(TilingHint(thin, RowMajorLayout(thin, chip), chip), HasSubstr("{0,1} would take 16"));
  const Shape odd(DType::kF32, {130, 130});
  EXPECT_THAT(TilingHint(odd, RowMajorLayout(odd, chip), chip), HasSubstr("130 to 256"));
}

TEST(EstimateTime, MatrixUnitPadsAndMakesPasses) {
  const auto dot = [](const char* type, int depth, const char* extra = "") {
    return EstimateMain(absl::Substitute(R"(
      a = $0[256,$1] parameter(0)
      b = $0[$1,256] parameter(1)
      ROOT c = $0[256,256] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}$2)",
                                         type, depth, extra));
  };
  const double pass = 2.0 * 256 * 256 * 256 / 1e12;
  ExpectSeconds(dot("f32", 256), pass);
  ExpectSeconds(dot("f32", 256, ", operand_precision={high,high}"), 3 * pass);
  ExpectSeconds(dot("f32", 256, ", operand_precision={highest,highest}"), 6 * pass);
  ExpectSeconds(dot("bf16", 256, ", operand_precision={highest,highest}"), pass);
  ExpectSeconds(dot("s8", 256), pass / 2);
  const Estimate padded = dot("bf16", 192);
  ExpectSeconds(padded, pass);
  EXPECT_NEAR(padded.seconds.tile_share(), 0.25, 1e-4);
  EXPECT_EQ(padded.matrix_flops, 2.0 * 256 * 256 * 192);
}

TEST(EstimateTime, NarrowAndComplexTypesHaveTheirRates) {
  const auto passes = [](const char* type, const char* result, const char* tpu) {
    const Target target{*ResolveSlice(tpu)};
    const auto matrix_seconds = [&](const char* in, const char* out) {
      return EstimateMain(absl::Substitute(R"(
        a = $0[512,512] parameter(0)
        ROOT c = $1[512,512] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0})",
                                           in, out),
                          target)
          .ops.at(0)
          .matrix_seconds.tiled;
    };
    return matrix_seconds(type, result) / matrix_seconds("bf16", "bf16");
  };
  EXPECT_DOUBLE_EQ(passes("s4", "s32", "v5e-1"), 0.25);
  EXPECT_DOUBLE_EQ(passes("s4", "s32", "v4-8"), 1);
  EXPECT_DOUBLE_EQ(passes("s8", "s32", "tpu7x-8"), 1);
  EXPECT_DOUBLE_EQ(passes("f8e4m3fn", "f32", "tpu7x-8"), 0.5);
  EXPECT_DOUBLE_EQ(passes("f4e2m1fn", "f32", "tpu7x-8"), 0.5);
  EXPECT_DOUBLE_EQ(passes("f8e4m3fn", "f32", "v6e-1"), 1);
  EXPECT_DOUBLE_EQ(passes("c64", "c64", "v6e-1"), 4);
  ExpectSeconds(EstimateMain("z = c64[1000] parameter(0)\nROOT y = c64[1000] multiply(z, z)"),
                6 * 1000 / 1e10);
}

TEST(EstimateTime, SiblingsShareOnePass) {
  const Estimate estimate = EstimateMain(R"(
    x = M parameter(0)
    zero = f32[] constant(0)
    squares = M multiply(x, x)
    first = f32[512] reduce(x, zero), dimensions={1}, to_apply=sum
    second = f32[512] reduce(squares, zero), dimensions={1}, to_apply=sum
    ROOT both = (f32[512], f32[512]) tuple(first, second))");
  ASSERT_EQ(estimate.ops.size(), 1);
  EXPECT_EQ(estimate.ops[0].bytes.tiled, kMiB + 2 * 512 * 4);
}

TEST(EstimateTime, FusedValuesNeverReachMemory) {
  const Estimate estimate = EstimateMain(R"(
    x = M parameter(0)
    w = M parameter(1)
    e = M exponential(x)
    d = M dot(e, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT t = M tanh(d))");
  ASSERT_THAT(Names(estimate), ElementsAre("d"));
  EXPECT_EQ(estimate.ops[0].bytes.tiled, 3 * kMiB);
  EXPECT_EQ(estimate.memory.peak.tiled, 3 * kMiB);
}

TEST(EstimateTime, ASoftmaxStoresOnlyItsScores) {
  const Estimate estimate = EstimateMain(R"(
    x = M parameter(0)
    zero = f32[] constant(0)
    scores = M dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    e = M exponential(scores)
    total = f32[512] reduce(e, zero), dimensions={1}, to_apply=sum
    totals = M broadcast(total), dimensions={0}
    weights = M divide(e, totals)
    ROOT mixed = M dot(weights, x), lhs_contracting_dims={1}, rhs_contracting_dims={0})");
  EXPECT_THAT(Names(estimate), ElementsAre("scores", "mixed"));
  EXPECT_EQ(estimate.memory.peak.tiled, 3 * kMiB + 512 * 4);
}

TEST(EstimateTime, ASliceReadsOnlyItsPart) {
  const Estimate estimate = EstimateMain(R"(
    x = f32[8,512,512] parameter(0)
    s = f32[1,512,512] slice(x), slice={[2:3],[0:512],[0:512]}
    ROOT n = f32[1,512,512] negate(s))");
  EXPECT_EQ(estimate.ops.at(0).bytes.tiled, 2 * kMiB);
}

TEST(EstimateTime, CollectivesFollowTheTopology) {
  const auto collective = [](absl::string_view root, const Target& target) {
    return EstimateMain(absl::StrCat("x = M parameter(0)\nROOT y = ", root), target);
  };
  const double link = kMiB / 1e9;
  const char* gather = "f32[2048,512] all-gather(x), dimensions={0}, replica_groups={}";
  ExpectSeconds(collective(gather, IdealTarget({4})), 3 * link);
  ExpectSeconds(collective(gather, IdealTarget({4}, true)), 1.5 * link);
  ExpectSeconds(collective(gather, IdealTarget({2, 2})), 1.5 * link);
  ExpectSeconds(collective("M all-reduce(x), replica_groups={}, to_apply=sum", IdealTarget({4})),
                1.5 * link);
  ExpectSeconds(collective("M all-to-all(x), dimensions={0}, replica_groups={}", IdealTarget({4})),
                link);
  // Both groups, or both messages, cross the middle link.
  ExpectSeconds(
      collective("M all-reduce(x), replica_groups={{0,2},{1,3}}, to_apply=sum", IdealTarget({4})),
      2 * link);
  ExpectSeconds(
      collective("M collective-permute(x), source_target_pairs={{0,2},{1,3}}", IdealTarget({4})),
      2 * link);
}

TEST(EstimateTime, AllReduceWithItsOwnSliceIsAReduceScatter) {
  constexpr absl::string_view kBody = R"(
    x = M parameter(0)
    id = u32[] $0
    rows = u32[] constant(128)
    start = u32[] multiply(id, rows)
    zero = u32[] constant(0)
    all = M all-reduce(x), replica_groups={}, to_apply=sum
    ROOT own = f32[128,512] dynamic-slice(all, start, zero), dynamic_slice_sizes={128,512})";
  const Estimate own = EstimateMain(absl::Substitute(kBody, "replica-id()"), IdealTarget({4}));
  const Estimate any = EstimateMain(absl::Substitute(kBody, "parameter(1)"), IdealTarget({4}));
  EXPECT_EQ(own.ops.at(0).opcode, "reduce-scatter");
  EXPECT_EQ(any.ops.at(0).opcode, "all-reduce");
  ExpectSeconds(own, any.seconds.tiled / 2);
}

Estimate Loop(int start, int step, absl::string_view direction, absl::string_view limit) {
  const std::string callees = absl::Substitute(R"(
    body {
      s = (s32[], s32[], f32[512,512]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      n = s32[] get-tuple-element(s), index=1
      x = M get-tuple-element(s), index=2
      step = s32[] constant($0)
      next = s32[] add(i, step)
      y = M negate(x)
      ROOT t = (s32[], s32[], f32[512,512]) tuple(next, n, y)
    }
    test {
      s = (s32[], s32[], f32[512,512]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      n = s32[] get-tuple-element(s), index=1
      ROOT go = pred[] compare(i, n), direction=$1
    })",
                                               step, direction);
  return EstimateMain(absl::Substitute(R"(
    x = M parameter(0)
    i = s32[] constant($0)
    n = s32[] $1
    s = (s32[], s32[], f32[512,512]) tuple(i, n, x)
    loop = (s32[], s32[], f32[512,512]) while(s), condition=test, body=body
    ROOT y = M get-tuple-element(loop), index=2)",
                                       start, limit),
                      IdealTarget(), "", callees);
}

TEST(EstimateTime, LoopsCountByTheirTrips) {
  EXPECT_EQ(Loop(0, 1, "LT", "constant(10)").ops.back().trips, 10);
  EXPECT_EQ(Loop(1, 3, "LE", "constant(10)").ops.back().trips, 4);
  EXPECT_EQ(Loop(9, -2, "GT", "constant(0)").ops.back().trips, 5);
  EXPECT_EQ(Loop(0, 2, "NE", "constant(6)").ops.back().trips, 3);
  EXPECT_EQ(Loop(5, 1, "LT", "constant(5)").ops.back().trips, 0);
  ExpectSeconds(Loop(0, 1, "LT", "constant(10)"), 10 * 512 * 512 / 1e10);
  EXPECT_THAT(Loop(0, 1, "LT", "parameter(1)").unpriced, ElementsAre(HasSubstr("'loop'")));
  EXPECT_THAT(Loop(0, -1, "LT", "constant(3)").unpriced, ElementsAre(HasSubstr("'loop'")));
}

TEST(EstimateTime, RefusesLoopsThatNoNumberCanHold) {
  std::string text =
      R"(more { s = (s64[], f32[8]) parameter(0)  end = s64[] constant(1000000000000000)
      i = s64[] get-tuple-element(s), index=0  ROOT go = pred[] compare(i, end), direction=LT }
    body0 { s = (s64[], f32[8]) parameter(0)  i = s64[] get-tuple-element(s), index=0
      x = f32[8] get-tuple-element(s), index=1  one = s64[] constant(1)  j = s64[] add(i, one)
      y = f32[8] tanh(x)  ROOT r = (s64[], f32[8]) tuple(j, y) })";
  for (int depth = 1; depth <= 30; ++depth) {
    absl::SubstituteAndAppend(&text, R"(
    body$0 { s = (s64[], f32[8]) parameter(0)  i = s64[] get-tuple-element(s), index=0
      x = f32[8] get-tuple-element(s), index=1  one = s64[] constant(1)  j = s64[] add(i, one)
      zero = s64[] constant(0)  t = (s64[], f32[8]) tuple(zero, x)
      w = (s64[], f32[8]) while(t), condition=more, body=body$1
      y = f32[8] get-tuple-element(w), index=1  ROOT r = (s64[], f32[8]) tuple(j, y) })",
                              depth, depth - 1);
  }
  ASSERT_OK_AND_ASSIGN(const Module module, ImportHlo(text));
  ExpectError(EstimateModule(module, IdealTarget()), {"trips", "1e+30 seconds"});
}

TEST(EstimateTime, PallasCallsStateTheirCost) {
  const auto call = [](absl::string_view config) {
    return EstimateMain(absl::StrCat(R"(
      x = M parameter(0)
      ROOT k = M custom-call(x), custom_call_target="tpu_custom_call", backend_config=)",
                                     config));
  };
  const Estimate stated = call(
      R"({"custom_call_config": {"cost_estimate": {"flops": "3000000000", "bytes_accessed": 7}}})");
  ExpectSeconds(stated, 3e-3);
  EXPECT_EQ(stated.ops.at(0).bytes.tiled, 7);
  EXPECT_THAT(stated.unpriced, ElementsAre());
  EXPECT_THAT(call("{}").unpriced, ElementsAre(HasSubstr("tpu_custom_call")));
}

TEST(EstimateMemory, DeadBuffersAreFreed) {
  const Estimate estimate = EstimateMain(R"(
    x = M parameter(0)
    a = M dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    b = M dot(a, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    c = M dot(b, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT d = M dot(c, x), lhs_contracting_dims={1}, rhs_contracting_dims={0})");
  EXPECT_EQ(estimate.memory.peak.tiled, 3 * kMiB);
  EXPECT_EQ(estimate.memory.arguments.tiled, kMiB);
}

TEST(EstimateMemory, DonatedArgumentsAreReused) {
  constexpr absl::string_view kDonation = ", input_output_alias={ {}: (0, {}, may-alias) }";
  constexpr absl::string_view kNegate = "x = M parameter(0)\nROOT y = M negate(x)";
  EXPECT_EQ(EstimateMain(kNegate).memory.peak.tiled, 2 * kMiB);
  EXPECT_EQ(EstimateMain(kNegate, IdealTarget(), kDonation).memory.peak.tiled, kMiB);

  constexpr absl::string_view kUpdate = R"(
    cache = M parameter(0)
    row = f32[8,512] parameter(1)
    zero = s32[] constant(0)
    ROOT y = M dynamic-update-slice(cache, row, zero, zero))";
  const double row = kMiB / 64;
  EXPECT_EQ(EstimateMain(kUpdate).ops.at(0).bytes.tiled, 2 * kMiB + 2 * row);
  EXPECT_EQ(EstimateMain(kUpdate, IdealTarget(), kDonation).ops.at(0).bytes.tiled, 2 * row);
}

TEST(EstimateMemory, AReturnedArgumentIsCopied) {
  const Estimate estimate = EstimateMain("x = M parameter(0)\nROOT y = M copy(x)");
  EXPECT_EQ(estimate.ops.at(0).bytes.tiled, 2 * kMiB);
  EXPECT_EQ(estimate.memory.peak.tiled, 2 * kMiB);
}

TEST(EstimateMemory, StatedTilesCountAndAreBlamed) {
  const Estimate estimate = EstimateMain(R"(
    x = f32[4194304,2]{1,0:T(8,128)} parameter(0)
    ROOT y = f32[4194304,2] negate(x))");
  EXPECT_FALSE(estimate.memory.fits());
  EXPECT_EQ(estimate.memory.peak.tiled, 2048 * kMiB + 32 * kMiB);
  EXPECT_EQ(estimate.memory.largest.at(0).name, "x");
  EXPECT_THAT(estimate.memory.largest.at(0).hint, HasSubstr("{0,1}"));
}

TEST(EstimateMemory, LeftOutConstantsHaveASizeButNoValues) {
  constexpr absl::string_view kText = R"(HloModule m
    ENTRY main {
      c = f32[512,512] constant({...})
      ROOT y = f32[512,512] negate(c)
    })";
  EXPECT_EQ(EstimateText(kText).memory.peak.tiled, 2 * kMiB);
  ExpectError(ImportHlo(kText), {"left out"});
}

TEST(ScenarioEstimate, ChargesRaggedPaddingToEachCompilation) {
  ASSERT_OK_AND_ASSIGN(const Json root, Json::Parse(R"({
    "dims": {"n": {"sizes": [[1024, 0], [4096, 2048], [512, 512]], "pad_to": {"buckets": [1024, 4096]}}},
    "inputs": [{"name": "x", "shape": ["n", 1024]}],
    "program": [{"name": "y", "op": "Neg", "inputs": ["x"]}], "outputs": ["y"]})"));
  ASSERT_OK_AND_ASSIGN(const Scenario scenario, ReadScenario(root, "s.json", {}));
  ASSERT_OK_AND_ASSIGN(const ScenarioEstimate predicted, EstimateScenario(scenario, {}));
  ASSERT_EQ(predicted.compilations.size(), 2);
  EXPECT_EQ(predicted.compilations[0].steps, 2);
  EXPECT_NEAR(predicted.compilations[0].estimate.memory.peak.ragged_share(), 0.5, 1e-3);
  EXPECT_NEAR(predicted.largest_memory().peak.ragged_share(), 0.25, 1e-3);
  EXPECT_EQ(&predicted.slowest(), &predicted.compilations[1].estimate);
  EXPECT_DOUBLE_EQ(predicted.ChipHours(), predicted.TotalSeconds().tiled * 8 / 3600);
}

TEST(ScenarioEstimate, RefusesAModuleThatIsNotPartitioned) {
  ASSERT_OK_AND_ASSIGN(const Module module, ImportHlo(R"(HloModule m, num_partitions=2
    ENTRY main {
      x = f32[8] parameter(0), sharding={devices=[2]<=[2]}
      ROOT y = f32[8] negate(x)
    })"));
  ExpectError(EstimateHlo(module, {}), {"xla_dump_to", "spmd-partitioning"});
}

}  // namespace
}  // namespace tpusim
