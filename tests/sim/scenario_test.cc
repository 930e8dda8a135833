// The scenario format, from its JSON to the buffers that a program is given.
#include <cmath>

#include "absl/strings/str_replace.h"
#include "sim/formats/npy.h"
#include "sim/run/random.h"
#include "sim/run/simulation.h"
#include "sim/scenario/tensor_reader.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

class Scenarios : public ScratchFolder {
 protected:
  // Single quotes stand for double ones.
  static std::string Requoted(absl::string_view text) {
    return absl::StrReplaceAll(text, {{"'", "\""}});
  }

  void ExpectPasses(absl::string_view scenario) const {
    const Ending ending = Tpusim("test", Requoted(scenario));
    EXPECT_EQ(ending.status, 0) << ending.out << ending.err;
  }
  void ExpectRefused(absl::string_view scenario, const std::vector<std::string>& words,
                     const std::vector<std::string>& flags = {}) const {
    ExpectRefusal(Tpusim("run", Requoted(scenario), flags), words);
  }

  // A program that returns its parameters, which are called a, b, c...
  void WriteEcho(const std::string& file, const std::vector<std::string>& shapes) const {
    std::string body, types, names;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::string name(1, static_cast<char>('a' + i));
      absl::StrAppend(&body, name, ".1 = ", shapes[i], " parameter(", i, ")\n");
      absl::StrAppend(&types, i == 0 ? "" : ", ", shapes[i]);
      absl::StrAppend(&names, i == 0 ? "" : ", ", name, ".1");
    }
    Write(file, absl::StrCat("HloModule echo\nENTRY main {\n", body, "ROOT all = (", types,
                             ") tuple(", names, ")\n}"));
  }
};

TEST_F(Scenarios, EachPolicyRoundsTheLargestSizeUp) {
  ExpectPasses(R"({'dims': {'a': {'sizes': [5, 0]}, 'b': {'sizes': [5, 0], 'pad_to': 9},
      'c': {'sizes': [5, 0], 'pad_to': 'power_of_two'}, 'd': {'sizes': [5, 0], 'pad_to': {'multiple_of': 3}},
      'e': {'sizes': [5, 0], 'pad_to': {'buckets': [7, 4, 5]}}, 'f': {'sizes': [1, 0]}},
    'inputs': [{'name': 'x', 'fill': 1, 'shape': ['a', 'b', 'c', 'd', 'e', 'f']}],
    'expect': {'padded_shapes': {'x': [5, 9, 8, 6, 5, 2]}}})");
}

TEST_F(Scenarios, StaticHloSeesThePaddingAndThenTheSizes) {
  WriteEcho("m.hlo", {"s32[1,3]", "s32[1]"});
  ExpectPasses(R"({'inputs': [{'name': 'x', 'per_replica': [[1, 2], []], 'pad_value': -1}],
    'program': {'hlo': 'm.hlo'},
    'expect': {'outputs': {'out0': {'per_replica': [[[1, 2, -1]], [[-1, -1, -1]]]},
                           'out1': {'per_replica': [[2], [0]]}}}})");
}

TEST_F(Scenarios, InputsBindByNameAndBoundedParametersTakeRealSizes) {
  WriteEcho("m.hlo", {"f32[<=4]", "u8[]"});
  ExpectPasses(
      R"({'inputs': [{'name': 'b', 'value': 7}, {'name': 'a', 'per_replica': [[1], [2, 3]]}],
    'program': {'hlo': 'm.hlo'},
    'expect': {'outputs': {'out0': {'per_replica': [[1], [2, 3]]}, 'out1': {'value': 7}}}})");
}

TEST_F(Scenarios, TheSmallestFileThatFitsRuns) {
  WriteEcho("8.hlo", {"f32[8]"});
  WriteEcho("4.hlo", {"f32[4]"});
  const auto scenario = [](absl::string_view sizes, absl::string_view expect) {
    return absl::StrCat("{'dims': {'n': {'sizes': ", sizes,
                        "}}, 'inputs': [{'name': 'x', 'fill': 1, 'shape': ['n']}],",
                        "'program': {'hlo': ['8.hlo', '4.hlo']}, 'expect': ", expect, "}");
  };
  ExpectPasses(
      scenario("[[5], [3], [8], [4]]", "{'compilations': 2, 'padded_shapes': {'x': [4]}}"));
  ExpectRefused(scenario("[[5], [9]]", "{}"), {"step 1", "8.hlo", "real size 9", "bound of 8"});
}

