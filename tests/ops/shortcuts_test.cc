// Kernels that skip work, or that take over at certain sizes, against the slow evaluator.
#include <cmath>

#include "absl/strings/substitute.h"
#include "ops/builder/builder.h"
#include "tests/support/evaluator.h"
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

testing::AssertionResult RunsAsEvaluated(const Module& module, const ReplicaValues& arguments) {
  const ReplicaValues want = Evaluate(module, arguments, 1, false).value();
  // The data is small whole numbers, which bf16 holds exactly.
  for (const bool round_products : {false, true}) {
    const TestSettings settings{.pod = {.threads = 2}, .compile = {round_products}};
    if (auto agreed = Agree(RunOnPod(module, arguments, settings).value(), want); !agreed)
      return agreed << ", with round_products " << round_products;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult RunsAsEvaluated(absl::string_view snippet, int64_t max = 3) {
  const absl::StatusOr<Module> module = ParseSnippet(snippet);
  if (!module.ok()) return testing::AssertionFailure() << module.status();
  Random random(1);
  ReplicaValues arguments;
  for (Value parameter : module->entry->parameters)
    arguments.push_back({{random.Elements(parameter.shape(), max)}});
  return RunsAsEvaluated(*module, arguments);
}

// Small whole numbers, where runs of rows are zero or repeat the row before.
Tensor PaddedRows(Random& random, IntSpan dims, bool with_infinity) {
  Tensor x = random.Elements({DType::kF32, dims}, 3);
  const int64_t length = x.elements() / dims[0];
  for (int run = 0; run < 3; ++run) {
    const int64_t first = random.Between(1, dims[0] - 1);
    const int64_t end = random.Between(first, dims[0]);
    const bool zeros = random.OneIn(2);
    for (int64_t i = (zeros ? first - 1 : first) * length; i < end * length; ++i)
      x.data<float>()[i] = zeros ? 0 : x.data<float>()[i - length];
  }
  if (random.OneIn(8)) std::fill_n(x.data<float>(), x.elements(), 0);
  // One odd element must keep its row from being skipped.
  if (random.OneIn(2)) x.data<float>()[random.Below(x.elements())] = with_infinity ? INFINITY : 5;
  return x;
}

TEST(Shortcuts, ProductsOfPaddedRowsAreExact) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Random random(seed);
    const int64_t rows = seed % 8 == 0 ? 290 : random.Between(2, 40);
    const int64_t in = random.Between(46, 52);
    const int64_t out = random.Between(46, 52);
    ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(absl::Substitute(R"(
        x = f32[$0,$1] parameter(0)
        g = f32[$0,$2] parameter(1)
        w = f32[$1,$2] parameter(2)
        y = f32[$0,$2] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        dw = f32[$1,$2] dot(x, g), lhs_contracting_dims={0}, rhs_contracting_dims={0}
        turned = f32[$2,$1] dot(g, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
        before = f32[$2,$1] abs(turned)
        twice = f32[$0,$2] add(g, g)
        more = f32[$2,$1] dot(twice, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
        total = f32[$2,$1] add(before, more)
        ROOT all = (f32[$0,$2], f32[$1,$2], f32[$2,$1]) tuple(y, dw, total))",
                                                                            rows, in, out)));
    EXPECT_TRUE(RunsAsEvaluated(module, {{{PaddedRows(random, {rows, in}, true)}},
                                         {{PaddedRows(random, {rows, out}, true)}},
                                         {{PaddedRows(random, {in, out}, true)}}}))
        << "seed " << seed;
  }
}

TEST(Shortcuts, ConvolutionsOfPaddedImagesAreExact) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = f32[4,6,6,16] parameter(0)
      w = f32[3,3,16,16] parameter(1)
      y = f32[4,6,6,16] convolution(x, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f
      dw = f32[3,3,16,16] convolution(x, x), window={size=6x6 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf
      ROOT both = (f32[4,6,6,16], f32[3,3,16,16]) tuple(y, dw))"));
  for (uint64_t seed = 0; seed < 3; ++seed) {
    Random random(seed);
    EXPECT_TRUE(RunsAsEvaluated(module, {{{PaddedRows(random, {4, 6, 6, 16}, false)}},
                                         {{random.Elements({DType::kF32, {3, 3, 16, 16}}, 3)}}}))
        << "seed " << seed;
  }
}

