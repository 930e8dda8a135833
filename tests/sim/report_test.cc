#include <map>

#include "absl/strings/str_replace.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using ::testing::HasSubstr;

constexpr absl::string_view kScenario = R"({
  "dims": {"n": {"sizes": [[3, 1], [7, 5], [2, 4]], "pad_to": {"buckets": [4, 8]}}},
  "inputs": [{"name": "</script><b>\u001b", "shape": ["n"], "random": {}}],
  "program": [{"name": "<i>{{script}}", "op": "Sum", "inputs": ["</script><b>\u001b"]},
              {"name": "all", "op": "CrossReplicaSum", "inputs": ["<i>{{script}}"]}],
  "outputs": ["all"]})";

// Its loop runs to the real size. A source and the names hold markup.
constexpr absl::string_view kLoop = R"(
more { s = (s32[], s32[], f32[8]) parameter(0)  i = s32[] get-tuple-element(s), index=0
       n = s32[] get-tuple-element(s), index=1  ROOT go = pred[] compare(i, n), direction=LT }
turn { s = (s32[], s32[], f32[8]) parameter(0)  i = s32[] get-tuple-element(s), index=0
       n = s32[] get-tuple-element(s), index=1  v = f32[8] get-tuple-element(s), index=2
       one = s32[] constant(1)  next = s32[] add(i, one)
       turned = f32[8] reverse(v), dimensions={0},
           metadata={source_file="</script><b>\033[2J.py" source_line=1}
       ROOT t = (s32[], s32[], f32[8]) tuple(next, n, turned) }
ENTRY main { x = f32[8] parameter(0)  n = s32[] parameter(1)  zero = s32[] constant(0)
       s = (s32[], s32[], f32[8]) tuple(zero, n, x)
       w = (s32[], s32[], f32[8]) while(s), condition=more, body=turn
       ROOT y = f32[8] get-tuple-element(w), index=2 })";

constexpr absl::string_view kLoopScenario = R"({
  "inputs": [{"name": "<i>\u001b", "shape": ["<b>\u0007"], "per_replica": [[1], [1, 2, 3]]}],
  "program": {"hlo": "loop.hlo"}, "outputs": [{"name": "<i>\r", "shape": ["<b>\u0007"]}]})";

constexpr const char* kStoredTrace = TPUSIM_SOURCE_DIR "/tests/sim/data/trace_format_1.json";

class RunFilesTest : public ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    Write("s.json", kScenario);
    Write("loop.hlo", kLoop);
    Write("loop.json", kLoopScenario);
  }

  // Returns both output streams.
  static std::string Run(const std::vector<std::string>& arguments, int status = 0) {
    const Ending ending = Tpusim(arguments);
    EXPECT_EQ(ending.status, status) << ending.err;
    return ending.out + ending.err;
  }
};

TEST_F(RunFilesTest, ATraceInspectsLikeItsScenario) {
  Run({"run", Path("s.json"), "--trace", Path("t.json")});
  EXPECT_THAT(Run({"inspect", Path("t.json")}), HasSubstr("2 compilations"));
  EXPECT_EQ(Run({"inspect", Path("t.json")}), Run({"inspect", Path("s.json")}));
  EXPECT_EQ(Run({"inspect", Path("t.json"), "--json"}), Run({"inspect", Path("s.json"), "--json"}));

  Write("other.json", R"({"traceEvents": []})");
  EXPECT_THAT(Run({"inspect", Path("other.json")}, 2), HasSubstr("not written by"));
}

TEST_F(RunFilesTest, AStoredTraceStillOpens) {
  EXPECT_EQ(absl::StrReplaceAll(Run({"inspect", kStoredTrace, "--json"}), {{" ", ""}}),
            R"({"format":1,"tpu":"v5e-4","replicas":2,"precision":"default","steps":[)"
            R"({"step":0,"padding_map":[[0,0,1]],"padded_shapes":{"x":[4,2]},)"
            R"("real_sizes":[[3],[1]],"cache_hit":false,"waste":0.5},)"
            R"({"step":1,"padding_map":[[0,0,1]],"padded_shapes":{"x":[8,2]},)"
            R"("real_sizes":[[7],[0]],"cache_hit":false,"waste":0.5625}],)"
            R"("compilations":2,"waste":0.5416666666666667})"
            "\n");
}

