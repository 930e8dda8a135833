#include "sim/check/check.h"

#include <cmath>
#include <sstream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "sim/check/check_output.h"
#include "sim/scenario/reader.h"
#include "tests/support/status_matchers.h"

namespace tpusim {
namespace {

using testing::HasSubstr;

// N stands for the padded size. `x` is f32[N], `n` its real size, and `real` its mask.
constexpr absl::string_view kPrelude = R"(
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }
more { s = (s32[], f32[], f32[N]) parameter(0)  i = s32[] get-tuple-element(s), index=0
       end = s32[] constant(N)  ROOT go = pred[] compare(i, end), direction=LT }
turn { s = (s32[], f32[], f32[N]) parameter(0)  i = s32[] get-tuple-element(s), index=0
       h = f32[] get-tuple-element(s), index=1  v = f32[N] get-tuple-element(s), index=2
       piece = f32[1] dynamic-slice(v, i), dynamic_slice_sizes={1}  item = f32[] reshape(piece)
       mixed = f32[] add(h, item)  one = s32[] constant(1)  next = s32[] add(i, one)
       ROOT t = (s32[], f32[], f32[N]) tuple(next, mixed, v) }
ENTRY main {
  x = f32[N] parameter(0)  n = s32[] parameter(1)  count = f32[] convert(n)
  zero = f32[] constant(0)  zeros = f32[N] broadcast(zero), dimensions={}
  at = s32[N] iota(), iota_dimension=0  ns = s32[N] broadcast(n), dimensions={}
  real = pred[N] compare(at, ns), direction=LT  kept = f32[N] select(real, x, zeros)
)";

constexpr absl::string_view kRagged = R"("per_replica": [[1, 2, 3], [4], [5, 6]])";
constexpr absl::string_view kSplit = R"("split": [1, 2, 4, 7, 11, 16, 90])";

absl::StatusOr<CheckResult> CheckText(absl::string_view text, const ReadOptions& read = {},
                                      const CheckOptions& options = {}) {
  ASSIGN_OR_RETURN(const Json root, Json::Parse(text));
  ASSIGN_OR_RETURN(const Scenario scenario, ReadScenario(root, "scenario.json", read));
  return Check(scenario, {}, options);
}

// The verdict, and each finding's kind, instruction, input and outputs.
std::string Summary(const absl::StatusOr<CheckResult>& result) {
  if (!result.ok()) return std::string(result.status().message());
  std::string summary(result->verdict());
  for (const Finding& finding : result->findings) {
    absl::StrAppend(
        &summary, "; ", TestName(finding.kind()), " at ",
        finding.place ? finding.place->name : "nothing",
        finding.input.empty() ? "" : " from " + finding.input, " to ",
        absl::StrJoin(finding.outputs, ","),
        finding.kind() == Test::kNan ? absl::StrCat(" on ", finding.difference.replica) : "");
  }
  for (const auto& [test, left_out] : result->left_out) {
    absl::StrAppend(&summary, "; ", TestName(test), " without ",
                    absl::StrJoin(left_out.outputs, ","));
  }
  return summary;
}

// In `body`, 3N stands for three times the padded size.
std::string Checked(absl::string_view body, absl::string_view source = kRagged,
                    absl::string_view outputs = R"("y")") {
  ReadOptions read;
  for (int size : {4, 6}) {
    read.texts[absl::StrCat(size, ".hlo")] = absl::StrReplaceAll(
        absl::StrCat(kPrelude, body, "}"), {{"[N]", absl::StrCat("[", size, "]")},
                                            {"(N)", absl::StrCat("(", size, ")")},
                                            {"[3N]", absl::StrCat("[", 3 * size, "]")}});
  }
  return Summary(CheckText(
      absl::StrCat(R"({"replicas": 3, "program": {"hlo": ["4.hlo", "6.hlo"]}, "outputs": [)",
                   outputs, R"(], "inputs": [{"name": "x", "shape": ["n"], )", source, "}]}"),
      read));
}

TEST(Check, AMaskedSumIsClean) {
  EXPECT_EQ(Checked("y = f32[] reduce(kept, zero), dimensions={0}, to_apply=add"), "clean");
}

TEST(Check, NamesTheReductionAndNotTheArithmeticAroundIt) {
  EXPECT_EQ(Checked(R"(squares = f32[N] multiply(x, x)
                       sum = f32[] reduce(squares, zero), dimensions={0}, to_apply=add
                       y = f32[] all-reduce(sum), to_apply=add)"),
            "leak; values at sum from x to y");
}

TEST(Check, DoesNotBlameMixingThatIsMaskedLater) {
  EXPECT_EQ(
      Checked(R"(running = f32[N] reduce-window(x, zero), window={size=6 pad=5_0}, to_apply=add
                       y = f32[] reduce(running, zero), dimensions={0}, to_apply=max)"),
      "leak; values at y from x to y");
}

TEST(Check, BlamesAWindowThatReachesIntoThePadding) {
  EXPECT_EQ(Checked(R"(smooth = f32[N] reduce-window(x, zero), window={size=3 pad=1_1}, to_apply=add
                       masked = f32[N] select(real, smooth, zeros)
                       y = f32[] reduce(masked, zero), dimensions={0}, to_apply=add)"),
            "leak; values at smooth from x to y");
}

TEST(Check, BlamesTheReverseAndNotTheMaskedSumAfterIt) {
  EXPECT_EQ(Checked(R"(turned = f32[N] reverse(x), dimensions={0}
                       masked = f32[N] select(real, turned, zeros)
                       y = f32[] reduce(masked, zero), dimensions={0}, to_apply=add)"),
            "leak; values at turned from x to y; bound at turned to y");
}

TEST(Check, BlamesALoopThatCarriesItsStatePastTheEnd) {
  EXPECT_EQ(
      Checked(R"(first = s32[] constant(0)  state = (s32[], f32[], f32[N]) tuple(first, zero, x)
                       scan = (s32[], f32[], f32[N]) while(state), condition=more, body=turn
                       last = f32[] get-tuple-element(scan), index=1  y = f32[] negate(last))"),
      "leak; values at scan from x to y");
}

TEST(Check, GroupsOutputsByTheirCause) {
  EXPECT_EQ(
      Checked(
          R"(sum = f32[] reduce(x, zero), dimensions={0}, to_apply=add  twice = f32[] add(sum, sum)
                       peak = f32[] reduce(x, zero), dimensions={0}, to_apply=max
                       all = (f32[], f32[], f32[]) tuple(sum, peak, twice))",
          kRagged, R"("a", "b", "c")"),
      "leak; values at sum from x to a,c; values at peak from x to b");
}