TEST(Shortcuts, ProductsOfBytesAreExactOverTheirWholeRange) {
  EXPECT_TRUE(RunsAsEvaluated(R"(
      x = s8[2,9,64] parameter(0)
      w = s8[64,2,70] parameter(1)
      ROOT y = s32[2,9,70] dot(x, w), lhs_batch_dims={0}, rhs_batch_dims={1},
               lhs_contracting_dims={2}, rhs_contracting_dims={0})",
                              127));
}

TEST(Shortcuts, ThreadsShareAScatterOfRows) {
  EXPECT_TRUE(RunsAsEvaluated(R"(
      table = f32[9,64] parameter(0)
      at = s32[2100,1] parameter(1)
      rows = f32[2100,64] parameter(2)
      ROOT y = f32[9,64] scatter(table, at, rows), update_window_dims={1}, inserted_window_dims={0},
               scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add)",
                              10));
}

TEST(Shortcuts, GroupsOfAFewChannelsAreSummedAndSpreadInTwoSteps) {
  EXPECT_TRUE(RunsAsEvaluated(R"(
      x = f32[2,20,3,4] parameter(0)
      zero = f32[] constant(0)
      sums = f32[2,3] reduce(x, zero), dimensions={1,3}, to_apply=add
      spread = f32[2,20,3,4] broadcast(sums), dimensions={0,2}
      ROOT y = f32[2,20,3,4] subtract(x, spread))"));
}

TEST(Shortcuts, TwoShiftsAreARotationOnlyIfTheyAddUp) {
  for (const int down : {19, 18}) {
    EXPECT_TRUE(RunsAsEvaluated(absl::Substitute(R"(
        a = u32[40] parameter(0)
        b = u32[40] parameter(1)
        thirteen = u32[] constant(13)
        other = u32[] constant($0)
        up = u32[40] broadcast(thirteen), dimensions={}
        down = u32[40] broadcast(other), dimensions={}
        left = u32[40] shift-left(b, up)
        right = u32[40] shift-right-logical(b, down)
        both = u32[40] or(left, right)
        ROOT y = u32[40] xor(a, both))",
                                                 down),
                                1'000'000'000));
  }
}

// The products of the rows are batched; that of the carry uses packed weights.
TEST(Shortcuts, AScanWorksOnAllItsInputsAtOnceInEitherDirection) {
  for (const char* index : {"add(zero, i)", "subtract(last, i)"}) {
    const std::string scan = absl::Substitute(R"(
        test { s = (s32[], f32[4,64], f32[9,4,64], f32[64,64]) parameter(0)
               i = s32[] get-tuple-element(s), index=0
               nine = s32[] constant(9)
               ROOT more = pred[] compare(i, nine), direction=LT }
        body { s = (s32[], f32[4,64], f32[9,4,64], f32[64,64]) parameter(0)
               i = s32[] get-tuple-element(s), index=0
               h = f32[4,64] get-tuple-element(s), index=1
               xs = f32[9,4,64] get-tuple-element(s), index=2
               w = f32[64,64] get-tuple-element(s), index=3
               zero = s32[] constant(0) one = s32[] constant(1) last = s32[] constant(8)
               at = s32[] $0
               row = f32[1,4,64] dynamic-slice(xs, at, zero, zero), dynamic_slice_sizes={1,4,64}
               x = f32[4,64] reshape(row)
               y = f32[4,64] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
               nothing = f32[] constant(0)
               sums = f32[64] reduce(y, nothing), dimensions={0}, to_apply=add
               spread = f32[4,64] broadcast(sums), dimensions={1}
               flipped = f32[4,64] reverse(y), dimensions={1}
               part = f32[4,60] slice(flipped), slice={[0:4], [2:62]}
               padded = f32[4,64] pad(part, nothing), padding=0_0x1_3
               input = f32[4,64] subtract(padded, spread)
               signs = f32[4,64] sign(h)
               mixed = f32[4,64] dot(signs, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}
               next = f32[4,64] add(mixed, input)
               j = s32[] add(i, one)
               ROOT r = (s32[], f32[4,64], f32[9,4,64], f32[64,64]) tuple(j, next, xs, w) }
        ENTRY:
        h = f32[4,64] parameter(0)
        xs = f32[9,4,64] parameter(1)
        w = f32[64,64] parameter(2)
        zero = s32[] constant(0)
        first = (s32[], f32[4,64], f32[9,4,64], f32[64,64]) tuple(zero, h, xs, w)
        loop = (s32[], f32[4,64], f32[9,4,64], f32[64,64]) while(first), condition=test, body=body
        ROOT y = f32[4,64] get-tuple-element(loop), index=1)",
                                              index);
    EXPECT_TRUE(RunsAsEvaluated(scan)) << index;
  }
}

TEST(Shortcuts, ShortRowsAreInterleaved) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const DType type = random.Of({DType::kU8, DType::kS16, DType::kF32, DType::kS64});
    const int64_t rows = random.Between(512, 700);
    Builder b;
    ReplicaValues arguments;
    Values parts;
    for (int64_t count = random.Between(1, 3); count > 0; --count) {
      const Value x = b.Parameter({type, {rows, random.Between(1, 4)}});
      arguments.push_back({{random.Elements(x.shape(), 100)}});
      const Value part = b.Slice(x, 1, random.Below(x.dims()[1]), x.dims()[1]);
      parts.push_back(random.OneIn(8) ? b.Reverse(part, {random.Below(2)}) : part);
    }
    const Value y = b.Pad(b.Concatenate(parts, 1), b.Scalar(type, 7.0),
                          {{}, {random.Below(2), random.Below(3)}});
    EXPECT_TRUE(RunsAsEvaluated({.entry = b.Finish({y}).value()}, arguments)) << "seed " << seed;
  }
}

