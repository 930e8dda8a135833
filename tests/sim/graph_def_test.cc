#include "sim/formats/graph_def.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "sim/formats/json.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string Node(const std::string& name, const std::string& op, const std::string& inputs,
                 const std::string& attributes = "") {
  return absl::StrCat(R"({"name": ")", name, R"(", "op": ")", op, R"(", "input": [)", inputs,
                      R"(], "attr": {)", attributes, "}}");
}

std::string Const(const std::string& name, const std::string& type, const Ints& dims,
                  const std::string& values) {
  const auto dim = [](std::string* out, int64_t size) {
    absl::StrAppend(out, R"({"size": ")", size, "\"}");
  };
  return Node(
      name, "Const", "",
      absl::StrCat(R"("value": {"tensor": {"dtype": ")", type, R"(", "tensorShape": {"dim": [)",
                   absl::StrJoin(dims, ",", dim), "]}", values.empty() ? "" : ",", values, "}}"));
}

std::string Text(const std::string& attribute, const std::string& text) {
  return absl::StrCat("\"", attribute, R"(": {"s": ")", absl::Base64Escape(text), "\"}");
}

// Feeds the placeholder x and gives the node y.
absl::StatusOr<ReplicaValues> RunGraph(std::vector<std::string> nodes, const PerReplica& x) {
  nodes.push_back(Node("x", "Placeholder", "", R"("dtype": {"type": "DT_FLOAT"})"));
  ASSIGN_OR_RETURN(const Json json,
                   Json::Parse(absl::StrCat(R"({"node": [)", absl::StrJoin(nodes, ","), "]}")));
  ASSIGN_OR_RETURN(const GraphDef graph, ReadGraphDef(json, {"x"}, {"y"}));
  ASSIGN_OR_RETURN(const Module module,
                   LowerNamedOps({{"x", x.on(0).shape()}}, graph.ops, {"y"}, 1));
  return RunOnPod(module, {x});
}

std::string Y(const std::vector<std::string>& nodes,
              const std::string& x = "f32[2,2] {{1, 2}, {3, 4}}") {
  const absl::StatusOr<ReplicaValues> y = RunGraph(nodes, Literal(x));
  return y.ok() ? ValuesText(*y) : std::string(y.status().message());
}

TEST(GraphDef, ReadsEverySpellingOfAConstant) {
  EXPECT_EQ(Y({Const("y", "DT_FLOAT", {2}, R"("tensorContent": "AACAPwAAAMA=")")}),
            "f32[2] {1, -2}");
  EXPECT_EQ(Y({Const("y", "DT_FLOAT", {4}, R"("floatVal": ["-Infinity", "NaN", 3.4028235e+38])")}),
            "f32[4] {-inf, nan, 3.4028235e+38, 3.4028235e+38}");
  EXPECT_EQ(Y({Const("y", "DT_DOUBLE", {1, 2}, "")}), "f64[1,2] {{0, 0}}");
  EXPECT_EQ(Y({Const("y", "DT_INT64", {}, R"("int64_val": ["9007199254740993"])")}),
            "s64[] 9007199254740993");
  EXPECT_EQ(Y({Const("y", "DT_UINT8", {2}, R"("intVal": [255])")}), "u8[2] {255, 255}");
  EXPECT_EQ(Y({Const("y", "DT_BOOL", {2}, R"("boolVal": [false, true])")}),
            "pred[2] {false, true}");
  EXPECT_EQ(Y({Const("y", "DT_HALF", {}, R"("halfVal": [15872])")}), "f16[] 1.5");
  EXPECT_EQ(Y({Const("y", "DT_BFLOAT16", {}, R"("halfVal": [16320])")}), "bf16[] 1.5");
}

TEST(GraphDef, RefusesABadConstantWithItsPlace) {
  EXPECT_THAT(Y({Const("y", "DT_FLOAT", {3}, R"("tensorContent": "AACAPw==")")}),
              AllOf(HasSubstr("node[0] ('y')"), HasSubstr("4 bytes")));
  EXPECT_THAT(Y({Const("y", "DT_FLOAT", {1}, R"("floatVal": [1, 2])")}), HasSubstr("too many"));
  EXPECT_THAT(Y({Const("y", "DT_FLOAT", {1}, R"("intVal": [1])")}),
              HasSubstr("belong in float_val"));
  EXPECT_THAT(Y({Const("y", "DT_STRING", {}, "")}), HasSubstr("DT_STRING"));
}

TEST(GraphDef, TakesOperandsFromConstantsAndSkipsWhatIsNotNeeded) {
  EXPECT_EQ(
      Y({Node("y", "PadV2", R"("x:0", "same", "nine", "^saver")"),
         Node("same", "Identity", R"("pads")"),
         Const("pads", "DT_INT32", {2, 2}, R"("intVal": [0, 0, 1, 0])"),
         Const("nine", "DT_FLOAT", {}, R"("floatVal": [9])"), Node("saver", "SaveV2", R"("x")")}),
      "f32[2,3] {{9, 1, 2}, {9, 3, 4}}");
}

TEST(GraphDef, OpsThatDifferFromTheirNamedOps) {
  const std::string one = Const("one", "DT_INT32", {}, R"("intVal": [1])");
  const auto index = [](const char* name, int value) {
    return Const(name, "DT_INT32", {1}, absl::StrCat(R"("intVal": [)", value, "]"));
  };
  const auto subscript = [&](const std::string& of) {
    return Y({Node("y", "StridedSlice", of + R"(, "last", "end", "step")",
                   R"("shrink_axis_mask": {"i": "1"})"),
              Node("shape", "Shape", R"("x")"), index("last", -1), index("end", 0),
              index("step", 1)});
  };
  EXPECT_EQ(subscript(R"("x")"), "f32[2] {3, 4}");
  EXPECT_EQ(subscript(R"("shape")"), "s32[] 2");
  EXPECT_EQ(Y({Node("y", "ArgMax", R"("x", "one")"), one}), "s64[2] {1, 1}");
  EXPECT_EQ(Y({Node("y", "Concat", R"("one", "x", "x")"), one}),
            "f32[2,4] {{1, 2, 1, 2}, {3, 4, 3, 4}}");
  EXPECT_EQ(Y({Node("y", "Select", R"("rows", "x", "minus")"), Node("minus", "Neg", R"("x")"),
               Const("rows", "DT_BOOL", {2}, R"("boolVal": [false, true])")}),
            "f32[2,2] {{-1, -2}, {3, 4}}");
  EXPECT_EQ(
      Y({Node(
            "y", "MaxPool", R"("x")",
            R"("ksize": {"list": {"i": [1, 1, 1, 2]}}, "strides": {"list": {"i": [1, 1, 1, 1]}},)" +
                Text("padding", "VALID") + "," + Text("data_format", "NCHW"))},
        "f32[1,2,1,2] {{{{1, 2}}, {{4, 3}}}}"),
      "f32[1,2,1,1] {{{{2}}, {{4}}}}");
}

TEST(GraphDef, AttributesTakeEffectOrAreRefused) {
  EXPECT_EQ(Y({Node("y", "TruncateDiv", R"("x", "two")"),
               Const("two", "DT_FLOAT", {}, R"("floatVal": [2])")},
              "f32[2] {7, -7}"),
            "f32[2] {3, -3}");
  EXPECT_EQ(Y({Node("y", "BatchMatMulV3", R"("a", "a")", R"("Tout": {"type": "DT_INT32"})"),
               Const("a", "DT_INT8", {1, 1}, R"("intVal": [100])")}),
            "s32[1,1] {{10000}}");
  const auto cast = [](const std::string& more) {
    return Y({Node("y", "Cast", R"("x")", R"("DstT": {"type": "DT_BFLOAT16"}, )" + more)},
             "f32[] 1");
  };
  EXPECT_EQ(cast(R"("Truncate": {"b": false}, "_class": {})"), "bf16[] 1");
  EXPECT_THAT(cast(R"("Truncate": {"b": true})"), HasSubstr("Truncate is not supported"));
  EXPECT_THAT(cast(R"("Truncate": {"i": 1})"), HasSubstr("attr.Truncate: unknown key 'i'"));
  EXPECT_THAT(cast(R"("saturate": {"b": true})"), HasSubstr("attr.saturate"));
}

TEST(GraphDef, SaysWhatItCannotRun) {
  EXPECT_THAT(Y({Node("y", "Reshape", R"("x", "x")")}),
              AllOf(HasSubstr("'y'"), HasSubstr("must be a constant")));
  EXPECT_THAT(Y({Node("y", "ReadVariableOp", R"("x")")}), HasSubstr("freeze the graph"));
  EXPECT_THAT(Y({Node("y", "Neg", R"("z")"), Node("z", "Placeholder", "")}),
              HasSubstr("no input feeds"));
  EXPECT_THAT(Y({Node("y", "Neg", R"("missing")")}), HasSubstr("no node 'missing'"));
  EXPECT_THAT(Y({Node("y", "Identity", R"("y")")}), HasSubstr("cycle"));
}

}  // namespace
}  // namespace tpusim
