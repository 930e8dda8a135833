#include "ops/import/hlo/parser.h"
#include "ops/import/hlo/printer.h"
#include "tests/support/random_program.h"

namespace tpusim {
namespace {

TEST(HloText, PrintingWhatWasParsedChangesNothingMore) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    ASSERT_OK_AND_ASSIGN(const RandomProgram program, RandomProgram::Make(seed));
    ASSERT_OK_AND_ASSIGN(const Module parsed, ParseModule(PrintModule(program.module)));
    ASSERT_OK_AND_ASSIGN(const Module again, ParseModule(PrintModule(parsed)));
    EXPECT_EQ(ShapesOf(again.entry->results), ShapesOf(program.module.entry->results));
    EXPECT_EQ(again.entry->inlined_size(), parsed.entry->inlined_size());
  }
}

TEST(HloText, ReadsTheLongFormWithLayoutsCommentsAndCarriageReturns) {
  EXPECT_EQ(RunText("HloModule m, entry_computation_layout={(f32[2]{0})->(f32[2]{0})}\r\n\r\n"
                    "ENTRY %main.3 (x.1: f32[2]) -> (f32[2]) {\r\n"
                    "  %x.1 = f32[2]{0:T(256)} parameter(0), metadata={op_name=\"x}\"}\r\n"
                    "  %neg.2 = f32[2]{0} negate(f32[2]{0} %x.1)  // A comment.\r\n"
                    "  ROOT %t = (f32[2]{0}) tuple(/*index=0*/%neg.2)\r\n}\r\n",
                    {"f32[2] {1, -2}"}),
            "f32[2] {-1, 2}");
}

TEST(HloText, AnOperandMayPickAnElementOfATuple) {
  const std::string pair =
      "x = f32[3] parameter(0) %top = (f32[1], s32[1]) topk(x), k=1 ROOT y = s32[1] ";
  EXPECT_EQ(RunText(pair + "negate(%top#1)", {"f32[3] {1, 2, 9}"}), "s32[1] {-2}");
  ExpectError(ParseSnippet(pair + "negate(%top#2)"), {"no element 2"});
}

TEST(HloText, ACompiledBoundedProgramPadsAndCutsWithCustomCalls) {
  EXPECT_EQ(RunText(R"(x = s32[<=4] parameter(0)
                       fixed = (s32[4], s32[]) custom-call(x), custom_call_target="PadToStatic"
                       twice = s32[4] add(fixed#0, fixed#0)
                       ROOT y = s32[<=4] custom-call(twice, fixed#1), custom_call_target="SliceToDynamic")",
                    {"s32[2] {1, 2}"}),
            "s32[2] {2, 4}");
}

TEST(HloText, ABitcastFollowsTheLayouts) {
  EXPECT_EQ(RunText("x = s32[2,3]{1,0} parameter(0) ROOT y = s32[3,2]{0,1} bitcast(x)",
                    {"s32[2,3] {{1, 2, 3}, {4, 5, 6}}"}),
            "s32[3,2] {{1, 4}, {2, 5}, {3, 6}}");
}

TEST(HloText, ErrorsGiveThePlaceAndTheCause) {
  const auto entry = [](const std::string& line) {
    return ParseModule("HloModule m\nENTRY e {\n  x = f32[2] parameter(0)\n  ROOT y = " + line +
                       "\n}\n");
  };
  ExpectError(entry("f32[2] negat(x)"), {"4:", "negat"});
  ExpectError(entry("f32[2] negate(z)"), {"4:", "'z'"});
  ExpectError(entry("f32[3] negate(x)"), {"4:", "f32[3]", "f32[2]"});
  ExpectError(entry("f32[2] add(x)"), {"4:", "2 operands"});
  ExpectError(entry("f32[2] constant({...})"), {"4:", "{...}"});
  ExpectError(entry("f32[2] constant({1})"), {"4:"});
  ExpectError(entry("f128[2] convert(x)"), {"4:", "f128"});
  ExpectError(entry("f32[2] transpose(x), dimensions={1}"), {"4:", "dimension 1"});
  ExpectError(entry("f32[4294967296] broadcast(x), dimensions={0}"), {"4:", "4294967296"});
  ExpectError(entry("f32[2] call(x), to_apply=nowhere"), {"4:", "nowhere"});
  ExpectError(entry(std::string(100'000, '(')), {"4:", "256"});
  ExpectError(ParseModule("module @jit_f {\n  func.func public @main() {}\n}"),
              {"dialect=\"hlo\""});
}

TEST(HloText, AnAttributeThatAnOpLacksOrNeedsIsAnError) {
  const auto parse = [](const std::string& line) {
    return ParseSnippet("x = f32[2] parameter(0) ROOT y = " + line);
  };
  ExpectError(parse("(f32[1], s32[1]) topk(x), k=1, smallest=true"), {"'y'", "'smallest'"});
  ExpectError(parse("f32[2] negate(x), dimensions={0}"), {"unknown attribute 'dimensions'"});
  ExpectError(parse("f32[2] reverse(x), dimension={0}"), {"'dimensions'"});
  ExpectError(parse("f32[2] reverse(x), dimensions={0}, dimensions={}"), {"twice"});
  ExpectError(parse("pred[2] compare(x, x)"), {"needs", "'direction'"});
  ExpectError(parse("pred[2] compare(x, x), direction=LT, type=BOGUS"), {"TOTALORDER"});
  ExpectError(parse("pred[2] compare(x, x), direction=LT, order=WEAK"), {"TOTAL"});
  ExpectError(parse("f32[2,2] dot(x, x), algorithm=dot_guess"), {"'dot_guess'"});
  ExpectError(parse("f32[2] shuffle(x), dimensions={0}, mode=rotate, shifts={1}"),
              {"'shuffle' is not supported"});
  ExpectError(ParseModule("HloModule m, fast=true\nENTRY e { ROOT x = f32[] parameter(0) }"),
              {"1:", "'fast'"});
  ASSERT_OK(parse("f32[2] sine(x), result_accuracy={mode=highest}, sharding={replicated}"));
}

TEST(HloText, BothSpellingsOfATotalOrderAreRead) {
  for (const std::string spelling : {"order=TOTAL", "type=TOTALORDER"}) {
    EXPECT_EQ(RunText("a = f32[3] parameter(0) b = f32[3] parameter(1) "
                      "ROOT r = pred[3] compare(a, b), direction=LT, " +
                          spelling,
                      {"f32[3] {1, -0, inf}", "f32[3] {nan, 0, nan}"}),
              "pred[3] {true, true, true}");
  }
}

TEST(HloText, ParsingExpandsNothing) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseModule(R"(ENTRY e {
      x = f32[4,2] parameter(0)  w = f32[2,2,3] parameter(1)  sizes = s32[2] parameter(2)
      ROOT y = f32[4,3] ragged-dot(x, w, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1},
                                                 lhs_ragged_dims={0}, rhs_group_dims={0} })"));
  EXPECT_EQ(module.entry->size(), 4);
  EXPECT_THAT(PrintModule(module), testing::HasSubstr("ragged-dot(x, w, sizes)"));
}

TEST(HloText, EveryTruncationIsAnError) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = f32[<=4,2] parameter(0)
      zero = f32[] constant(0)
      ROOT sum = f32[2] reduce(x, zero), dimensions={0}, to_apply=add)"));
  const std::string text = PrintModule(module);
  for (size_t length = text.find("ENTRY") + 1; length <= text.rfind('}'); ++length) {
    EXPECT_FALSE(ParseModule(text.substr(0, length)).ok()) << text.substr(0, length);
  }
}

}  // namespace
}  // namespace tpusim