TEST(Shortcuts, ArgMaxTakesTheFirstOfEqualsOrTheFirstNaN) {
  const auto run = [](const char* direction, const char* start, const char* tie) {
    return RunText(absl::Substitute(R"(
        pick { a = f32[] parameter(0) i = s32[] parameter(1) b = f32[] parameter(2) j = s32[] parameter(3)
               better = pred[] compare(a, b), direction=$0
               nan = pred[] compare(a, a), direction=NE
               wins = pred[] or(better, nan)
               equal = pred[] compare(a, b), direction=EQ
               earlier = pred[] compare(i, j), direction=$2
               tie = pred[] and(equal, earlier)
               stays = pred[] or(wins, tie)
               c = f32[] select(wins, a, b) k = s32[] select(stays, i, j)
               ROOT both = (f32[], s32[]) tuple(c, k) }
        ENTRY:
        x = f32[3,4] parameter(0)
        at = s32[3,4] iota(), iota_dimension=1
        start = f32[] constant($1)
        zero = s32[] constant(0)
        ROOT y = (f32[3], s32[3]) reduce(x, at, start, zero), dimensions={1}, to_apply=pick)",
                                    direction, start, tie),
                   {"f32[3,4] {{1, 5, 5, 1}, {2, nan, 9, nan}, {-inf, -inf, -inf, -inf}}"});
  };
  EXPECT_EQ(run("GT", "-inf", "LT"), "f32[3] {5, nan, -inf}; s32[3] {1, 1, 0}");
  EXPECT_EQ(run("LT", "inf", "LT"), "f32[3] {1, nan, -inf}; s32[3] {0, 1, 0}");
  // These two only look like one.
  EXPECT_EQ(run("GT", "-inf", "GT"), "f32[3] {5, nan, -inf}; s32[3] {2, 1, 3}");
  EXPECT_EQ(run("GT", "7", "LT"), "f32[3] {7, nan, 7}; s32[3] {0, 1, 0}");
}

