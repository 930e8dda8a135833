#include <filesystem>
#include <map>
#include <sstream>

#include "sim/cli/command_line.h"
#include "sim/formats/atomic_file.h"
#include "tests/support/status_matchers.h"

namespace tpusim {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr absl::string_view kScenario = R"({
  "dims": {"n": {"sizes": [[3, 1], [7, 5], [2, 4]], "pad_to": {"buckets": [4, 8]}}},
  "inputs": [{"name": "</script><b>\u001b", "shape": ["n"], "random": {}}],
  "program": [{"name": "<i>{{script}}", "op": "Sum", "inputs": ["</script><b>\u001b"]},
              {"name": "all", "op": "CrossReplicaSum", "inputs": ["<i>{{script}}"]}],
  "outputs": ["all"]})";

class RunFilesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    ASSERT_OK(WriteFile(Path("s.json"), kScenario));
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string Path(const char* name) const { return folder_ + "/" + name; }

  // Returns both output streams.
  static std::string Run(std::vector<std::string> arguments, int status = 0) {
    std::ostringstream out;
    Terminal terminal(out, out, {});
    EXPECT_EQ(RunCommandLine(std::move(arguments), {}, terminal), status) << out.str();
    return out.str();
  }

 private:
  std::string folder_ = ::testing::TempDir() + "tpusim_XXXXXX";
};

TEST_F(RunFilesTest, ATraceInspectsLikeItsScenario) {
  Run({"run", Path("s.json"), "--trace", Path("t.json")});
  EXPECT_THAT(Run({"inspect", Path("t.json")}), HasSubstr("2 compilations"));
  EXPECT_EQ(Run({"inspect", Path("t.json")}), Run({"inspect", Path("s.json")}));
  EXPECT_EQ(Run({"inspect", Path("t.json"), "--json"}), Run({"inspect", Path("s.json"), "--json"}));

  ASSERT_OK(WriteFile(Path("other.json"), R"({"traceEvents": []})"));
  EXPECT_THAT(Run({"inspect", Path("other.json")}, 2), HasSubstr("not written by"));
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
  EXPECT_EQ(busy_until.size(), 3);
  EXPECT_EQ(counts, (std::map<std::string, int>{{"collective", 6},
                                                {"compilation", 2},
                                                {"op", 6},
                                                {"padding", 3},
                                                {"step", 6},
                                                {"transfer", 3},
                                                {"wait", 9}}));
}

TEST_F(RunFilesTest, ALargePodIsSummarised) {
  ASSERT_OK(WriteFile(Path("pod.json"), R"({"tpu": "v5p-8192", "outputs": ["x"],
                                            "inputs": [{"name": "x", "value": 1}]})"));
  Run({"run", Path("pod.json"), "--trace", Path("t.json")});
  EXPECT_THAT(*ReadText(Path("t.json")), HasSubstr("cores 31-4095"));
  EXPECT_LT(ReadText(Path("t.json"))->size(), 50'000);
}

TEST_F(RunFilesTest, ReportsKeepNamesAsText) {
  for (const char* command : {"run", "check", "estimate"}) {
    Run({command, Path("s.json"), "--report", Path("r.html")});
    const std::string html = *ReadText(Path("r.html"));
    SCOPED_TRACE(command);
    EXPECT_THAT(html, HasSubstr("&lt;/script&gt;&lt;b&gt;\\x1b"));
    EXPECT_THAT(html, HasSubstr("Chart.js v"));
    for (const char* raw : {"<b>", "<i>", "\x1b", " src=", " href="}) {
      EXPECT_THAT(html, Not(HasSubstr(raw)));
    }
  }
}

TEST_F(RunFilesTest, AReportDrawsTheRealCells) {
  Run({"run", Path("s.json"), "--report", Path("r.html")});
  EXPECT_THAT(
      *ReadText(Path("r.html")),
      HasSubstr(
          R"(viewBox="0 0 4 1" preserveAspectRatio="none"><path class="real" d="M0 0h3v1H0z")"));
  Run({"buckets", Path("s.json"), "--count", "2", "--report", Path("r.html")});
  EXPECT_THAT(*ReadText(Path("r.html")), HasSubstr("[4, 7]"));
}

TEST_F(RunFilesTest, AFailedRunLeavesTheOldFiles) {
  ASSERT_OK(WriteFile(Path("old"), "kept"));
  ASSERT_OK(WriteFile(Path("bad.json"), R"({"dims": {"n": {"sizes": [[2], [9]], "pad_to": 4}},
    "inputs": [{"name": "x", "shape": ["n"], "fill": 1}], "outputs": ["x"]})"));
  Run({"run", Path("bad.json"), "--trace", Path("old")}, 2);
  Run({"run", Path("bad.json"), "--report", Path("old")}, 2);
  EXPECT_EQ(*ReadText(Path("old")), "kept");
}

}  // namespace
}  // namespace tpusim
