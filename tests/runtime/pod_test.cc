// Collectives, deadlocks, limits, and the same bits on any number of threads.
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// `line` makes y from x, on four replicas.
std::string OnFour(const std::string& parameter, const std::string& line, const std::string& x) {
  return RunText(absl::StrCat("x = ", parameter, " parameter(0)\n ROOT y = ", line), {x},
                 {{.replicas = 4, .threads = 2}});
}

constexpr const char* kPairs = "s32[2] {1, 2} | s32[2] {3, 4} | s32[2] {5, 6} | s32[2] {7, 8}";
constexpr const char* kRagged = "s32[2] {1, 2} | s32[0] {} | s32[1] {5} | s32[2] {7, 8}";

TEST(Collectives, AllReduce) {
  EXPECT_EQ(OnFour("s32[2]", "s32[2] all-reduce(x), replica_groups={}, to_apply=add_s32", kPairs),
            "s32[2] {16, 20}");
  const std::string evens_and_odds =
      "s32[2] {6, 8} | s32[2] {10, 12} | s32[2] {6, 8} | s32[2] {10, 12}";
  for (const std::string groups : {"{{0,2},{1,3}}", "[2,2]<=[2,2]T(1,0)"}) {
    EXPECT_EQ(OnFour("s32[2]", "s32[2] all-reduce(x), to_apply=add_s32, replica_groups=" + groups,
                     kPairs),
              evens_and_odds);
  }
}

TEST(Collectives, AllReduceOfASharedValueCountsEveryReplica) {
  EXPECT_EQ(OnFour("s32[]", "s32[] all-reduce(x), to_apply=add_s32", "s32[] 3"), "s32[] 12");
}

TEST(Collectives, StartAndDoneForms) {
  EXPECT_EQ(RunText(R"(x = s32[] parameter(0)
                       start = s32[] all-reduce-start(x), to_apply=add_s32
                       sum = s32[] all-reduce-done(start)
                       sent = (s32[], s32[], u32[], u32[]) collective-permute-start(x), source_target_pairs={{0,1},{1,0}}
                       other = s32[] collective-permute-done(sent)
                       row = s32[1] reshape(x)
                       joining = (s32[1], s32[2]) all-gather-start(row), dimensions={0}
                       both = s32[2] all-gather-done(joining)
                       ROOT all = (s32[], s32[], s32[2]) tuple(sum, other, both))",
                    {"s32[] 1 | s32[] 2"}, {{.replicas = 2}}),
            "s32[] 3; s32[] 2 | s32[] 1; s32[2] {1, 2}");
}

TEST(Collectives, AllGatherJoinsTheRealPartsInTheListedOrder) {
  EXPECT_EQ(OnFour("s32[<=2]", "s32[<=8] all-gather(x), dimensions={0}, replica_groups={{3,2,1,0}}",
                   kRagged),
            "s32[5] {7, 8, 5, 1, 2}");
}

TEST(Collectives, ReduceScatter) {
  EXPECT_EQ(OnFour("s32[2]",
                   "s32[1] reduce-scatter(x), dimensions={0}, replica_groups={{1,0},{2,3}}, "
                   "to_apply=add_s32",
                   kPairs),
            "s32[1] {6} | s32[1] {4} | s32[1] {12} | s32[1] {14}");
}

TEST(Collectives, AllToAll) {
  EXPECT_EQ(OnFour("s32[2]", "s32[2] all-to-all(x), dimensions={0}, replica_groups={{0,1},{3,2}}",
                   kPairs),
            "s32[2] {1, 3} | s32[2] {2, 4} | s32[2] {8, 6} | s32[2] {7, 5}");
}