TEST_F(Scenarios, RowsArePaddedOneByOneAndCutAgain) {
  WriteEcho("m.hlo", {"s32[3,3]", "s32[3]", "s32[3,3]"});
  ExpectPasses(R"({'replicas': 1, 'dims': {'t': {'per_row': {'split': [1, 2]}}},
    'inputs': [{'name': 'x', 'shape': ['n', 't'], 'split': [[1, 2, 3, 4], [5, 6, 7, 8]], 'pad_value': 9},
               {'name': 'l', 'size_of': 't'}, {'name': 'm', 'shape': ['n', 't'], 'fill': 1, 'pad_value': 4}],
    'program': {'hlo': 'm.hlo'}, 'outputs': ['x', 'l', {'name': 'm', 'shape': ['n', 't']}],
    'expect': {'outputs': {'x': {'value': [[1, 9, 9], [5, 6, 9], [9, 9, 9]]}, 'l': {'value': [1, 2, 0]},
                           'm': {'value': [[1, 0], [1, 1]]}}}})");
}

TEST_F(Scenarios, CollectedRowsOfDifferentLengthsEndInZeros) {
  ExpectPasses(R"({'replicas': 2, 'batch': 2, 'dims': {'t': {'per_row': true}},
    'inputs': [{'name': 'x', 'shape': ['n', 't'], 'split': [[1], [2, 3, 4], []], 'pad_value': 9}],
    'outputs': [{'name': 'x', 'shape': ['n', 't'], 'collect': 'concat'}],
    'expect': {'collected': {'x': [[1, 0, 0], [2, 3, 4], [0, 0, 0]]}}})");
}

TEST_F(Scenarios, ASplitAlongALaterAxisIsCollectedAlongIt) {
  ExpectPasses(
      R"({'replicas': 2, 'inputs': [{'name': 'x', 'shape': [2, 'n'], 'split': [[1, 2, 3], [4, 5, 6]]}],
    'outputs': [{'name': 'x', 'shape': [2, 'n'], 'collect': 'concat'}],
    'expect': {'real_sizes': [[2], [1]], 'collected': {'x': [[1, 2, 3], [4, 5, 6]]}}})");
}

TEST_F(Scenarios, AnEmptyListTakesItsOtherSizesFromElsewhere) {
  ExpectPasses(R"({'inputs': [{'name': 'x', 'shape': ['n', 'm'], 'per_replica': [[], [[1, 2]]]},
                              {'name': 'y', 'shape': ['m'], 'per_replica': [[1, 2, 3], [1, 2]]},
                              {'name': 'z', 'per_replica': [[], [[1, 2]]]}],
    'expect': {'real_sizes': [[0, 3, 3, 0], [1, 2, 2, 1]], 'padded_shapes': {'z': [2, 2]}}})");
}

TEST_F(Scenarios, SizesFromATableAreDealtInOrderAndStartAgain) {
  Write("l.csv", "id,Tokens\r\na,3\r\nb,1\r\nc,4\r\n");
  const std::string start =
      R"({'replicas': 2, 'dims': {'n': {'sizes': {'file': 'l.csv', 'column': 'tokens'}}},
    'inputs': [{'name': 'n', 'size_of': 'n'}], 'outputs': [{'name': 'n', 'collect': 'concat'}],)";
  ExpectPasses(start + "'expect': {'collected': {'n': [3, 1, 4, 0]}}}");
  ExpectPasses(start + "'steps': 3, 'expect': {'collected': {'n': [3, 1, 4, 0, 3, 1]}}}");
}

TEST_F(Scenarios, ACarriedValueMayGrow) {
  const std::string scenario = R"({'steps': 3, 'inputs': [{'name': 'x', 'per_replica': [[1], []]}],
    'program': [{'name': 'y', 'op': 'Concat', 'inputs': ['x', 'x'], 'axis': 0}], 'carry': {'x': 'y'},
    'expect': {'real_sizes': [[4], [0]], 'compilations': 2}})";
  ExpectPasses(scenario);
  EXPECT_THAT(Tpusim("inspect", Requoted(scenario)).out, testing::HasSubstr("[4] [0]"));
}

TEST_F(Scenarios, IntegersAreExact) {
  ExpectPasses(
      R"({'replicas': 1, 'inputs': [{'name': 'x', 'dtype': 'uint64', 'value': 18446744073709551615}],
    'outputs': ['x'], 'expect': {'outputs': {'x': {'value': 18446744073709551615}}}})");
  ExpectRefused("{'inputs': [{'name': 'x', 'dtype': 's64', 'value': -9223372036854775809}]}",
                {"s64 cannot hold"});
  ExpectRefused("{'inputs': [{'name': 'x', 'dtype': 's8', 'value': [[1], [1.5]]}]}",
                {"inputs[0] ('x').value[1][0]", "1.5"});
}

