// The stateful `rng`.
#include <set>

#include "tests/support/run_program.h"

namespace tpusim {
namespace {

std::vector<double> Draws(const std::string& type, const std::string& first,
                          const std::string& second, const std::string& distribution) {
  const Module module =
      ParseSnippet(absl::StrCat("a = ", type, "[] constant(", first, ") b = ", type, "[] constant(",
                                second, ") ROOT r = ", type,
                                "[20000] rng(a, b), distribution=", distribution))
          .value();
  const Tensor drawn = RunOnPod(module, {}).value()[0].on(0).ConvertChecked(DType::kF64).value();
  return {drawn.data<double>(), drawn.data<double>() + drawn.elements()};
}

double Moment(const std::vector<double>& draws, double centre, int power) {
  double sum = 0;
  for (double draw : draws) sum += std::pow(draw - centre, power);
  return sum / static_cast<double>(draws.size());
}

TEST(Rng, DrawsFollowTheirDistribution) {
  const std::vector<double> normal = Draws("f32", "1", "2", "rng_normal");
  EXPECT_NEAR(Moment(normal, 0, 1), 1, 0.05);
  EXPECT_NEAR(Moment(normal, 1, 2), 4, 0.15);
  EXPECT_NEAR(Moment(normal, 1, 4), 48, 4);
  const std::vector<double> uniform = Draws("bf16", "2", "4", "rng_uniform");
  EXPECT_NEAR(Moment(uniform, 0, 1), 3, 0.03);
  EXPECT_THAT(uniform, testing::Each(testing::AllOf(testing::Ge(2), testing::Lt(4))));
  const std::vector<double> whole = Draws("s8", "-2", "2", "rng_uniform");
  EXPECT_EQ(std::set(whole.begin(), whole.end()), (std::set<double>{-2, -1, 0, 1}));
}

TEST(Rng, DrawsDifferByInstructionIterationReplicaAndStepButRepeat) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      draw { p = f64[] parameter(0) one = f64[] constant(1) ROOT r = f64[1] rng(p, one), distribution=rng_uniform }
      again { s = (s32[], f64[3]) parameter(0) i = s32[] get-tuple-element(s), index=0
              three = s32[] constant(3) ROOT more = pred[] compare(i, three), direction=LT }
      body { s = (s32[], f64[3]) parameter(0) i = s32[] get-tuple-element(s), index=0
             all = f64[3] get-tuple-element(s), index=1 zero = f64[] constant(0) one = s32[] constant(1)
             new = f64[1] conditional(i, zero, zero), branch_computations={draw, draw}
             next = s32[] add(i, one) more = f64[3] dynamic-update-slice(all, new, i)
             ROOT t = (s32[], f64[3]) tuple(next, more) }
      ENTRY: zero = f64[] constant(0) first = s32[] constant(0) none = f64[3] broadcast(zero), dimensions={}
      a = f64[1] call(zero), to_apply=draw
      start = (s32[], f64[3]) tuple(first, none)
      loop = (s32[], f64[3]) while(start), condition=again, body=body
      b = f64[3] get-tuple-element(loop), index=1
      c = f64[1] call(zero), to_apply=draw
      ROOT r = f64[5] concatenate(a, b, c), dimensions={0})"));
  ASSERT_OK_AND_ASSIGN(Executable executable, Executable::Compile(module, 3, {}));
  std::set<double> seen;
  for (int64_t step : {0, 1, 0}) {
    ASSERT_OK_AND_ASSIGN(const ReplicaValues got, Pod({.replicas = 3}).Run(executable, {}, step));
    for (const Tensor& draws : got[0].tensors)
      seen.insert(draws.data<double>(), draws.data<double>() + 5);
  }
  EXPECT_EQ(seen.size(), 2 * 3 * 5);
}

}  // namespace
}  // namespace tpusim