TEST_F(RunFilesTest, ADamagedTraceIsRefused) {
  for (const auto& [good, bad, cause] :
       {std::tuple{"[[3], [1]]", "[[3]]", "each of 2 replicas"},
        {"[[3], [1]]", "[[3], [5]]", "5 is above the padded size of 4"},
        {"[[3], [1]]", "[[3], []]", "one size for each"},
        {R"("waste": 0.5,)", R"("waste":"nan",)", "from 0 to 1"},
        {R"("format": 1)", R"("format": 2)", "newer tpusim"},
        {R"("cat": "padding")", R"("cat": "other")", "lost its 'pad' spans"}}) {
    const std::string text = absl::StrReplaceAll(*ReadText(kStoredTrace), {{good, bad}});
    ExpectRefusal(Tpusim({"inspect", Write("t.json", text)}), {"t.json", cause});
  }
}

TEST_F(RunFilesTest, ATraceCountsALoopToARealSizeAsEstimateDoes) {
  Run({"run", Path("loop.json"), "--trace", Path("t.json")});
  EXPECT_THAT(Run({"estimate", Path("loop.json"), "--json"}), HasSubstr(R"("trips": 8)"));
  EXPECT_THAT(Read("t.json"), HasSubstr(R"("trips": 8)"));
}

TEST_F(RunFilesTest, ATraceHasEachKindOfSpanInOrder) {
  Run({"run", Path("s.json"), "--trace", Path("t.json")});
  ASSERT_OK_AND_ASSIGN(const Json trace, Json::Load(Path("t.json")));
  ASSERT_OK_AND_ASSIGN(const std::vector<Json> events, trace.Get("traceEvents")->Items());
  std::map<std::string, int> counts;
  std::map<int64_t, double> busy_until;
  for (const Json& event : events) {
    if (!event.Find("cat")) continue;
    const std::string category = *event.GetString("cat");
    ++counts[category];
    const double start = *event.Get("ts")->AsDouble();
    double& until = busy_until[*event.GetInt("tid", 0)];
    EXPECT_GE(start + 1e-6, until) << category;
    if (category != "step") until = start + *event.Get("dur")->AsDouble();
  }
  EXPECT_EQ(busy_until.size(), 5);  // The host, and two cores with their transfers.
  EXPECT_EQ(counts, (std::map<std::string, int>{{"collective", 6},
                                                {"compilation", 2},
                                                {"op", 6},
                                                {"padding", 3},
                                                {"step", 6},
                                                {"transfer", 3},
                                                {"wait", 9}}));
}

TEST_F(RunFilesTest, AnEstimatesTraceShowsWhatOverlaps) {
  Write("two.hlo", R"(HloModule m, replica_count=2
    ENTRY main { x = f32[4096,4096] parameter(0)
      sent = f32[4096,4096] collective-permute(x), source_target_pairs={{0,1}}
      y = f32[4096,4096] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT both = (f32[4096,4096], f32[4096,4096]) tuple(sent, y) })");
  Run({"estimate", Path("two.hlo"), "--trace", Path("t.json")});
  ASSERT_OK_AND_ASSIGN(const Json trace, Json::Load(Path("t.json")));
  ASSERT_OK_AND_ASSIGN(const std::vector<Json> events, trace.Get("traceEvents")->Items());
  std::map<std::string, std::pair<double, double>> spans;
  for (const Json& event : events) {
    if (!event.Find("cat")) continue;
    const double start = *event.Get("ts")->AsDouble();
    spans[*event.GetString("name")] = {start, start + *event.Get("dur")->AsDouble()};
  }
  EXPECT_LE(spans.at("sent").first, spans.at("y").first);
  EXPECT_LT(spans.at("y").first, spans.at("sent").second);
  EXPECT_NEAR(spans.at("step").second, std::max(spans["sent"].second, spans["y"].second), 0.01);
  ExpectRefusal(Tpusim({"estimate", "--shape", "f32[3]", "--trace", Path("t.json")}), {"--trace"});
}

