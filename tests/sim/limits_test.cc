// Limits, and what becomes of files when a command is refused, fails or is interrupted.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "sim/formats/npy.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using testing::ElementsAre;
using testing::ExitedWithCode;
using testing::HasSubstr;
using testing::StartsWith;
using testing::UnorderedElementsAre;
using Words = std::vector<std::string>;

// A scenario with a ragged input x, and these further members. Single quotes stand for double ones.
std::string With(absl::string_view members, absl::string_view more_inputs = "") {
  return absl::StrReplaceAll(
      absl::StrCat("{'expect': {}, 'inputs': [{'name': 'x', 'per_replica': [[1, 2], [3]]}",
                   more_inputs, "], ", members, "}"),
      {{"'", "\""}});
}

std::string Repeated(absl::string_view text, int count, absl::string_view separator = ",") {
  return absl::StrJoin(std::vector(count, text), separator);
}

class Limits : public ScratchFolder {
 protected:
  void ExpectRefusedBy(const Words& commands, absl::string_view scenario, const Words& words,
                       const Words& flags = {}) const {
    for (const std::string& command : commands) {
      SCOPED_TRACE(command);
      ExpectRefusal(Tpusim(command, scenario, flags), words);
    }
  }

  // `body` ends the entry computation, which has the parameter x.
  std::string WithHlo(absl::string_view computations, absl::string_view body) const {
    Write("m.hlo", absl::StrCat("HloModule m\n", computations,
                                "ENTRY e { x = f32[2] parameter(0)\n", body, "}"));
    return With("'program': {'hlo': 'm.hlo'}");
  }

  // Each computation calls the one before it, once or twice.
  std::string WithCalls(int depth, bool twice) const {
    std::string text = "c0 { p = f32[2] parameter(0)  ROOT r = f32[2] sine(p) }\n";
    for (int i = 0; i < depth; ++i) {
      const std::string first = twice ? absl::StrCat("call(p), to_apply=c", i) : "sine(p)";
      absl::StrAppendFormat(&text, "c%d { p = f32[2] parameter(0)\n q = f32[2] %s\n", i + 1, first);
      absl::StrAppendFormat(&text, "ROOT r = f32[2] call(q), to_apply=c%d }\n", i);
    }
    return WithHlo(text, absl::StrCat("ROOT y = f32[2] call(x), to_apply=c", depth));
  }

  const Words all_ = {"run", "test", "inspect", "check", "estimate", "buckets"};
  const Words executing_ = {"run", "test", "check"};
};

TEST_F(Limits, RankAndDimensions) {
  const auto op = [](absl::string_view rest) {
    return With(absl::StrCat("'program': [{'name': 'y', 'inputs': ['x'], ", rest, "}]"));
  };
  const auto filled = [](absl::string_view shape) {
    return With("'steps': 1", absl::StrCat(", {'name': 'y', 'fill': 0, 'shape': [", shape, "]}"));
  };
  ExpectRefusedBy(all_, filled(Repeated("1", 33)), {"rank 33", "32"});
  ExpectRefusedBy(all_, op("'op': 'Reshape', 'shape': [-1," + Repeated("1", 32) + "]"),
                  {"rank 33"});
  ExpectRefusedBy(all_, filled("2147483648"), {"2147483648", "2147483647"});
  ExpectRefusedBy(all_, op("'op': 'Tile', 'multiples': [1073741824]"),
                  {"2147483648", "2147483647"});
  ExpectRefusedBy(all_, filled(Repeated("2000000000", 3)), {"too many elements"});
}

TEST_F(Limits, TextNestingAndInstructions) {
  ExpectRefusedBy(all_, std::string(300, '['), {"nesting", "256"});
  ExpectRefusedBy(all_, WithHlo("", "ROOT y = " + std::string(300, '(')), {"tuples", "256"});
  ExpectRefusedBy(all_, WithCalls(300, /*twice=*/false), {"calls", "256"});
  const std::string scenario = WithCalls(22, /*twice=*/true);
  ExpectRefusedBy(all_, scenario, {"20971519 instructions", "20000000"});
  std::filesystem::resize_file(Path("m.hlo"), kMaxTextBytes + 1);
  ExpectRefusedBy(all_, scenario, {"2147483649 bytes", "2.00 GiB"});
}