TEST(Check, AChangeInAnOutputsOwnPaddingIsNoFinding) {
  EXPECT_EQ(Checked("y = f32[N] negate(x)", kRagged, R"({"name": "y", "shape": ["n"]})"), "clean");
}

TEST(Check, PaddingThatNoShapeCutsOffIsFollowed) {
  constexpr absl::string_view kGather = R"(y = f32[3N] all-gather(share), dimensions={0}
      all = (f32[3N], f32[]) tuple(y, zero))";
  EXPECT_EQ(Checked(absl::StrCat("share = f32[N] log(x) ", kGather), kSplit, R"("y", "z")"),
            "clean");
  EXPECT_EQ(Checked(absl::StrCat(R"(sum = f32[] reduce(x, zero), dimensions={0}, to_apply=add
                                    sums = f32[N] broadcast(sum), dimensions={}
                                    share = f32[N] divide(x, sums) )",
                                 kGather),
                    kRagged, R"("y", "z")"),
            "leak; values at sum from x to y");
}

TEST(Check, NamedOpsMayGiveRowsWithoutAShape) {
  const auto checked = [](absl::string_view op) {
    return Summary(CheckText(absl::StrCat(
        R"({"replicas": 1, "dims": {"t": {"per_row": true}}, "outputs": ["y"],
            "inputs": [{"name": "x", "shape": [2, "t"], "value": [[1, 2, 3], [4]]}],
            "program": [{"name": "y", "inputs": ["x"], "op": ")",
        op, "\"}]}")));
  };
  EXPECT_EQ(checked("Log"), "clean");
  EXPECT_EQ(checked("Softmax"), "leak; values at y from x to y");
}

TEST(Check, NamesTheInputThatLeaksAmongThoseThatAreMasked) {
  std::string inputs;
  std::string program = R"({"name": "t0", "op": "Sum", "inputs": ["mask"]})";
  for (int i = 1; i <= 7; ++i) {
    absl::SubstituteAndAppend(&inputs, R"(, {"name": "x$0", "shape": [2, "t"], "random": {}})", i);
    absl::SubstituteAndAppend(&program, R"(,
        {"name": "k$0", "op": "Select", "inputs": ["real", "x$0", 0]},
        {"name": "s$0", "op": "Sum", "inputs": ["$2$0"]},
        {"name": "t$0", "op": "Add", "inputs": ["t$1", "s$0"]})",
                              i, i - 1, i == 5 ? "x" : "k");
  }
  EXPECT_EQ(Summary(CheckText(absl::Substitute(
                R"({"replicas": 1, "dims": {"t": {"per_row": {"value": [3, 1]}}},
                    "inputs": [{"name": "mask", "shape": [2, "t"], "fill": 1}$0], "outputs": ["t7"],
                    "program": [{"name": "real", "op": "Greater", "inputs": ["mask", 0]}, $1]})",
                inputs, program))),
            "leak; values at s5 from x5 to t7");
}