TEST_F(Scenarios, FilesGiveTheTypeAndAreConvertedToAStatedOne) {
  ASSERT_OK(WriteNpy(Path("a.npy"), Tensor::FromNumbers({DType::kS16, {1}}, {300.0}).value()));
  ExpectPasses(
      R"({'inputs': [{'name': 'x', 'per_replica': [[], {'file': 'a.npy'}]}], 'outputs': ['x'],
    'expect': {'outputs': {'x': {'per_replica': [[], {'dtype': 's16', 'shape': [1], 'data': [300]}]}}}})");
  ExpectRefused("{'inputs': [{'name': 'x', 'dtype': 'u8', 'value': {'file': 'a.npy'}}]}",
                {"u8 cannot hold 300"});
}

TEST(TensorReader, ConvertsEveryTypeAsASingleNumberWouldBe) {
  const Json file = Json::Parse(R"({"file": "a"})").value();
  constexpr int kTypes = kAllTypes.size();
  for (Number number : std::vector<Number>{0.0, -0.0, 1.0, 2.0, -1.0, 0.1, 128.0, 257.0, 65520.0,
                                           -0x1p31, 0x1p31, 1e39, -HUGE_VAL, std::nan(""),
                                           int64_t{9007199254740993}, ~uint64_t{0}}) {
    for (int pair = 0; pair < kTypes * kTypes; ++pair) {
      const auto to = static_cast<DType>(pair % kTypes);
      const auto stored = Tensor::FromNumbers({static_cast<DType>(pair / kTypes), {}}, {number});
      if (!stored.ok()) continue;
      const ReadOptions read{.tensors = {{"a", *stored}}};
      const absl::StatusOr<Block> got = TensorReader("", read).Read(file, to);
      const absl::StatusOr<Tensor> want = stored->ConvertChecked(to);
      ASSERT_EQ(got.status(), want.status());
      EXPECT_TRUE(!want.ok() || got->tensor == *want)
          << NumberText(number) << " as " << TypeName(to);
    }
  }
}

TEST_F(Scenarios, ContradictionsAreRefusedWithTheirPlace) {
  ExpectRefused("{'inputs': [{'name': 'x', 'per_replica': [1, 2]}]}",
                {"per_replica", "2 replicas", "--replicas"}, {"--replicas", "3"});
  ExpectRefused(R"({'inputs': [{'name': 'x', 'shape': ['n'], 'per_replica': [[1], [1]]},
                               {'name': 'y', 'shape': ['n'], 'per_replica': [[1], [1, 2]]}]})",
                {"('y')", "replica 1", "'n' has size 2, but 1", "('x')"});
  ExpectRefused("{'inputs': [{'name': 'x', 'value': [[1], [1, 2]]}]}", {"value[1]", "per_row"});
  ExpectRefused(absl::StrCat("{'inputs': [{'name': 'x', 'value': ", std::string(33, '['),
                             std::string(33, ']'), "}]}"),
                {"rank", "32"});
  ExpectRefused("{'inputs': [{'name': 'x', 'value': [[1], 2]}]}", {"value[1]", "expected a list"});
  ExpectRefused(
      "{'inputs': [{'name': 'x', 'fill': 1, 'shape': ['n']}], 'dims': {'n': {'pad_to': 4}}}",
      {"nothing gives", "'n'"});
  ExpectRefused(R"({'replicas': 1, 'dims': {'t': {'per_row': {'value': [3]}}},
                    'inputs': [{'name': 'x', 'shape': [1, 't'], 'value': [[1, 2]]}]})",
                {"row 0 has length 3", "only 2"});
  ExpectRefused(
      R"({'inputs': [{'name': 'x', 'per_replica': [1, 2]}], 'outputs': [{'name': 'x', 'collect': 'sum'}]})",
      {"'x'", "equal on all replicas"});
  ExpectRefused(R"({'inputs': [{'name': 'x', 'value': 1}], 'carry': {'x': 'y'},
                    'program': [{'name': 'y', 'op': 'Cast', 'inputs': ['x'], 'dtype': 's32'}]})",
                {"carry", "f32[]", "s32[]"});
}