TEST_F(Limits, ReplicasAndSteps) {
  ExpectRefusedBy(all_, With("'replicas': 131073"), {"131073", "131072"});
  ExpectRefusedBy(all_, With("'steps': 100000001"), {"100000001", "100000000"});
  ExpectRefusedBy(all_, "{}", {"--replicas", "131072"}, {"--replicas", "131073"});
  ExpectRefusedBy(all_, "{}", {"--steps", "100000000"}, {"--steps", "1e9"});
}

TEST_F(Limits, Memory) {
  const Words flags = {"--max-memory", "1.5MiB"};
  const Words words = {"1.50 MiB", "--max-memory"};
  const std::string bytes = ", {'name': 'y', 'fill': 0, 'dtype': 'u8', 'shape': [100000]}";
  ExpectRefusedBy(executing_, With("'steps': 1", ", {'name': 'y', 'fill': 0, 'shape': [400000]}"),
                  words, flags);
  ExpectRefusedBy(
      executing_,
      With("'program': [{'name': 'y', 'op': 'Tile', 'inputs': ['x'], 'multiples': [1000000]}]"),
      words, flags);
  ExpectRefusedBy({"run", "test"}, With("'outputs': [{'name': 'y', 'collect': 'sum'}]", bytes),
                  words, flags);
  ExpectRefusedBy({"run", "test"},
                  With("'steps': 100000000, 'outputs': [{'name': 'x', 'collect': 'concat'}]"),
                  {"step 99:", "3.35 GiB", "--max-memory"});
  ExpectRefusedBy({"run", "test", "inspect", "check", "estimate"},
                  With("'description': [" + Repeated("0", 50'000) + "]"), words, flags);
}

TEST_F(Limits, LoopIterations) {
  const std::string scenario =
      WithHlo(R"(always { p = f32[2] parameter(0)  ROOT t = pred[] constant(true) }
                 twice { p = f32[2] parameter(0)  ROOT q = f32[2] add(p, p) })",
              "ROOT w = f32[2] while(x), condition=always, body=twice");
  ExpectRefusedBy(executing_, scenario, {"1000", "--max-iterations"}, {"--max-iterations", "1000"});
}

TEST_F(Limits, NumbersInJson) {
  ExpectRefusedBy({"run", "inspect"}, With("'steps': 100000000"), {"800000000 numbers"},
                  {"--json"});
  ExpectRefusedBy(
      {"run"},
      With("'steps': 100000, 'outputs': ['y']", ", {'name': 'y', 'fill': 0, 'shape': [1000]}"),
      {"200900000", "--select"}, {"--json", "--all-steps"});
}

using Destinations = ScratchFolder;

TEST_F(Destinations, AnInputIsNeverOverwritten) {
  ASSERT_OK(WriteNpy(Path("y.npy"), Tensor::Scalar(DType::kF32, 7.0)));
  const std::string data = Read("y.npy");
  const std::string scenario = With("'outputs': [{'name': 'y', 'collect': 'concat'}]",
                                    ", {'name': 'y', 'value': {'file': 'y.npy'}}");
  std::filesystem::create_symlink("y.npy", Path("link"));
  for (const auto& [command, flag] : {std::pair("run", "--trace"),
                                      {"run", "--report"},
                                      {"test", "--junit"},
                                      {"check", "--report"},
                                      {"estimate", "--report"},
                                      {"buckets", "--report"}}) {
    for (const char* input : {"./s.json", "link"}) {
      ExpectRefusal(Tpusim(command, scenario, {flag, Path(input)}), {input, "not overwritten"});
    }
  }
  ExpectRefusal(Tpusim("run", scenario, {"--save", Path("")}), {"y.npy", "not overwritten"});
  ExpectRefusal(Tpusim("test", scenario, {"--junit", Write("t.json", scenario)}), {"t.json"});
  EXPECT_EQ(Read("y.npy"), data);
  EXPECT_EQ(Read("s.json"), scenario);
  EXPECT_EQ(Read("t.json"), scenario);
}

TEST_F(Destinations, AreCheckedBeforeTheRun) {
  const auto endless = [](absl::string_view outputs) {
    return With(
        absl::StrCat("'steps': 100000000, 'outputs': ", outputs),
        ", {'name': 'x.1', 'value': 1}, {'name': '" + std::string(300, 'n') + "', 'value': 1}");
  };
  const Words save = {"--save", Path("")};
  ExpectRefusal(Tpusim("run", endless("['x', {'name': 'x.1', 'collect': 'sum'}]"), save),
                {"x.1.npy", "both"});
  ExpectRefusal(Tpusim("run", endless("['" + std::string(300, 'n') + "']"), save), {"too long"});
  std::filesystem::create_directory(Path("x.1.npy"));
  ExpectRefusal(Tpusim("run", endless("['x']"), save), {"x.1.npy", "directory"});
  ExpectRefusal(Tpusim("run", endless("[]"), {"--trace", Path("t"), "--report", Path("./t")}),
                {"a file each"});
  ExpectRefusal(Tpusim("run", endless("[]"), {"--save", ""}), {"--save", "empty"});
}

// Runs the whole program in a child process, with an old trace in its way.
class ProcessDeathTest : public ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    Write("s.json", With("'outputs': ['x', 'y']", ", {'name': 'y', 'fill': 0, 'shape': [9999]}"));
    Write("trace", "old");
  }

  [[noreturn]] void Run(Words flags) const {
    flags.insert(flags.begin(), {"run", Path("s.json")});
    std::_Exit(Main(flags));
  }
  [[noreturn]] void TraceForEver() const {
    Run({"--trace", Path("trace"), "--steps", "100000000", "--all-steps"});
  }

  static void PrintTo(const std::string& path) {
    dup2(open(path.c_str(), O_WRONLY | O_APPEND), STDOUT_FILENO);
  }
  static void FillDiskAt(rlim_t bytes) {
    const rlimit limit = {bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    PrintTo("/dev/null");
  }
  static void PrintToClosedPipe() {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    dup2(ends[1], STDOUT_FILENO);
    close(ends[0]);
  }
  void SignalOnceThereIsADraft(int signal) const {
    std::signal(signal, SIG_DFL);
    PrintTo("/dev/null");
    std::thread([this, signal] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      while (Listing().size() == 2) std::this_thread::yield();
      kill(getpid(), signal);
    }).detach();
  }

  void ExpectNothingChanged() const {
    EXPECT_THAT(Listing(), UnorderedElementsAre("s.json", "trace"));
    EXPECT_EQ(Read("trace"), "old");
  }
};