TEST(Shortcuts, ArgMaxTakesAFloatThatHasNoNaN) {
  EXPECT_EQ(RunText(R"(
      pick { a = f4e2m1fn[] parameter(0) i = s32[] parameter(1)
             b = f4e2m1fn[] parameter(2) j = s32[] parameter(3)
             stays = pred[] compare(a, b), direction=GE
             c = f4e2m1fn[] select(stays, a, b) k = s32[] select(stays, i, j)
             ROOT both = (f4e2m1fn[], s32[]) tuple(c, k) }
      ENTRY:
      x = f4e2m1fn[3] parameter(0)
      at = s32[3] iota(), iota_dimension=0
      start = f4e2m1fn[] constant(-6)
      zero = s32[] constant(0)
      ROOT y = (f4e2m1fn[], s32[]) reduce(x, at, start, zero), dimensions={0}, to_apply=pick)",
                    {"f4e2m1fn[3] {1, 3, 2}"}),
            "f4e2m1fn[] 3; s32[] 1");
}

TEST(Shortcuts, LongScansRunInBlocks) {
  constexpr int64_t kBound = 5000;
  Random random(1);
  for (const int64_t length : {0, 1, 256, 4999, 5000}) {
    const Tensor x = random.Elements({DType::kS32, {length, 2}}, 100);
    Shape shape(DType::kS32, {kBound, 2});
    shape.bounded_mask = length < kBound ? 1 : 0;
    Builder b;
    const Value in = b.Parameter(shape);
    const Module module{.entry = b.Finish({b.Cumsum(in, 0), b.Cumsum(in, 0, true)}).value()};
    ASSERT_OK_AND_ASSIGN(const ReplicaValues got, RunOnPod(module, {{{x}}}));
    ASSERT_EQ(got[0].on(0).shape(), x.shape());
    std::array<int32_t, 4> totals{};
    for (int64_t i = 0, back = 2 * length - 1; back >= 0; ++i, --back) {
      ASSERT_EQ(got[0].on(0).data<int32_t>()[i], totals[i % 2] += x.data<int32_t>()[i]);
      ASSERT_EQ(got[1].on(0).data<int32_t>()[back], totals[2 + i % 2] += x.data<int32_t>()[back]);
    }
  }
}

TEST(Shortcuts, ALongCumulativeSumDoesNotDrift) {
  Builder b;
  const Value sums = b.Cumsum(b.Broadcast(b.Scalar(DType::kF32, 0.1), {2'000'000}, {}), 0);
  ASSERT_OK_AND_ASSIGN(const ReplicaValues got, RunOnPod({.entry = b.Finish({sums}).value()}, {}));
  EXPECT_NEAR(ToDouble(got[0].on(0).at(1'999'999)), 200'000,
              2);  // One running total gives 197,025.
}

TEST(Shortcuts, ExpTanhAndErfStayWithinTheirErrorBounds) {
  constexpr int64_t kCount = 1 << 17;
  const Tensor x(Shape(DType::kF32, {kCount}));
  for (uint32_t i = 0; i < kCount; ++i) x.data<uint32_t>()[i] = i * 32771;  // Every exponent.
  Builder b;
  const Value parameter = b.Parameter(x.shape());
  const Module module{
      .entry = b.Finish({b.Op(Opcode::kExp, {parameter}), b.Op(Opcode::kTanh, {parameter}),
                         b.Op(Opcode::kErf, {parameter})})
                   .value()};
  ASSERT_OK_AND_ASSIGN(const ReplicaValues got, RunOnPod(module, {{{x}}}));
  const auto ulps = [](float value, double exact) {
    const auto nearest = static_cast<float>(exact);
    if (std::isnan(exact) ? std::isnan(value) : value == nearest) return 0.0;
    const float size = std::abs(nearest);
    if (value == 0 && size < std::numeric_limits<float>::min()) return 0.0;
    return std::abs(value - exact) / (std::nextafter(size, INFINITY) - size);
  };
  for (int64_t i = 0; i < kCount; ++i) {
    const double at = x.data<float>()[i];
    ASSERT_LE(ulps(got[0].on(0).data<float>()[i], std::exp(at)), 1.5) << at;
    ASSERT_LE(ulps(got[1].on(0).data<float>()[i], std::tanh(at)), 6) << at;
    if (std::abs(at) < std::numeric_limits<float>::min()) continue;  // It is read as 0.
    ASSERT_LE(ulps(got[2].on(0).data<float>()[i], std::erf(at)), 6) << at;
  }
}

}  // namespace
}  // namespace tpusim
