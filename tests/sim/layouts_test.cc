// Padding on the left, packed documents, and data that a loader has padded.
#include "absl/strings/str_replace.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using testing::HasSubstr;

class Layouts : public ScratchFolder {
 protected:
  // Single quotes stand for double ones.
  Ending Command(const std::string& command, absl::string_view scenario,
                 std::vector<std::string> flags = {}) const {
    return Tpusim(command, absl::StrReplaceAll(scenario, {{"'", "\""}}), std::move(flags));
  }

  void ExpectPasses(absl::string_view scenario) const {
    const Ending ending = Command("test", scenario);
    EXPECT_EQ(ending.status, 0) << ending.out << ending.err;
  }
};

TEST_F(Layouts, LeftPaddingGoesInFrontAndIsCutOffThere) {
  Write("m.hlo", R"(HloModule m ENTRY main { x = s32[2,4] parameter(0) at = s32[2,4] parameter(1)
                    ROOT all = (s32[2,4], s32[2,4], s32[2,4]) tuple(x, at, x) })");
  ExpectPasses(R"({'dims': {'t': {'per_row': true, 'side': 'left'}}, 'program': {'hlo': 'm.hlo'},
    'inputs': [{'name': 'x', 'shape': [2, 't'], 'value': [[1, 2, 3], [4]], 'pad_value': -1},
               {'name': 'at', 'positions_of': 't'}],
    'outputs': ['seen', 'positions', {'name': 'cut', 'shape': [2, 't']}],
    'expect': {'outputs': {'seen': {'value': [[-1, 1, 2, 3], [-1, -1, -1, 4]]},
                           'positions': {'value': [[0, 0, 1, 2], [0, 0, 0, 0]]},
                           'cut': {'value': [[1, 2, 3], [4, 0, 0]]}}}})");
}

constexpr absl::string_view kPacked = R"({'replicas': 2,
    'dims': {'t': {'per_row': true, 'pack': true, 'pad_to': 5}},
    'inputs': [{'name': 'x', 'shape': ['rows', 't'], 'split': [[1, 2, 3], [4, 5, 6, 7], [8, 9]], 'pad_value': -1},
               {'name': 'ids', 'segments_of': 't'}, {'name': 'at', 'positions_of': 't'},
               {'name': 'mask', 'shape': ['rows', 't'], 'fill': 1}, {'name': 'n', 'size_of': 't'}],
    'outputs': ['x', 'ids', 'at', 'mask', 'n'],
    'expect': {'outputs': {'x': {'per_replica': [[[1, 2, 3, 8, 9]], [[4, 5, 6, 7, -1]]]},
                           'ids': {'per_replica': [[[1, 1, 1, 2, 2]], [[1, 1, 1, 1, 0]]]},
                           'at': {'per_replica': [[[0, 1, 2, 0, 1]], [[0, 1, 2, 3, 0]]]},
                           'mask': {'per_replica': [[[1, 1, 1, 1, 1]], [[1, 1, 1, 1, 0]]]},
                           'n': {'per_replica': [[5], [4]]}}}})";

TEST_F(Layouts, DocumentsArePackedWithTheirIdsAndPositions) { ExpectPasses(kPacked); }

TEST_F(Layouts, InspectTheTraceAndTheReportShowTheDocuments) {
  ASSERT_EQ(Command("run", kPacked, {"--trace", Path("t.json"), "--report", Path("r.html")}).status,
            0);
  const std::string shown = Command("inspect", kPacked).out;
  EXPECT_THAT(shown, testing::ContainsRegex("t +on the right +5 4 +2 1"));
  EXPECT_EQ(Tpusim({"inspect", Path("t.json")}).out, shown);
  EXPECT_THAT(Read("r.html"), HasSubstr(R"(class="second" d="M3 0h2v1H3z")"));
  EXPECT_THAT(Command("buckets", kPacked, {"--column", "t", "--max", "5", "--json"}).out,
              HasSubstr(R"("packed": {"row_length": 5, "rows": 2, "waste": 0.1})"));
}

TEST_F(Layouts, ALoadersPaddingStaysAsItIsAndCountsAsWaste) {
  constexpr absl::string_view kMasked = R"({'replicas': 1,
    'dims': {'rows': {'pad_to': 'none'}, 't': {'pad_to': 'none', 'mask': {'split': [[0, 7, 0, 2]]}}},
    'inputs': [{'name': 'x', 'shape': ['rows', 't'], 'split': [[9, 1, 8, 2]]}], 'outputs': ['x'],
    'expect': {'padded_shapes': {'x': [1, 4]}, 'outputs': {'x': {'value': [[9, 1, 8, 2]]}}}})";
  ExpectPasses(kMasked);
  EXPECT_THAT(Command("inspect", kMasked, {"--json"}).out, HasSubstr(R"("waste": 0.5)"));
}

TEST_F(Layouts, WhatCannotBeLaidOutIsRefused) {
  const auto refused = [&](absl::string_view dimension, absl::string_view more,
                           const std::vector<std::string>& words) {
    ExpectRefusal(
        Command("run",
                absl::StrCat(
                    "{'replicas': 1, 'dims': {'t': ", dimension,
                    "}, 'inputs': [{'name': 'x', 'shape': ['rows', 't'], 'split': [[1, 2, 3]]}",
                    more, "]}")),
        words);
  };
  refused("{'per_row': true, 'pack': true}", "", {"dims.t", "pad_to"});
  refused("{'per_row': true, 'pack': true, 'pad_to': 2}", "", {"document 0", "3", "2"});
  refused("{'per_row': true, 'pack': true, 'pad_to': 4}",
          ", {'name': 'y', 'shape': ['rows'], 'split': [1]}", {"'y'", "each document"});
  refused("{'mask': {'split': [[1, 1]]}}", "", {"'x'", "the mask"});
  refused("{'mask': {'split': [[[1, 1, 1]]]}}", "", {"'x'", "rank 3"});
}

}  // namespace
}  // namespace tpusim
