// run, test and inspect as a user sees them.
#include "absl/strings/str_replace.h"
#include "sim/formats/npy.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAre;
using Commands = ScratchFolder;

std::string Doubling(absl::string_view expect = "{}", absl::string_view name = "y") {
  return absl::StrReplaceAll(R"({"inputs": [{"name": "x", "per_replica": [[1, 2, 3], [4]]}],
    "program": [{"name": "NAME", "op": "Mul", "inputs": ["x", 2]}],
    "outputs": [{"name": "NAME", "collect": "concat"}, "x"], "expect": EXPECT})",
                             {{"NAME", name}, {"EXPECT", expect}});
}

TEST_F(Commands, RunPrintsOneJsonObject) {
  const Ending ending = Tpusim("run", Doubling(), {"--json", "--select", "y", "--steps", "2"});
  ASSERT_OK_AND_ASSIGN(const Json json, Json::Parse(ending.out));
  EXPECT_EQ(json.GetInt("compilations", 0).value(), 1);
  const std::vector<Json> steps = json.Get("steps")->Items().value();
  ASSERT_EQ(steps.size(), 2);
  EXPECT_FALSE(steps[0].Find("outputs"));
  EXPECT_THAT(
      ending.out,
      AllOf(HasSubstr(R"("real_sizes": [[3], [1]])"),
            HasSubstr(R"("outputs": {"y": [{"dtype": "f32", "shape": [3], "data": [2, 4, 6]}, )"
                      R"({"dtype": "f32", "shape": [1], "data": [8]}]})")));
}

TEST_F(Commands, AnErrorLeavesNothingOrWholeJsonOnStandardOutput) {
  const auto failing_at = [](int step) {
    std::string sizes;
    for (int i = 0; i < step; ++i) sizes += "[1], ";
    return absl::StrCat(R"({"dims": {"n": {"pad_to": 2, "sizes": [)", sizes,
                        R"([3]]}}, "inputs": [{"name": "x", "fill": 1, "shape": ["n"]}]})");
  };
  EXPECT_EQ(Tpusim("run", failing_at(2), {"--json"}).out, "");
  const Ending late = Tpusim("run", failing_at(10000), {"--json"});
  EXPECT_EQ(late.status, 2);
  EXPECT_THAT(Json::Parse(late.out)->GetString("error").value(), HasSubstr("step 10000"));
}

TEST_F(Commands, NamesStayTextInFilesAndOnTheTerminal) {
  const Ending ending = Tpusim("run", Doubling("{}", R"(../\u001b)"), {"--save", Path("out")});
  EXPECT_THAT(ending.out, AllOf(HasSubstr("../\\x1b"), HasSubstr("default precision")));
  EXPECT_THAT(Listing("out"), UnorderedElementsAre("%2E.%2F%1B.0.npy", "%2E.%2F%1B.1.npy",
                                                   "%2E.%2F%1B.npy", "x.0.npy", "x.1.npy"));
  EXPECT_EQ(NestedText(ParseNpy(*ReadBytes(Path("out/%2E.%2F%1B.npy"))).value(), "[]"),
            "[2, 4, 6, 8]");
}

TEST_F(Commands, BadFlagsAndDestinationsAreRefusedBeforeTheRun) {
  ExpectRefusal(
      Tpusim("run", Doubling(), {"--steps", "100000000", "--save", Write("file", "") + "/out"}),
      {"file/out"});
  ExpectRefusal(Tpusim("test", Doubling(), {"--junit", Path("absent/r.xml")}), {"absent/r.xml"});
  ExpectRefusal(Tpusim("run", Doubling(), {"--select", "yy"}), {"did you mean 'y'"});
  ExpectRefusal(Tpusim("run", Doubling(), {"--threads", "0"}), {"--threads"});
  ExpectRefusal(Tpusim("run", Doubling(), {"--step", "3"}), {"did you mean '--steps'"});
  ExpectRefusal(Tpusim("run", Doubling(), {"--max-memory", "lots"}), {"'lots'", "GiB"});
  ExpectRefusal(Tpusim("check", Doubling(), {"--rtol", "nan"}), {"--rtol"});
  ExpectRefusal(Tpusim("run", "HloModule m"), {"HLO, not a scenario"});
  ExpectRefusal(Tpusim("run", Doubling(), {"--select", "a\nb"}), {"'a\\x0ab'"});
  EXPECT_THAT(Tpusim("run", Doubling(), {"--steps", "010"}).out, HasSubstr("10 steps"));
  EXPECT_THAT(Tpusim({"help", "run"}).out, HasSubstr("--all-steps"));
  ExpectRefusal(Tpusim({"rnu"}), {"did you mean 'run'"});
}

