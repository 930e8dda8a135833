#include "ops/defs/op_table.h"

#include "ops/builder/builder.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

TEST(OpTable, EveryOpcodeHasItsShapePaddingCostAndFusionRules) {
  for (Opcode opcode : kAllOpcodes) {
    SCOPED_TRACE(OpcodeName(opcode));
    const OpDef& def = DefinitionOf(opcode);
    EXPECT_EQ(def.opcode, opcode);
    EXPECT_NE(def.infer, nullptr);
    EXPECT_NE(def.map_dims, nullptr);
    EXPECT_NE(def.cost, nullptr);
    EXPECT_NE(def.fusion, FusionRole::kUnset);
  }
}

TEST(OpTable, EveryElementwiseOpRunsOnEachTypeThatItsRuleAccepts) {
  for (Opcode opcode : kAllOpcodes) {
    if (ClassOf(opcode) != OpClass::kElementwise || !DefinitionOf(opcode).attributes.empty())
      continue;
    int accepted = 0;
    for (DType type : kAllTypes) {
      Builder b;
      const Value x = b.Parameter({type, {}});
      const auto entry = b.Finish({b.Op(opcode, Values(Arity(opcode), x), {}, {x.shape()})});
      if (!entry.ok()) continue;
      ++accepted;
      SCOPED_TRACE(absl::StrCat(OpcodeName(opcode), " on ", TypeName(type)));
      ASSERT_OK(RunOnPod({.entry = *entry}, {{{Tensor::Scalar(type, 1.0)}}}));
    }
    EXPECT_GT(accepted, 0) << OpcodeName(opcode);
  }
}

TEST(OpTable, TheNewestOpcodesGiveTheirValues) {
  const auto run = [](const std::string& type, const std::string& call,
                      const std::vector<std::string>& numbers) {
    std::string hlo;
    std::vector<std::string> arguments;
    for (const std::string& number : numbers) {
      absl::StrAppend(&hlo, "p", arguments.size(), " = ", type, "[] parameter(", arguments.size(),
                      ") ");
      arguments.push_back(absl::StrCat(type, "[] ", number));
    }
    return RunText(absl::StrCat(hlo, "ROOT r = ", type, "[] ", call), arguments);
  };
  EXPECT_EQ(run("f32", "exp2(p0)", {"3"}), "f32[] 8");
  EXPECT_EQ(run("f64", "log2(p0)", {"0.125"}), "f64[] -3");
  EXPECT_EQ(run("f32", "atan(p0)", {"inf"}), "f32[] 1.5707964");
  // 4097 squared is 2^24 + 8193, whose last bit a rounded product would lose.
  EXPECT_EQ(run("f32", "fma(p0, p0, p1)", {"4097", "-16777216"}), "f32[] 8193");
  EXPECT_EQ(run("u32", "mulhi(p0, p1)", {"2147483648", "6"}), "u32[] 3");
  EXPECT_EQ(run("s8", "mulhi(p0, p1)", {"-128", "3"}), "s8[] -2");
  EXPECT_EQ(run("u64", "mulhi(p0, p0)", {"18446744073709551615"}), "u64[] 18446744073709551614");
}

}  // namespace
}  // namespace tpusim
