#include "ops/analysis/padding.h"

#include "runtime/passes/pipeline.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

using testing::ElementsAre;

constexpr int kRowsDim = 0;
constexpr int kWords = 1;

// The dimensions of the first result, where x = f32[4,6] has padded rows and words.
PaddedDims Follow(absl::string_view computations, absl::string_view lines, int64_t cores = 1,
                  int64_t replicas = 1) {
  const Module module =
      ParseSnippet(absl::StrCat(computations, " ENTRY: x = f32[4,6] parameter(0) ",
                                "zero = f32[] constant(0) ", lines))
          .value();
  const ComputationPtr entry = InlineModule(module, cores).value();
  const PaddedDims x = {InputDim({kRowsDim, RaggedDim::Role::kRows, false, 0.5}, 4),
                        InputDim({kWords, RaggedDim::Role::kPerRow, false, 0.5}, 6)};
  return FollowPadding(*entry, {x}, replicas)[entry->results[0]];
}

// With 2 rows of 3 words, as "start+length" for each run. A whole dimension is "all".
std::vector<std::string> RunsOf(const PaddedDims& dims, std::optional<int64_t> count = {}) {
  std::vector<std::string> texts;
  for (const PaddedDim& dim : dims) {
    std::string& text = texts.emplace_back(dim.layout ? "" : "all");
    if (!dim.layout) continue;
    const Runs runs = RealRuns(*dim.layout, {{2, 3}, {2, 3}}, count).value();
    for (const auto [start, length] : runs)
      absl::StrAppend(&text, text.empty() ? "" : " ", start, "+", length);
  }
  return texts;
}

std::vector<std::string> RunsAfter(absl::string_view lines) { return RunsOf(Follow("", lines)); }

TEST(Padding, FollowsViews) {
  EXPECT_THAT(RunsAfter("ROOT y = f32[6,4] transpose(x), dimensions={1,0}"),
              ElementsAre("0+3", "0+2"));
  EXPECT_THAT(RunsAfter("ROOT y = f32[4,3] slice(x), slice={[0:4], [0:6:2]}"),
              ElementsAre("0+2", "0+2"));
  EXPECT_THAT(RunsAfter("ROOT y = f32[4,1] slice(x), slice={[0:4], [5:6]}"),
              ElementsAre("0+2", "all"));
  EXPECT_THAT(RunsAfter("ROOT y = f32[24] reshape(x)"), ElementsAre("0+3 6+3"));
  EXPECT_THAT(RunsAfter("ROOT y = f32[4,8] pad(x, zero), padding=0_0x1_1"),
              ElementsAre("0+2", "0+4 7+1"));
  EXPECT_THAT(RunsAfter("ROOT y = f32[4,12] concatenate(x, x), dimensions={1}"),
              ElementsAre("0+2", "0+3 6+3"));
}

TEST(Padding, ADimensionThatIsCutUpAndJoinedIsItselfAgain) {
  const PaddedDims dims = Follow(
      "", "a = f32[2,2,3,2] reshape(x)  b = f32[2,12] reshape(a)  ROOT y = f32[4,6] reshape(b)");
  EXPECT_THAT(RunsOf(dims), ElementsAre("0+2", "0+3"));
  EXPECT_TRUE(dims[0].layout->exact && dims[1].layout->exact);
}

TEST(Padding, ACountSettlesTheOneFactorInDoubt) {
  // This may be x[:, :5] or x[:, :-1], which have 3 and 2 real words.
  const PaddedDims dims =
      Follow("", "a = f32[4,5] slice(x), slice={[0:4], [0:5]}  ROOT y = f32[20] reshape(a)");
  EXPECT_THAT(RunsOf(dims, 6), ElementsAre("0+3 5+3"));
  EXPECT_THAT(RunsOf(dims, 4), ElementsAre("0+2 5+2"));
}

TEST(Padding, RowsThatAreSummedUpLeaveTheLongest) {
  const PaddedDims dims =
      Follow("", "ROOT y = f32[6] reduce(x, zero), dimensions={0}, to_apply=add");
  EXPECT_THAT(RunsOf(dims), ElementsAre("0+3"));
  EXPECT_FALSE(dims[0].layout->varies_by_row);
  EXPECT_EQ(dims[0].share(), 0.5);
}

// Six iterations. `step` makes the next `stack` from `x`, the old `stack` and `i`.
PaddedDims AfterLoop(absl::string_view step, absl::string_view stack, int64_t replicas) {
  const std::string state = "(s32[], f32[4,6], f32[4,6])";
  return Follow(
      absl::StrCat("more { s = ", state, " parameter(0)  six = s32[] constant(6) ",
                   "ROOT r = pred[] compare(s#0, six), direction=LT } body { s = ", state,
                   " parameter(0)  o = s32[] constant(0)  one = s32[] constant(1) ", step,
                   " next = s32[] add(s#0, one)  ROOT t = ", state, " tuple(next, s#1, stack) }"),
      absl::StrCat(
          "o = s32[] constant(0)  zeros = f32[4,6] broadcast(zero), dimensions={}  start = ", state,
          " tuple(o, x, ", stack, ")  loop = ", state,
          " while(start), condition=more, body=body  ROOT y = f32[4,6] copy(loop#2)"),
      replicas, replicas);
}

TEST(Padding, WhatALoopStacksUpIsPaddedLikeWhatItWalks) {
  EXPECT_THAT(
      RunsOf(AfterLoop(R"(part = f32[4,1] dynamic-slice(s#1, o, s#0), dynamic_slice_sizes={4,1}
                                  flat = f32[4] reshape(part)
                                  wide = f32[4,1] broadcast(flat), dimensions={0}
                                  stack = f32[4,6] dynamic-update-slice(s#2, wide, o, s#0))",
                       "zeros", 1)),
      ElementsAre("0+2", "0+3"));
}

TEST(Padding, CollectivesInALoopChangeWhoseSizesAResultHas) {
  const PaddedDims summed = AfterLoop(
      "sum = f32[4,6] all-reduce(s#1), to_apply=add  stack = f32[4,6] add(s#2, sum)", "zeros", 4);
  EXPECT_EQ(summed[0].owner->kind, Owner::Kind::kGroup);
  // Six steps round a ring of four are two.
  const PaddedDims sent = AfterLoop(
      "stack = f32[4,6] collective-permute(s#2), source_target_pairs={{0,1},{1,2},{2,3},{3,0}}",
      "x", 4);
  EXPECT_THAT(sent[0].owner->senders, ElementsAre(2, 3, 0, 1));
}

TEST(Padding, ShardsOfOneReplicasDataAreGatheredBackIntoIt) {
  const PaddedDims dims = Follow("", R"(core = u32[] replica-id()  o = u32[] constant(0)
      part = f32[1,6] dynamic-slice(x, core, o), dynamic_slice_sizes={1,6}
      flat = f32[6] reshape(part)
      ROOT y = f32[24] all-gather(flat), dimensions={0})",
                                 4, 1);
  EXPECT_THAT(RunsOf(dims), ElementsAre("0+3 6+3"));
}

}  // namespace
}  // namespace tpusim