TEST_F(Scenarios, ASecondResultCanBeCarried) {
  ExpectPasses(R"({'steps': 2, 'inputs': [{'name': 'x', 'dtype': 's32', 'value': [5, 9, 7]}],
    'program': [{'name': 'top', 'op': 'TopK', 'inputs': ['x'], 'k': 3}], 'carry': {'x': 'top:1'},
    'expect': {'outputs': {'top': {'value': [2, 1, 0]}}}})");
}

TEST_F(Scenarios, StridedSliceCountsFromTheRealEnd) {
  ExpectPasses(R"({'inputs': [{'name': 'x', 'per_replica': [[1, 2, 3, 4, 5], [6, 7]]}], 'program': [
      {'name': 'inner', 'op': 'StridedSlice', 'inputs': ['x'], 'begin': [-4], 'end': [-1], 'strides': [2]},
      {'name': 'back', 'op': 'StridedSlice', 'inputs': ['x'], 'begin': [3], 'end': [0], 'strides': [-1], 'end_mask': 1},
      {'name': 'last', 'op': 'StridedSlice', 'inputs': ['x'], 'begin': [0, 0, -1], 'end': [0, 0, 0],
       'new_axis_mask': 1, 'ellipsis_mask': 2, 'shrink_axis_mask': 4}],
    'expect': {'outputs': {'inner': {'per_replica': [[2, 4], [6]]}, 'last': {'per_replica': [[5], [7]]},
                           'back': {'per_replica': [[4, 3, 2, 1], [7, 6]]}}}})");
  ExpectRefused(R"({'inputs': [{'name': 'x', 'per_replica': [[1], []]}], 'program': [
      {'name': 'y', 'op': 'StridedSlice', 'inputs': ['x'], 'begin': [-1], 'end': [0], 'shrink_axis_mask': 1}]})",
                {"replica 1", "index -1", "size is 0"});
}

TEST_F(Scenarios, WhatIsTheSameEverywhereIsStoredOnceAndNotCopied) {
  ReadOptions read;
  read.tensors["w.npy"] = Tensor::FromNumbers({DType::kF32, {2}}, {1.0, 2.0}).value();
  ASSERT_OK_AND_ASSIGN(const Json root,
                       Json::Parse(Requoted(R"({'steps': 3, 'dims': {'n': {'sizes': [4, 4]}},
    'inputs': [{'name': 'w', 'value': {'file': 'w.npy'}}, {'name': 'fixed', 'random': {}, 'shape': [4]},
               {'name': 'own', 'random': {}, 'shape': ['n']}],
    'program': [{'name': 'v', 'op': 'Neg', 'inputs': ['w']}], 'outputs': ['v', 'fixed', 'own'], 'carry': {'w': 'v'}})")));
  ASSERT_OK_AND_ASSIGN(const Scenario scenario, ReadScenario(root, "s", read));
  Simulation simulation(scenario, {});
  ASSERT_OK_AND_ASSIGN(const StepSpec spec, simulation.SpecOf(0));
  const Carried none;
  ASSERT_OK_AND_ASSIGN(const std::vector<Argument> arguments, simulation.Arguments(spec, none));
  EXPECT_EQ(arguments[0].make(0, simulation.worker()).data(), read.tensors["w.npy"].data());
  ASSERT_OK_AND_ASSIGN(const RunResult run, simulation.RunAll());
  EXPECT_TRUE(run.outputs[0].shared());
  EXPECT_TRUE(run.outputs[1].shared());
  EXPECT_FALSE(run.outputs[2].on(0) == run.outputs[2].on(1));
}

TEST(RandomTensor, HasTheMomentsOfItsDistribution) {
  constexpr int64_t kCount = 200'001;
  Worker worker;
  const auto moment = [&](const RandomSpec& spec, DType type, int power) {
    const Tensor tensor = RandomTensor(spec, 0, {type, {kCount}}, worker);
    double sum = 0;
    for (int64_t i = 0; i < kCount; ++i) sum += std::pow(ToDouble(tensor.at(i)), power);
    return sum / kCount;
  };
  EXPECT_NEAR(moment({.stddev = 2}, DType::kF32, 1), 0, 0.02);
  EXPECT_NEAR(moment({.stddev = 2}, DType::kBF16, 2), 4, 0.05);
  EXPECT_NEAR(moment({}, DType::kF64, 4), 3, 0.1);
  EXPECT_NEAR(moment({.normal = false, .low = -1, .high = 3}, DType::kF32, 1), 1, 0.01);
  EXPECT_NEAR(moment({.normal = false, .low = -1, .high = 3}, DType::kS8, 2), 1.5, 0.02);
}

}  // namespace
}  // namespace tpusim