TEST_F(Commands, EveryKindOfExpectationCanFail) {
  for (
      const char* expect : {
          R"({"padding_map": []})",
          R"({"real_sizes": [[3], [2]]})",
          R"({"padded_shapes": {"x": [4]}})",
          R"({"compilations": 2})",
          R"({"collected": {"y": [2, 4, 6]}})",
          R"({"outputs": {"y": {"value": [2, 4, 6]}}})",
          R"({"outputs": {"y": {"per_replica": [[2, 4, 6]]}}})",
          R"({"outputs": {"y": {"per_replica": [[2, 4, 6], [8.001]]}}})",
          R"({"outputs": {"y": {"per_replica": [[2, 4, 6], ["nan"]]}}})",
          R"({"outputs": {"y": {"per_replica": [[2, 4, 6], {"dtype": "s32", "shape": [1], "data": [8]}]}}})",
          R"({"fits": false})",
          R"({"verdict": "leak"})",
      }) {
    EXPECT_EQ(Tpusim("test", Doubling(expect)).status, 1) << expect;
    EXPECT_THAT(Tpusim({"test", Path("s.json"), "--update"}).out, HasSubstr("1 updated")) << expect;
    EXPECT_THAT(Tpusim({"test", Path("s.json")}).out, HasSubstr("1 passed")) << Read("s.json");
  }
  EXPECT_EQ(
      Tpusim("test", Doubling(R"({"rtol": 0.01, "collected": {"y": [2, 4, 6, 8.001]}})")).status,
      0);
  ExpectRefusal(Tpusim("test", Doubling(R"({"outputs": {"yy": {"value": 1}}})")), {"'yy'"});
}

TEST_F(Commands, AnExpectedErrorMustHappenWithItsWords) {
  EXPECT_EQ(Tpusim("test", Doubling(R"({"error": []})")).status, 1);
  EXPECT_EQ(Tpusim("test", R"({"steps": 0, "expect": {"error": ["STEPS"]}})").status, 0);
  EXPECT_EQ(Tpusim("test", R"({"steps": 0, "expect": {"error": ["tpusim-"]}})").status, 1);
}

TEST_F(Commands, UpdateRewritesOnlyTheWrongNumbers) {
  const std::string expect =
      "{\"collected\": {\"y\": [2.0000001, // kept\r\n  WRONG /* too */,6, 8e0]}}";
  const auto with = [&](const char* number) {
    return "\xEF\xBB\xBF" + Doubling(absl::StrReplaceAll(expect, {{"WRONG", number}}));
  };
  const Ending ending = Tpusim("test", with("-5.5"), {"--update"});
  EXPECT_THAT(ending.out,
              HasSubstr("expect.collected.y is 4 at [1], expected -5.5 (default precision)"));
  EXPECT_EQ(Read("s.json"), with("4"));
}

TEST_F(Commands, UpdateKeepsUtf16) {
  const auto wide = [](const char* expect) {
    return EncodedLike("\xFF\xFE", "\uFEFF// é\r\n" + Doubling(expect)).value();
  };
  EXPECT_EQ(Tpusim("test", wide(R"({"compilations": 22})"), {"--update"}).status, 0);
  EXPECT_EQ(ReadBytes(Path("s.json"))->view(), wide(R"({"compilations": 1})"));
}

TEST_F(Commands, UpdateRecordsNeitherAnErrorNorALeak) {
  Write("m.hlo", R"(HloModule m
    ENTRY main { x = f32[2] parameter(0)  ROOT last = f32[1] slice(x), slice={[1:2]} })");
  for (const char* scenario :
       {R"({"inputs": [{"name": "x", "per_replica": [[1], [1, 2]]}], "program": {"hlo": "m.hlo"},
            "expect": {"verdict": "clean", "compilations": 5}})",
        R"({"inputs": [{"name": "x", "per_replica": [[1], [1, 2, 3]]}], "program": {"hlo": "m.hlo"},
            "expect": {"compilations": 5}})"}) {
    EXPECT_EQ(Tpusim("test", scenario, {"--update"}).status, 1);
    EXPECT_EQ(Read("s.json"), scenario);
  }
}

TEST_F(Commands, UpdateDoesNotWriteAHugeTensor) {
  const std::string scenario = R"({"inputs": [{"name": "x", "fill": 1, "shape": [2000000000, 0]}],
    "outputs": ["x"], "expect": {"outputs": {"x": {"value": 1}}}})";
  EXPECT_EQ(Tpusim("test", scenario, {"--update"}).status, 1);
  EXPECT_EQ(Read("s.json"), scenario);
}

TEST_F(Commands, TestSearchesFoldersAndWritesJUnit) {
  Write("graph.json", R"({"node": []})");
  Write("plain.json", R"({"inputs": []})");
  ExpectRefusal(Tpusim({"test", Path("")}), {"nothing to test"});
  Write("<a&\x01>.json", Doubling(R"({"compilations": 2})"));
  Write("good.json", Doubling());
  EXPECT_EQ(Tpusim({"test", Path(""), "--junit", Path("r.xml")}).status, 1);
  EXPECT_THAT(Read("r.xml"), AllOf(HasSubstr(R"(tests="3" failures="1" errors="0" skipped="1")"),
                                   HasSubstr("&lt;a&amp;\\x01&gt;.json"), Not(HasSubstr("graph"))));
  Write("cut.json", "{");
  ExpectRefusal(Tpusim({"test", Path("")}), {"cut.json", "line 1"});
}

TEST_F(Commands, InspectNeedsOnlyShapes) {
  const std::string scenario = R"({"dims": {"n": {"sizes": [[1000000, 500000], [1000000, 0]]}},
    "inputs": [{"name": "x", "shape": ["n", 1000000]}], "outputs": ["x"]})";
  EXPECT_THAT(Tpusim("inspect", scenario).out,
              AllOf(HasSubstr("Step 0: compilation 1, 25.0% waste"), HasSubstr("[0,0,1]"),
                    HasSubstr("Step 1: cache hit"), HasSubstr("[1000000,1000000] [0,1000000]")));
  EXPECT_THAT(Tpusim("inspect", scenario, {"--hlo"}).out, HasSubstr("set-dimension-size"));
}

}  // namespace
}  // namespace tpusim
