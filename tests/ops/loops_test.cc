#include "ops/analysis/loops.h"

#include "tests/support/run_program.h"

namespace tpusim {
namespace {

// for (i = 0; TEST; i += 2) with the state (i, x), where the body also computes 8 - i.
absl::StatusOr<Module> Loop(absl::string_view test) {
  return ParseSnippet(absl::StrCat(R"(
      more { s = (s32[], s32[]) parameter(0)  i = s32[] copy(s#0)  ten = s32[] constant(10) )",
                                   test, R"( }
      body { s = (s32[], s32[]) parameter(0)  two = s32[] constant(2)  eight = s32[] constant(8)
             index = s32[] subtract(eight, s#0)  next = s32[] add(s#0, two)
             ROOT t = (s32[], s32[]) tuple(next, s#1) }
      ENTRY: x = s32[] parameter(0)  zero = s32[] constant(0)
             start = (s32[], s32[]) tuple(zero, x)
             ROOT loop = (s32[], s32[]) while(start), condition=more, body=body)"));
}

TEST(LoopAnalysis, CountsTripsAndFindsInductions) {
  ASSERT_OK_AND_ASSIGN(const Module module, Loop("ROOT r = pred[] compare(ten, i), direction=GT"));
  const Instruction& loop = module.entry->root();
  const LoopAnalysis analysis(loop);
  EXPECT_EQ(analysis.trips(), 5);
  EXPECT_FALSE(PassesThrough(loop, 0));
  EXPECT_TRUE(PassesThrough(loop, 1));
  const auto& body = loop.called[1]->instructions();
  const auto index = std::ranges::find(body, Opcode::kSubtract, &Instruction::opcode);
  EXPECT_EQ(analysis.InductionOf({&*index}), (Induction{8, -2}));
}

TEST(LoopAnalysis, ATestOnDataLeavesOnlyTheMostTrips) {
  ASSERT_OK_AND_ASSIGN(const Module module, Loop(R"(a = pred[] compare(i, ten), direction=LE
                                                    b = pred[] compare(i, s#1), direction=LT
                                                    ROOT r = pred[] and(a, b))"));
  const Instruction& loop = module.entry->root();
  EXPECT_EQ(LoopAnalysis(loop).max_trips(), 6);
  EXPECT_EQ(LoopAnalysis(loop).trips(), std::nullopt);
  EXPECT_EQ(LoopAnalysis(loop, {0.0, 3.0}).max_trips(), 2);
}

}  // namespace
}  // namespace tpusim