TEST(Check, AMaskByMultiplicationIsFragile) {
  EXPECT_EQ(Checked(R"(mask = f32[N] convert(real)  product = f32[N] multiply(x, mask)
                       y = f32[] reduce(product, zero), dimensions={0}, to_apply=add)"),
            "fragile; fragile at y from x to y");
}

TEST(Check, AMeanOverThePaddedSizeDependsOnTheBound) {
  EXPECT_EQ(Checked(R"(sum = f32[] reduce(kept, zero), dimensions={0}, to_apply=add
                       size = f32[] constant(N)  mean = f32[] divide(sum, size)  y = f32[] negate(mean))"),
            "leak; bound at mean to y");
}

TEST(Check, AMeanOfMeansDependsOnTheSplit) {
  EXPECT_EQ(
      Checked(
          R"(sum = f32[] reduce(kept, zero), dimensions={0}, to_apply=add  mean = f32[] divide(sum, count)
                       means = f32[] all-reduce(mean), to_apply=add  y = f32[] negate(means))",
          kSplit),
      "leak; split at mean to y");
}

TEST(Check, RandomRowsMoveWithTheOthers) {
  EXPECT_EQ(Summary(CheckText(R"({"replicas": 2, "outputs": ["all", "noisy"],
      "inputs": [{"name": "x", "shape": ["n"], "split": [1, 2, 3, 4, 5]},
                 {"name": "noise", "shape": ["n"], "random": {}}],
      "program": [{"name": "sum", "op": "Sum", "inputs": ["x"]},
                  {"name": "all", "op": "CrossReplicaSum", "inputs": ["sum"]},
                  {"name": "drawn", "op": "Sum", "inputs": ["noise"]},
                  {"name": "noisy", "op": "CrossReplicaSum", "inputs": ["drawn"]}]})")),
            "clean");
}

TEST(Check, RoundingThatIsAmplifiedIsNoLeak) {
  // The total is 0 but for rounding, which depends on the order; then it is scaled up as Adam
  // would.
  EXPECT_EQ(Checked(R"(sum = f32[] reduce(kept, zero), dimensions={0}, to_apply=add
                       total = f32[] all-reduce(sum), to_apply=add  gain = f32[] constant(1e4)
                       y = f32[] multiply(total, gain))",
                    R"("split": [0.1, 7.3, -0.1, 900.7, 0.013, -7.3, -900.7, -0.013])"),
            "clean");
}

TEST(Check, NamesWhereAndOnWhichReplicaNanIsMade) {
  EXPECT_EQ(
      Checked(
          R"(sum = f32[] reduce(kept, zero), dimensions={0}, to_apply=add  mean = f32[] divide(sum, count)
                       y = f32[] all-reduce(mean), to_apply=add)",
          R"("per_replica": [[1, 2], [3], []])"),
      "leak; nan at mean to y on 2");
}

TEST(Check, EachNanHasItsOwnReplica) {
  EXPECT_EQ(Checked(R"(sum = f32[] reduce(kept, zero), dimensions={0}, to_apply=add
                       mean = f32[] divide(sum, count)  root = f32[] sqrt(sum)
                       y = (f32[], f32[]) all-reduce(mean, root), to_apply=add)",
                    R"("per_replica": [[1, 2], [-3], []])", R"("a", "b")"),
            "leak; nan at mean to a on 2; nan at root to b on 1");
}

TEST(Check, RefusesAToleranceThatHidesEverything) {
  ExpectError(CheckText("{}", {}, {.tolerance = {.rtol = NAN}}), {"rtol"});
}

TEST(Check, TrustedPaddingIsLeftAlone) {
  EXPECT_EQ(Checked("y = f32[] reduce(x, zero), dimensions={0}, to_apply=add",
                    absl::StrCat(kRagged, R"(, "trust_padding": true)")),
            "clean");
}

TEST(Check, QuotesTheSourceLineAndSaysWhatItSkipped) {
  const absl::StatusOr<Scenario> scenario =
      LoadScenario(TPUSIM_SOURCE_DIR "/scenarios/leak/leaky.json", {});
  ASSERT_TRUE(scenario.ok()) << scenario.status();
  const absl::StatusOr<CheckResult> result = Check(*scenario, {}, {});
  ASSERT_TRUE(result.ok()) << result.status();
  ASSERT_EQ(result->findings.size(), 1);
  std::ostringstream text;
  Terminal terminal(text, text, {});
  PrintCheck(*result, *scenario, terminal);
  EXPECT_THAT(text.str(), HasSubstr("| attention = jax.nn.softmax(scores)\n"));
  EXPECT_THAT(CheckJson(*result, *scenario), HasSubstr("only one HLO file fits"));
}

}  // namespace
}  // namespace tpusim