// The example in the documentation of jax.lax.ragged_all_to_all.
TEST(Collectives, RaggedAllToAll) {
  EXPECT_EQ(RunText(R"(x = s32[3] parameter(0)
                       into = s32[4] constant({0, 0, 0, 0})
                       from = s32[2] constant({0, 1})
                       sent = s32[2] parameter(1)
                       to = s32[2] parameter(2)
                       received = s32[2] parameter(3)
                       ROOT y = s32[4] ragged-all-to-all(x, into, from, sent, to, received), replica_groups={{0,1}})",
                    {"s32[3] {1, 2, 2} | s32[3] {3, 4, 0}", "s32[2] {1, 2} | s32[2] {1, 1}",
                     "s32[2] {0, 0} | s32[2] {1, 2}", "s32[2] {1, 1} | s32[2] {2, 1}"},
                    {{.replicas = 2}}),
            "s32[4] {1, 3, 0, 0} | s32[4] {2, 2, 4, 0}");
}

TEST(Collectives, PermuteGivesZerosToWhoeverIsSentNothing) {
  EXPECT_EQ(OnFour("s32[<=2]", "s32[<=2] collective-permute(x), source_target_pairs={{0,1},{1,2}}",
                   kRagged),
            "s32[2] {0, 0} | s32[2] {1, 2} | s32[0] {} | s32[2] {0, 0}");
}

TEST(Collectives, Broadcast) {
  EXPECT_EQ(OnFour("s32[2]", "s32[2] collective-broadcast(x), replica_groups={{2,0,1}}", kPairs),
            "s32[2] {5, 6} | s32[2] {5, 6} | s32[2] {5, 6} | s32[2] {0, 0}");
}

TEST(Collectives, ASumOfUnequalRealShapesNamesBothReplicas) {
  EXPECT_THAT(OnFour("s32[<=2]", "s32[<=2] all-reduce(x), to_apply=add_s32", kRagged),
              AllOf(HasSubstr("'y'"), HasSubstr("replica 0 has s32[2]"),
                    HasSubstr("replica 1 has s32[0]")));
}

constexpr const char* kSumsInALoop = R"(
    more { s = (s32[], f32[64]) parameter(0)
           left = s32[] get-tuple-element(s), index=0
           zero = s32[] constant(0)
           ROOT go = pred[] compare(left, zero), direction=GT }
    turn { s = (s32[], f32[64]) parameter(0)
           left = s32[] get-tuple-element(s), index=0
           x = f32[64] get-tuple-element(s), index=1
           total = f32[64] all-reduce(x), to_apply=add
           part = f32[8] reduce-scatter(x), dimensions={0}, to_apply=add
           joined = f32[64] all-gather(part), dimensions={0}
           mixed = f32[64] all-to-all(x), dimensions={0}
           passed = f32[64] collective-permute(mixed), source_target_pairs={{0,1},{1,2},{2,0},{4,7}}
           a = f32[64] add(total, passed)
           b = f32[64] multiply(joined, x)
           c = f32[64] add(a, b)
           next = f32[64] sine(c)
           one = s32[] constant(1)
           fewer = s32[] subtract(left, one)
           ROOT state = (s32[], f32[64]) tuple(fewer, next) }
    ENTRY: turns = s32[] parameter(0)
           x = f32[64] parameter(1)
           start = (s32[], f32[64]) tuple(turns, x)
           ROOT loop = (s32[], f32[64]) while(start), condition=more, body=turn)";

PerReplica Noise(const Shape& shape, int64_t replicas) {
  Random random(shape.elements());
  PerReplica value{Tensors(replicas)};
  for (Tensor& tensor : value.tensors) tensor = random.Elements(shape, 1'000'000, 1e-6);
  return value;
}

PerReplica Turns(const Ints& by_replica) {
  PerReplica turns;
  for (int64_t count : by_replica) turns.tensors.push_back(Tensor::Scalar(DType::kS32, count));
  return turns;
}

TEST(Pod, ADeadlockSaysWhoWaitsWhere) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(kSumsInALoop));
  const auto result = RunOnPod(
      module, {Turns({2, 2, 2, 1, 2, 2, 2, 2}), Noise({DType::kF32, {64}}, 8)}, {{.replicas = 8}});
  EXPECT_EQ(result.status().code(), absl::StatusCode::kAborted);
  ExpectError(result, {"deadlock", "replicas 0-2, 4-7 wait at", "replica 3 "});
}