TEST_F(ProcessDeathTest, ASignalLeavesTheOldFileAndNoDraft) {
  for (int signal : {SIGINT, SIGTERM, SIGHUP}) {
    EXPECT_EXIT((SignalOnceThereIsADraft(signal), TraceForEver()), ExitedWithCode(128 + signal),
                "");
    ExpectNothingChanged();
  }
}

TEST_F(ProcessDeathTest, AFailedWriteEndsTheRun) {
  EXPECT_EXIT((FillDiskAt(10'000), TraceForEver()), ExitedWithCode(2), "trace: cannot write");
  EXPECT_EXIT((PrintTo("/dev/full"), TraceForEver()), ExitedWithCode(2), "standard output");
  EXPECT_EXIT((close(STDOUT_FILENO), TraceForEver()), ExitedWithCode(2), "standard output");
  EXPECT_EXIT((PrintToClosedPipe(), TraceForEver()), ExitedWithCode(128 + SIGPIPE), "^$");
  ExpectNothingChanged();
}

TEST_F(ProcessDeathTest, AFullDiskLeavesNoMixOfSavedRuns) {
  ASSERT_OK(PrepareFolder(Path("out")));
  Write("out/x.0.npy", "old");
  EXPECT_EXIT((FillDiskAt(10'000), Run({"--save", Path("out")})), ExitedWithCode(2), "y.0.npy");
  EXPECT_THAT(Listing("out"), ElementsAre("x.0.npy"));
  EXPECT_EQ(Read("out/x.0.npy"), "old");
}

TEST_F(ProcessDeathTest, MemoryThatRunsOutWhereNothingCatchesIsNoCrash) {
  const auto fail_while_writing = [&] {
    PrintTo("/dev/null");
    Main({"--version"});
    const AtomicFile draft = AtomicFile::Create(Path("trace")).value();
    std::thread([] { throw std::bad_alloc(); }).join();
  };
  EXPECT_EXIT(fail_while_writing(), ExitedWithCode(2), "out of memory");
  ExpectNothingChanged();
}

TEST_F(ProcessDeathTest, TheFileBehindStandardOutputIsNotReplaced) {
  EXPECT_EXIT((PrintTo(Path("trace")), Run({"--trace", "/dev/stdout"})), ExitedWithCode(0), "");
  EXPECT_THAT(Read("trace"), StartsWith(R"(old{"traceEvents")"));
  EXPECT_THAT(Read("trace"), HasSubstr("1 compilation"));
}

}  // namespace
}  // namespace tpusim