TEST_F(RunFilesTest, ALargePodIsSummarised) {
  Write("pod.json", R"({"tpu": "v5p-8192", "outputs": ["x"],
                                            "inputs": [{"name": "x", "value": 1}]})");
  Run({"run", Path("pod.json"), "--trace", Path("t.json")});
  EXPECT_THAT(Read("t.json"), HasSubstr("cores 31-4095"));
  EXPECT_LT(Read("t.json").size(), 50'000);
}

TEST_F(RunFilesTest, ReportsKeepNamesAsText) {
  for (const char* command : {"run", "check", "estimate"}) {
    for (const std::string scenario : {"s.json", "loop.json"}) {
      SCOPED_TRACE(command + (" " + scenario));
      const Ending ending = Tpusim({command, Path(scenario), "--report", Path("r.html")});
      EXPECT_EQ(ending.err, "");
      EXPECT_EQ(ending.out.find_first_of("\x1b\a\r"), std::string::npos) << ending.out;
      const std::string html = Read("r.html");
      EXPECT_THAT(html, HasSubstr("&lt;/script&gt;&lt;b&gt;\\x1b"));
      for (const char* raw : {"<b>", "<i>", "\x1b", "\a", " src=", " href="}) {
        EXPECT_EQ(html.find(raw), std::string::npos) << raw;
      }
      EXPECT_EQ(html.find("</script>"), html.rfind("</script>"));
    }
  }
}

TEST_F(RunFilesTest, ATraceKeepsNamesAsText) {
  Run({"run", Path("loop.json"), "--trace", Path("t.json")});
  EXPECT_THAT(Read("t.json"), HasSubstr(R"("source": "</script><b>\u001b[2J.py:1")"));
  const std::string shown = Run({"inspect", Path("t.json")});
  EXPECT_THAT(shown, HasSubstr("<i>\\x1b"));
  EXPECT_EQ(shown.find_first_of("\x1b\a"), std::string::npos);
}

TEST_F(RunFilesTest, AReportDrawsTheRealCells) {
  Run({"run", Path("s.json"), "--report", Path("r.html")});
  EXPECT_THAT(
      Read("r.html"),
      HasSubstr(
          R"(viewBox="0 0 4 1" preserveAspectRatio="none"><path class="real" d="M0 0h3v1H0z")"));
  EXPECT_THAT(Read("r.html"), HasSubstr("Chart.js v"));
  Run({"buckets", Path("s.json"), "--count", "2", "--report", Path("r.html")});
  EXPECT_THAT(Read("r.html"), HasSubstr("[4, 7]"));
}

TEST_F(RunFilesTest, AFailedRunLeavesTheOldFiles) {
  Write("old", "kept");
  Write("bad.json", R"({"dims": {"n": {"sizes": [[2], [9]], "pad_to": 4}},
    "inputs": [{"name": "x", "shape": ["n"], "fill": 1}], "outputs": ["x"]})");
  Run({"run", Path("bad.json"), "--trace", Path("old")}, 2);
  Run({"run", Path("bad.json"), "--report", Path("old")}, 2);
  EXPECT_EQ(Read("old"), "kept");
}

using HardwareFileTest = ScratchFolder;

TEST_F(HardwareFileTest, ABadOneIsRefusedWithItsPlace) {
  const std::string good = *ReadText(TPUSIM_SOURCE_DIR "/configs/v5e.json");
  for (const auto& [was, is, cause] :
       {std::tuple{"197e12", "0", "bf16_flops: expected a number from 1"},
        {"mxu_size", "mxu_sise", "did you mean 'mxu_size'"},
        {"[2, 4]", "[131072, 131072, 131072, 131072]", "more devices than the limit"},
        {"[2, 4]}", "[2, 4], \"wraps\": [true]}", "one entry for each axis"},
        {R"(: "v5e-8")", R"(: "big")", "no slice 'big'"}}) {
    const std::string file = Write("chip.json", absl::StrReplaceAll(good, {{was, is}}));
    ExpectRefusal(Tpusim({"estimate", "--shape", "f32[3]", "--tpu", file}), {"chip.json", cause});
  }
}

}  // namespace
}  // namespace tpusim
