// The command and the simulated slice behind the plug-in. python/tests/launch tests them with JAX.
#include "sim/launch/machine.h"
#include "sim/launch/summary.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Launch = ScratchFolder;

TEST_F(Launch, GivesTheCommandsStatusAndItsWordsAsTheyAre) {
  const std::string script = R"(printf '%s|' "$@" > "$0"; exit 42)";
  const Ending ending = Tpusim({"launch", "--summary", Path("s.json"), "--", "sh", "-c", script,
                                Path("words"), "[1,2]", "--tpu", "--", ""});
  EXPECT_EQ(ending.status, 42);
  EXPECT_EQ(Read("words"), "[1,2]|--tpu|--||");
  EXPECT_EQ(ending.out, "");
  EXPECT_THAT(ending.err, HasSubstr("compiled nothing for v5e-8"));
  EXPECT_THAT(Read("s.json"), HasSubstr(R"("functions": [])"));
  EXPECT_EQ(Tpusim({"launch", "--", "sh", "-c", "kill -9 $$"}).status, 128 + 9);
}

TEST_F(Launch, RefusesBadInputBeforeTheCommandRuns) {
  const auto launch = [&](const std::string& flag, const std::string& value) {
    return Tpusim({"launch", flag, value, "--", "touch", Path("ran")});
  };
  ExpectRefusal(launch("--tpu", "v5e-9"), {"--tpu", "v5e-9"});
  ExpectRefusal(launch("--summary", Path("missing/s.json")), {"missing/s.json"});
  ExpectRefusal(launch("--sumary", "s.json"), {"--summary"});
  EXPECT_THAT(Listing(), IsEmpty());
  ExpectRefusal(Tpusim({"launch", "python", "train.py"}), {"after '--'"});
  ExpectRefusal(Tpusim({"launch", "--", Path("missing")}), {"missing", "cannot run"});
  const std::string script = Write("train.py", "pass");
  ExpectRefusal(Tpusim({"launch", "--trace", script, "--", "python", script}), {"train.py"});
}

TEST(Recompilations, AreComparedWithTheMostSimilarOneOfTheSameFunction) {
  const auto compiled = [](const char* source, int64_t rows, int64_t length) {
    return Compilation{{"f", source, false, {{"x", "int32", {rows}}, {"y", "int32", {2, length}}}}};
  };
  const Compilation all[] = {compiled("a.py:1", 4, 10), compiled("a.py:1", 8, 90),
                             compiled("a.py:9", 1, 1), compiled("a.py:1", 4, 11)};
  const CalledCompilation called[] = {{&all[0], 50}, {&all[1], 1}, {&all[2], 1}, {&all[3], 50}};
  const std::vector<Recompilation> found = FindRecompilations(called);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].changes.size(), 2);
  EXPECT_THAT(found[1], FieldsAre(4, ElementsAre(FieldsAre("y", "int32[2,10]", "int32[2,11]"))));
  ASSERT_OK_AND_ASSIGN(const std::vector<BucketOffer> offers, OfferBuckets(called));
  ASSERT_EQ(offers.size(), 2);
  EXPECT_THAT(offers[1].dimensions, ElementsAre("y.shape[1]"));
  EXPECT_THAT(offers[1].buckets.sizes, ElementsAre(11, 90));
}

class SimulatedSlice : public ScratchFolder {
 protected:
  static std::unique_ptr<Machine> Start(const LaunchSettings& settings) {
    return Machine::Create(settings, {[] { return "train.py:1"; }, [] { return false; }}).value();
  }

  // Calls `count + 1, sum(a large array)` on one device, and reads both.
  static std::vector<int32_t> Step(Machine& machine, int32_t count) {
    constexpr const char* kStep = R"(
      add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }
      ENTRY step {
        count = s32[] parameter(0)
        one = s32[] constant(1)
        next = s32[] add(count, one)
        large = s32[1000000] broadcast(count), dimensions={}
        sum = s32[] reduce(large, one), dimensions={0}, to_apply=add
        ROOT both = (s32[], s32[]) tuple(next, sum)
      })";
    const auto program = machine.Compile({{"step"}, kStep, 1, {{}}, {{}, {}}}).value();
    Device* const device = &machine.devices()[1];
    const HostArray host{{DType::kS32, {}}, reinterpret_cast<const std::byte*>(&count)};
    const auto input = machine.Put(host, *device, MemoryKind::kDevice).value();
    const auto argument = [&](int64_t, int64_t) -> DeviceArray& { return *input; };
    std::vector<int32_t> values;
    const auto results = machine.Execute({*program, {&device, 1}, argument}).value();
    for (const Machine::NewArray& result : results) {
      EXPECT_EQ(machine.Read(*result, reinterpret_cast<std::byte*>(&values.emplace_back())),
                absl::OkStatus());
    }
    return values;
  }
};

TEST_F(SimulatedSlice, AddsUpTheJournalsOfSeveralProcesses) {
  LaunchSettings settings{.folder = Path(""), .tpu = "v5e-4"};
  const std::unique_ptr<Machine> real = Start(settings);
  settings.dry_run = true;
  const std::unique_ptr<Machine> dry = Start(settings);
  EXPECT_THAT(Step(*real, 2), ElementsAre(3, 2'000'001));
  EXPECT_THAT(Step(*dry, 2), ElementsAre(3, 0));
  EXPECT_EQ(real->UsageOf(real->devices()[1]).bytes, 0);

  const Journal journal = Journal::Load(Path(""));
  EXPECT_THAT(journal.reads, ElementsAre(FieldsAre("train.py:1", "s32[]")));
  ASSERT_OK_AND_ASSIGN(const LaunchSummary summary,
                       LaunchSummary::Of(settings, real->slice(), journal));
  ASSERT_EQ(summary.functions.size(), 1);
  EXPECT_EQ(summary.functions[0].calls, 2);
  EXPECT_EQ(summary.seconds, 2 * summary.functions[0].step_seconds);
}

}  // namespace
}  // namespace tpusim
