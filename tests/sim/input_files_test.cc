// What a run does to the files around it, and they to the run.
#include <fstream>

#include "sim/formats/npy.h"
#include "sim/run/simulation.h"
#include "sim/scenario/reader.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using testing::UnorderedElementsAre;

class MappedInput : public ScratchFolder {
 protected:
  static constexpr int64_t kBytes = 1 << 20;

  void WriteInput(char value) const {
    Write("x.npy", NpyHeader({DType::kU8, {kBytes}}) + std::string(kBytes, value));
  }

  // Runs two steps, with `change` between them.
  absl::StatusOr<RunResult> RunAround(const std::function<void()>& change) {
    WriteInput(1);
    std::filesystem::last_write_time(Path("x.npy"), {});
    const std::string path = Write("s.json", R"({"replicas": 1, "steps": 2,
      "inputs": [{"name": "x", "value": {"file": "x.npy"}}],
      "program": [{"name": "low", "op": "Min", "inputs": ["x"]}], "outputs": ["low", "x"]})");
    ASSIGN_OR_RETURN(const Scenario scenario, LoadScenario(path, {}));
    return Simulation(scenario, {}).RunAll([&](const StepSpec& spec, const Outputs&) {
      if (spec.step == 0) change();
      return absl::OkStatus();
    });
  }
};

TEST_F(MappedInput, OneThatIsOverwrittenOrCutShortIsAnError) {
  ExpectError(RunAround([&] { std::fstream(Path("x.npy")).seekp(1000).put(0); }),
              {"x.npy", "overwritten"});
  ExpectError(RunAround([&] { std::filesystem::resize_file(Path("x.npy"), 0); }),
              {"x.npy", "overwritten"});
}

TEST_F(MappedInput, OneThatIsReplacedByRenamingKeepsItsValues) {
  ASSERT_OK_AND_ASSIGN(const RunResult run, RunAround([&] { WriteInput(0); }));
  EXPECT_EQ(ToInt(run.outputs[0].on(0).at(0)), 1);
}

TEST_F(MappedInput, ResultsOutliveTheFile) {
  ASSERT_OK_AND_ASSIGN(const RunResult run, RunAround([] {}));
  std::filesystem::resize_file(Path("x.npy"), 0);
  EXPECT_EQ(ToInt(run.outputs[1].on(0).at(kBytes - 1)), 1);
}

class Saving : public ScratchFolder {
 protected:
  Ending Save(const std::string& replicas, const std::string& output = R"("x")") const {
    return Tpusim(
        "run",
        R"({"inputs": [{"name": "x", "shape": ["n"], "split": [1, 2, 3, 4]}], "outputs": [)" +
            output + "]}",
        {"--replicas", replicas, "--save", Path("out")});
  }

  // A header as NumPy writes it.
  void WriteForeign(const std::string& name) const {
    std::string header = NpyHeader({DType::kU8, {1, 1}});
    Write("out/" + name, header.replace(header.find("}  "), 3, ", }") + "a");
  }
};

TEST_F(Saving, RemovesAnEarlierRunsFilesAndNoOthers) {
  ASSERT_EQ(Save("4", R"({"name": "x", "collect": "concat"})").status, 0);
  WriteForeign("x.3.npy");
  WriteForeign("x.best.npy");
  ASSERT_EQ(Save("1").status, 0);
  EXPECT_THAT(Listing("out"), UnorderedElementsAre("x.0.npy", "x.3.npy", "x.best.npy"));
}

TEST_F(Saving, RefusesToMixWithAnotherProgramsReplicas) {
  std::filesystem::create_directory(Path("out"));
  WriteForeign("x.0.npy");
  WriteForeign("x.1.npy");
  ExpectRefusal(Save("1"), {"x.1.npy", "another folder"});
}

}  // namespace
}  // namespace tpusim
