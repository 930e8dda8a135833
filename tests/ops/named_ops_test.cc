#include "ops/import/named/named_ops.h"

#include "tests/support/run_program.h"

namespace tpusim {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using Settings = std::map<std::string, AttributeValue>;
using Lists = std::vector<Ints>;

AttributeValue Int(int64_t value) { return value; }

// Runs one op on values for each replica. Dimensions in which the replicas differ are ragged.
std::string Apply(const std::string& op, const std::vector<std::string>& values,
                  const Settings& attributes = {},
                  const std::vector<std::string>& outputs = {"y"}) {
  std::vector<NamedInput> inputs;
  NamedOp named{"y", op, {}, attributes};
  ReplicaValues arguments;
  int64_t replicas = 1;
  for (const std::string& text : values) {
    const PerReplica value = Literal(text);
    Shape shape = value.on(0).shape();
    for (const Tensor& tensor : value.tensors) shape.Cover(tensor.shape());
    inputs.push_back({absl::StrCat("x", inputs.size()), shape});
    named.inputs.emplace_back(inputs.back().name);
    arguments.push_back(value);
    replicas = std::max(replicas, std::ssize(value.tensors));
  }
  const absl::StatusOr<Module> module = LowerNamedOps(inputs, {named}, outputs, replicas);
  const auto results = module.ok()
                           ? RunOnPod(*module, PadArguments(inputs, arguments), {{replicas, 1}})
                           : module.status();
  return results.ok() ? ValuesText(*results) : absl::StrCat("error: ", results.status().message());
}

constexpr const char* kRows = "f32[3] {1, 2, 3} | f32[2] {4, 5}";
constexpr const char* kGrid = "s32[2,3] {{1, 2, 3}, {4, 5, 6}}";

TEST(NamedOps, PadsAtTheRealEdge) {
  EXPECT_EQ(Apply("Pad", {kRows}, {{"paddings", Lists{{1, 1}}}, {"constant_value", Number(9.0)}}),
            "f32[5] {9, 1, 2, 3, 9} | f32[4] {9, 4, 5, 9}");
  EXPECT_EQ(Apply("Padding", {kRows}, {{"dim", Int(0)}, {"pad", Int(-1)}}),
            "f32[4] {0, 1, 2, 3} | f32[3] {0, 4, 5}");
  EXPECT_EQ(Apply("MirrorPad", {kRows}, {{"paddings", Lists{{1, 1}}}, {"mode", "REFLECT"s}}),
            "f32[5] {2, 1, 2, 3, 2} | f32[4] {5, 4, 5, 4}");
  EXPECT_EQ(Apply("MirrorPad", {kRows}, {{"paddings", Lists{{0, 2}}}, {"mode", "SYMMETRIC"s}}),
            "f32[5] {1, 2, 3, 3, 2} | f32[4] {4, 5, 5, 4}");
}

TEST(NamedOps, Rearranges) {
  EXPECT_EQ(Apply("Pack", {kRows, kRows}, {{"axis", Int(-1)}}),
            "f32[3,2] {{1, 1}, {2, 2}, {3, 3}} | f32[2,2] {{4, 4}, {5, 5}}");
  EXPECT_EQ(Apply("Unpack", {kRows}, {}, {"y:1", "y"}), "f32[] 2 | f32[] 5; f32[] 1 | f32[] 4");
  EXPECT_EQ(Apply("Tile", {kRows}, {{"multiples", Ints{2}}}),
            "f32[6] {1, 2, 3, 1, 2, 3} | f32[4] {4, 5, 4, 5}");
  EXPECT_EQ(Apply("Slice", {kRows}, {{"begin", Ints{2}}, {"size", Ints{-1}}}),
            "f32[1] {3} | f32[0] {}");
  EXPECT_EQ(Apply("Reshape", {kGrid}, {{"shape", Ints{-1, 2}}}),
            "s32[3,2] {{1, 2}, {3, 4}, {5, 6}}");
  EXPECT_EQ(Apply("Gather", {kGrid, "s32[2] {2, 0}"}, {{"axis", Int(1)}}),
            "s32[2,2] {{3, 1}, {6, 4}}");
  EXPECT_EQ(Apply("OneHot", {"s32[2] {1, -1}"}, {{"depth", Int(2)}}), "f32[2,2] {{0, 1}, {0, 0}}");
}

TEST(NamedOps, ReducesOverTheRealElements) {
  EXPECT_EQ(Apply("Mean", {kRows}), "f32[] 2 | f32[] 4.5");
  EXPECT_EQ(Apply("Mean", {"s8[2] {-127, -126} | s8[0] {}"}), "s8[] -126 | s8[] 0");
  EXPECT_EQ(Apply("ArgMax", {"f32[3] {1, 7, 7} | f32[2] {-inf, -inf}"}), "s32[] 1 | s32[] 0");
  EXPECT_EQ(Apply("Cumsum", {kRows}, {{"exclusive", true}, {"reverse", true}}),
            "f32[3] {5, 3, 0} | f32[2] {5, 0}");
  EXPECT_EQ(Apply("Softmax", {"f32[2] {900, 900} | f32[1] {-900}"}),
            "f32[2] {0.5, 0.5} | f32[1] {1}");
  EXPECT_EQ(Apply("AvgPool", {"f32[1,1,3,1] {{{{1}, {3}, {8}}}} | f32[1,1,1,1] {{{{5}}}}"},
                  {{"ksize", Ints{1, 2}}, {"padding", "SAME"s}}),
            "f32[1,1,3,1] {{{{2}, {5.5}, {8}}}} | f32[1,1,1,1] {{{{5}}}}");
}

TEST(NamedOps, Einsum) {
  const auto einsum = [](const std::string& equation, const std::vector<std::string>& values) {
    return Apply("Einsum", values, {{"equation", equation}});
  };
  EXPECT_EQ(einsum("ij,kj", {kGrid, kGrid}), "s32[2,2] {{14, 32}, {32, 77}}");
  EXPECT_EQ(einsum("ii->", {"s32[2,2] {{1, 2}, {3, 4}}"}), "s32[] 5");
  EXPECT_EQ(einsum("...j,...j->...", {kGrid, "s32[1,3] {{1, 0, 1}}"}), "s32[2] {4, 10}");
  EXPECT_EQ(einsum("i,ij,j->", {"s32[2] {1, 1}", kGrid, "s32[3] {0, 1, 0}"}), "s32[] 7");
  EXPECT_THAT(einsum("ij->ik", {kGrid}), HasSubstr("'ik'"));
}

TEST(NamedOps, ARealSizeOfOneBroadcasts) {
  EXPECT_EQ(Apply("Add", {kRows, "f32[1] {10} | f32[2] {10, 20}"}),
            "f32[3] {11, 12, 13} | f32[2] {14, 25}");
}

TEST(NamedOps, WhatIsWrongForTheRealSizesNamesTheReplica) {
  const auto on_replica_1 = [](const char* cause) {
    return AllOf(HasSubstr("replica 1"), HasSubstr("'y'"), HasSubstr(cause));
  };
  EXPECT_THAT(Apply("MirrorPad", {kRows}, {{"paddings", Lists{{2, 0}}}, {"mode", "REFLECT"s}}),
              on_replica_1("dimension 0 has 2"));
  EXPECT_THAT(Apply("Slice", {kRows}, {{"begin", Ints{1}}, {"size", Ints{2}}}),
              on_replica_1("the size 2"));
  EXPECT_THAT(Apply("Gather", {kRows, "s32[] 2"}), on_replica_1("the index 2"));
  EXPECT_THAT(Apply("Pack", {kRows, "f32[3] {1, 2, 3}"}),
              on_replica_1("is 2 in input 0 and 3 in input 1"));
  EXPECT_THAT(Apply("Add", {kRows, "f32[3] {1, 2, 3}"}),
              on_replica_1("2 cannot be broadcast to 3"));
  EXPECT_THAT(Apply("TopK", {kRows}, {{"k", Int(3)}}), on_replica_1("3 of 2"));
}

TEST(NamedOps, RefusesBadGroups) {
  EXPECT_THAT(Apply("CrossReplicaSum", {kRows}, {{"groups", Lists{{0, 2}}}}),
              HasSubstr("replica 2"));
  EXPECT_THAT(Apply("CrossReplicaSum", {kRows}, {{"groups", Lists{{0}}}}),
              HasSubstr("leave out replica 1"));
  EXPECT_THAT(Apply("CollectivePermute", {kRows}, {{"pairs", Lists{{0, 1}, {1, 1}}}}),
              HasSubstr("replica 1 twice"));
}

TEST(NamedOps, RefusesBadPrograms) {
  const auto lower = [](const std::vector<NamedOp>& ops) {
    return LowerNamedOps({{"x", {DType::kS32, {2}}}}, ops, {"y"}, 1);
  };
  ExpectError(lower({{"y", "Neg", {"z"}}, {"z", "Neg", {"y"}}}), {"cycle"});
  ExpectError(lower({{"y", "Neg", {"x"}}, {"y", "Abs", {"x"}}}), {"'y'", "twice"});
  ExpectError(lower({{"y", "Neg", {"x:1"}}}), {"'x:1'", "1 result"});
  ExpectError(lower({{"y", "Negg", {"x"}}}), {"did you mean 'Neg'"});
  ExpectError(lower({{"y", "Exp", {"x"}}}), {"floats", "s32"});
  ExpectError(lower({{"y", "Add", {"x", Number(0.5)}}}), {"'y'", "0.5"});
  ExpectError(lower({{"y", "Pad", {"x"}}}), {"paddings"});
}

TEST(NamedOps, ALongChainInReverseOrderNeedsNoDeepStack) {
  constexpr int kLength = 50'000;
  std::vector<NamedOp> ops;
  for (int i = kLength; i > 0; --i)
    ops.push_back({absl::StrCat("x", i), "Identity", {absl::StrCat("x", i - 1)}});
  ASSERT_OK(LowerNamedOps({{"x0", {DType::kS32, {}}}}, ops, {ops[0].name}, 1));
}

}  // namespace
}  // namespace tpusim
