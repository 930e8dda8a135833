// What overlaps in a step: collectives, offloading, prefetching and the steps of a kernel.
#include "absl/strings/substitute.h"
#include "sim/estimate/advice.h"
#include "sim/estimate/interconnect.h"
#include "tests/sim/estimate_text.h"

namespace tpusim {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// On the ideal chip: a product of two matrices, and a matrix over a link and over the host's.
constexpr double kProduct = 2.0 * 512 * 512 * 512 / 1e12;
constexpr double kLink = kMiB / 1e9;
constexpr double kHostLink = kMiB / 1e8;

// In `text`, a trailing @ stands for the dimensions of a plain matrix product.
std::string WithProducts(absl::string_view text) {
  return absl::StrReplaceAll(text,
                             {{" @", ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"}});
}

TimelineTask Work(double seconds, std::vector<int> after = {}) {
  return {Amount::Plain(seconds), kCoreUnit, std::move(after)};
}

TimelineTask Send(double seconds, size_t axis, std::vector<int> after = {}) {
  return {Amount::Plain(seconds), LinkUnit(axis), std::move(after)};
}

Timeline Scheduled(const std::vector<TimelineTask>& tasks) {
  return ScheduleTasks(tasks, IdealTarget().slice.chip);
}

TEST(Timeline, OnlyTheFirstGatherIsExposed) {
  const Timeline timeline = Scheduled({Send(2, 0), Work(3, {0}), Send(2, 0), Work(3, {1, 2})});
  EXPECT_EQ(timeline.seconds.tiled, 8);
  EXPECT_EQ(timeline.slots[0].exposed, 2);
  EXPECT_EQ(timeline.slots[2].start, 2);
  EXPECT_EQ(timeline.slots[2].exposed, 0);
}

TEST(Timeline, TransfersOnOneAxisQueue) {
  EXPECT_EQ(Scheduled({Send(2, 0), Send(2, 0)}).seconds.tiled, 4);
  EXPECT_EQ(Scheduled({Send(2, 0), Send(2, 1)}).seconds.tiled, 2);
}

TEST(Overlap, ACollectiveHidesAsFarAsItLeavesTheCoreFree) {
  const auto beside = [](absl::string_view collective, const Target& target) {
    return EstimateMain(WithProducts(absl::Substitute(R"(
      x = M parameter(0)
      sent = M $0
      y = M dot(x, x) @
      ROOT both = (f32[512,512], f32[512,512]) tuple(sent, y))",
                                                      collective)),
                        target);
  };
  const char* shift = "collective-permute(x), source_target_pairs={{0,1}}";
  const char* sum = "all-reduce(x), replica_groups={}, to_apply=sum";
  Target target = IdealTarget({2});
  const Estimate hidden = beside(shift, target);
  ExpectSeconds(hidden, kLink);
  EXPECT_NEAR(hidden.SecondsBoundBy(Bound::kIci), kLink - kProduct, 1e-9);
  EXPECT_NEAR(hidden.SerialSeconds(), kLink + kProduct, 1e-9);
  target.slice.chip.reduction_overlap = 0;
  ExpectSeconds(beside(shift, target), kLink);
  ExpectSeconds(beside(sum, target), kLink + kProduct);
}

TEST(Overlap, AProductStartsOnTheShardsThatHaveArrived) {
  const Estimate estimate = EstimateMain(WithProducts(R"(
    x = M parameter(0)
    shard = f32[128,512] parameter(1)
    w = M all-gather(shard), dimensions={0}, replica_groups={}
    ROOT y = M dot(x, w) @)"),
                                         IdealTarget({4}));
  ExpectSeconds(estimate, 0.75 * kLink + kProduct / 4);
}

// Ten trips of `y = dot(x, w)`, where `weights` makes w of x, or of the layer that is its slice of
// a stack.
Estimate Scan(absl::string_view weights, const Target& target, absl::string_view header = "") {
  const std::string callees = absl::Substitute(R"(
    body {
      s = $0 parameter(0)
      i = s32[] get-tuple-element(s), index=0
      x = M get-tuple-element(s), index=1
      stack = f32[5120,512] get-tuple-element(s), index=2
      zero = s32[] constant(0)
      one = s32[] constant(1)
      next = s32[] add(i, one)
      layer = M dynamic-slice(stack, i, zero), dynamic_slice_sizes={512,512}
      w = M $1
      y = M dot(x, w) @
      ROOT t = $0 tuple(next, y, stack)
    }
    test {
      s = $0 parameter(0)
      i = s32[] get-tuple-element(s), index=0
      n = s32[] constant(10)
      ROOT go = pred[] compare(i, n), direction=LT
    })",
                                               "(s32[], f32[512,512], f32[5120,512])", weights);
  return EstimateMain(R"(
    x = M parameter(0)
    stack = f32[5120,512] parameter(1)
    i = s32[] constant(0)
    s = (s32[], f32[512,512], f32[5120,512]) tuple(i, x, stack)
    loop = (s32[], f32[512,512], f32[5120,512]) while(s), condition=test, body=body
    ROOT y = M get-tuple-element(loop), index=1)",
                      target, header, WithProducts(callees));
}

TEST(Overlap, AScanFetchesTheNextLayersWeights) {
  const Target target = IdealTarget({2});
  ExpectSeconds(Scan("collective-permute(layer), source_target_pairs={{0,1}}", target),
                10 * kLink + kProduct);
  ExpectSeconds(Scan("collective-permute(x), source_target_pairs={{0,1}}", target),
                10 * (kLink + kProduct));
}

TEST(Overlap, WeightsLoadWhileTheCoreWaits) {
  const std::string body = WithProducts(R"(
    x = M parameter(0)
    w = M parameter(1)
    moved = M collective-permute(x), source_target_pairs={{0,1}}
    ROOT y = M dot(moved, w) @)");
  Target target = IdealTarget({2});
  target.slice.chip.hbm_bandwidth = 2e9;
  const double read = kMiB / 2e9;
  ExpectSeconds(EstimateMain(body, target), kLink + 3 * read);
  target.slice.chip.spare_vmem_bytes = 1 << 19;
  ExpectSeconds(EstimateMain(body, target), kLink + 2.5 * read);
}

TEST(Offloading, AnArgumentOnTheHostTakesItsLinkAndNoHbm) {
  const Estimate estimate =
      Scan(R"(custom-call(layer), custom_call_target="MoveToDevice")", IdealTarget(),
           ", entry_computation_layout={(f32[512,512]{1,0}, "
           "f32[5120,512]{1,0:S(5)})->f32[512,512]{1,0}}");
  EXPECT_EQ(estimate.memory.arguments.tiled, kMiB);
  EXPECT_LT(estimate.memory.peak.tiled, 5 * kMiB);
  ExpectSeconds(estimate, 10 * kHostLink + kProduct);
  EXPECT_THAT(Advise(estimate, IdealTarget().slice.chip),
              ElementsAre(Field(&Advice::cause, "offloading")));
}

TEST(Offloading, ACallbackWithoutResultsStillSendsItsOperands) {
  const Estimate estimate = EstimateMain(R"(
    x = M parameter(0)
    shown = () custom-call(x), custom_call_target="xla_ffi_python_cpu_callback",
        custom_call_has_side_effect=true
    ROOT y = M negate(x))");
  EXPECT_NEAR(estimate.seconds.tiled, kHostLink, kHostLink / 100);
  EXPECT_THAT(estimate.unpriced, ElementsAre(HasSubstr("on the host")));
}

TEST(Advice, RecomputationIsNoModelWork) {
  const Estimate estimate = EstimateMain(WithProducts(R"(
    x = M parameter(0)
    again = M dot(x, x) @, metadata={op_name="checkpoint/rematted_computation/dot_general"}
    ROOT y = M dot(again, x) @)"));
  const Chip chip = IdealTarget().slice.chip;
  EXPECT_NEAR(estimate.ModelFlopsUtilization(chip), 0.5, 1e-5);
  const std::vector<Advice> advice = Advise(estimate, chip);
  ASSERT_THAT(advice, ElementsAre(Field(&Advice::cause, "recomputation")));
  EXPECT_NEAR(advice[0].seconds, kProduct, 1e-9);
  EXPECT_EQ(advice[0].op, "again");
}

TEST(Placement, FindsTheMeshInTheCollectives) {
  ASSERT_OK_AND_ASSIGN(const Module module, ImportHlo(R"(HloModule m, replica_count=24
    ENTRY main {
      x = f32[2] parameter(0)
      y = f32[6] all-gather(x), dimensions={0}, replica_groups=[8,3]<=[2,3,4]T(0,2,1)
    })"));
  EXPECT_THAT(MeshOfCollectives(*module.entry, 24), ElementsAre(2, 3, 4));
}

// A grid of four steps, as JAX's interpreter writes it. Each squares a block where `mask` is 1.
Estimate Kernel(absl::string_view mask, const Target& target) {
  const std::string callees = absl::Substitute(R"(
    square { b = M parameter(0)  ROOT y = M dot(b, b) @ }
    skip { ROOT b = M parameter(0) }
    step {
      s = $0 parameter(0)
      count = s32[] get-tuple-element(s), index=0
      i = s32[] get-tuple-element(s), index=1
      mask = s32[4] get-tuple-element(s), index=2
      x = f32[2048,512] get-tuple-element(s), index=3
      zero = s32[] constant(0)  one = s32[] constant(1)  four = s32[] constant(4)
      rows = s32[] constant(512)
      row = s32[] multiply(i, rows)
      block = M dynamic-slice(x, row, zero), dynamic_slice_sizes={512,512}
      entry = s32[1] dynamic-slice(mask, i), dynamic_slice_sizes={1}
      flag = s32[] reshape(entry)
      done = M conditional(flag, block, block), branch_computations={skip, square}
      y = f32[2048,512] dynamic-update-slice(x, done, row, zero)
      counted = s32[] add(count, one)
      next = s32[] add(i, one)
      wraps = pred[] compare(four, next), direction=EQ
      index = s32[] select(wraps, zero, next)
      ROOT t = $0 tuple(counted, index, mask, y)
    }
    more {
      s = $0 parameter(0)
      count = s32[] get-tuple-element(s), index=0
      four = s32[] constant(4)
      ROOT go = pred[] compare(count, four), direction=LT
    }
    kernel {
      mask = s32[4] parameter(0)
      x = f32[2048,512] parameter(1)
      zero = s32[] constant(0)
      s = $0 tuple(zero, zero, mask, x)
      grid = $0 while(s), condition=more, body=step
      ROOT y = f32[2048,512] get-tuple-element(grid), index=3
    })",
                                               "(s32[], s32[], s32[4], f32[2048,512])");
  return EstimateMain(absl::Substitute(R"(
    x = f32[2048,512] parameter(0)
    mask = s32[4] $0
    ROOT y = f32[2048,512] custom-call(mask, x), custom_call_target="tpu_custom_call",
        called_computations={kernel})",
                                       mask),
                      target, "", WithProducts(callees));
}

TEST(Kernel, PaysOnlyForTheBlocksThatItsMaskLetsRun) {
  Target target = IdealTarget();
  target.slice.chip.grid_step_seconds = 1e-5;
  const Estimate masked = Kernel("constant({1, 0, 0, 1})", target);
  ExpectSeconds(masked, 2 * kProduct + 4e-5);
  EXPECT_EQ(masked.matrix_flops, 2 * kProduct * 1e12);
  EXPECT_THAT(masked.unpriced, IsEmpty());
  ExpectSeconds(Kernel("parameter(1)", target), 4 * kProduct + 4e-5);
}

TEST(Kernel, AStepWaitsForTheNextBlock) {
  Target target = IdealTarget();
  target.slice.chip.hbm_bandwidth = 1e9;
  const Estimate estimate = Kernel("constant({1, 1, 1, 1})", target);
  EXPECT_NEAR(estimate.seconds.tiled, 4 * kMiB / 1e9 + kProduct, 1e-7);
  EXPECT_EQ(estimate.ops.at(0).bound, Bound::kMemory);
}

}  // namespace
}  // namespace tpusim