TEST(Pod, LimitsNameTheirFlags) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(kSumsInALoop));
  const ReplicaValues arguments{Turns({11}), Noise({DType::kF32, {64}}, 8)};
  ExpectError(RunOnPod(module, arguments, {{.replicas = 8, .max_iterations = 10}}),
              {"'loop'", "--max-iterations"});
  ExpectError(RunOnPod(module, arguments, {{.replicas = 8, .max_memory = 100}}), {"--max-memory"});
  const std::atomic<bool> cancelled = true;
  EXPECT_EQ(RunOnPod(module, arguments, {{.replicas = 8, .cancelled = &cancelled}}).status().code(),
            absl::StatusCode::kCancelled);
}

TEST(Pod, TheMemoryLimitCountsAWindowsPaddedInput) {
  EXPECT_THAT(
      RunText(R"(x = f32[1] parameter(0)
                         zero = f32[] constant(0)
                         ROOT y = f32[2] reduce-window(x, zero), window={size=1 stride=2000000000 pad=0_2000000000}, to_apply=add)",
              {"f32[1] {1}"}, {.pod = {.max_memory = 1 << 30}}),
      testing::AllOf(testing::HasSubstr("7.45 GiB"), testing::HasSubstr("padded input of 'y'")));
}

TEST(Determinism, CollectivesGiveTheSameBitsEveryTime) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(kSumsInALoop));
  // A shared count runs the loop in step; one for each replica lets every core go at its own pace.
  for (const Ints& turns : {Ints{5}, Ints(8, 5)}) {
    const ReplicaValues arguments{Turns(turns), Noise({DType::kF32, {64}}, 8)};
    ASSERT_OK_AND_ASSIGN(const ReplicaValues first,
                         RunOnPod(module, arguments, {{.replicas = 8, .threads = 1}}));
    for (int repeat = 0; repeat < 200; ++repeat) {
      ASSERT_OK_AND_ASSIGN(
          const ReplicaValues again,
          RunOnPod(module, arguments, {{.replicas = 8, .threads = 1 + repeat % 8}}));
      ASSERT_TRUE(SameBits(again, first)) << "repeat " << repeat;
    }
  }
}

// Each op here is large enough to be split between threads.
TEST(Determinism, LargeKernelsGiveTheSameBitsOnAnyNumberOfThreads) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = f32[1024,300] parameter(0)
      w = f32[300,200] parameter(1)
      filter = f32[3,3,25,16] parameter(2)
      h = f32[1024,200] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      t = f32[1024,200] tanh(h)
      g = f32[300,200] dot(x, t), lhs_contracting_dims={0}, rhs_contracting_dims={0}
      images = f32[8,32,32,25] reshape(t)
      c = f32[8,32,32,16] convolution(images, filter), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f
      zero = f32[] constant(0)
      columns = f32[200] reduce(t, zero), dimensions={0}, to_apply=add
      total = f32[] reduce(c, zero), dimensions={0,1,2,3}, to_apply=add
      summed = f32[300,200] all-reduce(g), to_apply=add
      ROOT all = (f32[200], f32[], f32[300,200], f32[8,32,32,16]) tuple(columns, total, summed, c))"));
  for (int64_t replicas : {1, 3}) {
    const ReplicaValues arguments{Noise({DType::kF32, {1024, 300}}, replicas),
                                  Noise({DType::kF32, {300, 200}}, 1),
                                  Noise({DType::kF32, {3, 3, 25, 16}}, 1)};
    for (const CompileOptions& options :
         {CompileOptions{true, false}, {false, false}, {false, true}, {true, true}}) {
      ASSERT_OK_AND_ASSIGN(const ReplicaValues alone,
                           RunOnPod(module, arguments, {{replicas, 1}, options}));
      for (int threads : {2, 7}) {
        ASSERT_OK_AND_ASSIGN(const ReplicaValues shared,
                             RunOnPod(module, arguments, {{replicas, threads}, options}));
        EXPECT_TRUE(SameBits(shared, alone)) << replicas << " replicas, " << threads << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace tpusim
