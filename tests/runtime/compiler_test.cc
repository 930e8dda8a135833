// What the passes make of small programs, and faults that they once had.
#include "ops/import/named/named_ops.h"
#include "runtime/plan/plan.h"
#include "tests/support/evaluator.h"
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

// The instructions that the plan's kernels run, also inside fusions.
std::vector<Opcode> KernelOpcodes(const Module& module, int* kernels) {
  Executable executable = Executable::Compile(module, 2, {}).value();
  const auto plan = executable.PlanFor(std::vector<bool>(module.entry->parameters.size())).value();
  std::vector<Opcode> opcodes;
  for (const Thunk& thunk : plan->thunks) {
    if (thunk.kind != Thunk::Kind::kKernel) continue;
    ++*kernels;
    opcodes.push_back(thunk.instruction->opcode);
    if (opcodes.back() != Opcode::kFusion) continue;
    for (const Instruction& op : thunk.instruction->called[0]->instructions())
      opcodes.push_back(op.opcode);
  }
  return opcodes;
}

NamedInput RaggedRows(const std::string& name) {
  Shape shape(DType::kF32, {8, 6});
  shape.bounded_mask = 1;
  return {name, shape, {"n", ""}};
}

TEST(Compiler, APaddingChainIsOnePad) {
  const auto padding = [](const char* name, const char* input, int64_t dim, int64_t pad) {
    return NamedOp{name, "Padding", {input}, {{"dim", dim}, {"pad", pad}}};
  };
  ASSERT_OK_AND_ASSIGN(
      const Module module,
      LowerNamedOps({RaggedRows("x")},
                    {padding("a", "x", 0, -1), padding("b", "a", 1, 2), padding("c", "b", 0, 3)},
                    {"c"}, 2));
  int kernels = 0;
  EXPECT_EQ(std::ranges::count(KernelOpcodes(module, &kernels), Opcode::kPad), 1);
  EXPECT_EQ(kernels, 1);
}

TEST(Compiler, InputsWithOneDimensionNameShareALoop) {
  ASSERT_OK_AND_ASSIGN(const Module module, LowerNamedOps({RaggedRows("x"), RaggedRows("y")},
                                                          {{"a", "Mul", {"x", "y"}},
                                                           {"b", "Add", {"a", Number(1.0)}},
                                                           {"c", "Softmax", {"b"}}},
                                                          {"c"}, 2));
  int kernels = 0;
  KernelOpcodes(module, &kernels);
  EXPECT_EQ(kernels, 1);
}

TEST(Compiler, ALoopThatReducesItsRaggedDimensionAwaySeesNoPadding) {
  EXPECT_EQ(RunText(R"(x = f32[4] parameter(0)
                       n = s32[] parameter(1)
                       real = f32[<=4] set-dimension-size(x, n), dimensions={0}
                       zero = f32[] constant(0)
                       ROOT sum = f32[] reduce(real, zero), dimensions={0}, to_apply=add)",
                    {"f32[4] {1, 2, nan, nan}", "s32[] 2"}),
            "f32[] 3");
}

TEST(Compiler, ARaggedReduceOverASizeOfOneFusesWithARowReduce) {
  EXPECT_EQ(RunText(R"(x = f32[2,<=3,1] parameter(0)
                       zero = f32[] constant(0)
                       same = f32[2,<=3] reduce(x, zero), dimensions={2}, to_apply=add
                       positive = f32[2,<=3] abs(same)
                       rows = f32[2] reduce(positive, zero), dimensions={1}, to_apply=add
                       ROOT negated = f32[2] negate(rows))",
                    {"f32[2,2,1] {{{1}, {-2}}, {{3}, {4}}}"}),
            "f32[2] {-3, -7}");
}

TEST(Compiler, ASharedWeightOfAnyWidthIsPacked) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = f32[5,9] parameter(0)
      w = f32[9,250] parameter(1)
      ROOT y = f32[5,250] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0})"));
  Random random(1);
  const auto draw = [&](int i) { return random.Elements(module.entry->parameters[i].shape(), 9); };
  const ReplicaValues arguments{{{draw(0), draw(0)}}, {{draw(1)}}};
  EXPECT_TRUE(Agree(RunOnPod(module, arguments, {{.replicas = 2}}).value(),
                    Evaluate(module, arguments, 2, false).value()));
  const auto plan = Executable::Compile(module, 2, {}).value().PlanFor({false, true}).value();
  EXPECT_TRUE(std::ranges::any_of(plan->thunks, [](const Thunk& thunk) {
    return thunk.shared && thunk.kind == Thunk::Kind::kKernel;
  }));
}

TEST(Compiler, RefusesACustomCallByNameAndSourceLine) {
  EXPECT_THAT(RunText(R"(x = f32[] parameter(0)
                         ROOT y = f32[] custom-call(x), custom_call_target="mystery",
                             metadata={source_file="model.py" source_line=17})",
                      {"f32[] 1"}),
              testing::AllOf(testing::HasSubstr("mystery"), testing::HasSubstr("model.py:17")));
}

TEST(Compiler, AnUpdateInPlaceLeavesTheArgumentAlone) {
  ASSERT_OK_AND_ASSIGN(const Module module, ParseSnippet(R"(
      x = s32[3] parameter(0)
      nine = s32[1] constant({9})
      at = s32[] constant(1)
      ROOT y = s32[3] dynamic-update-slice(x, nine, at))"));
  const ReplicaValues arguments{Literal("s32[3] {1, 2, 3}")};
  ASSERT_OK_AND_ASSIGN(const ReplicaValues results, RunOnPod(module, arguments));
  EXPECT_EQ(ValuesText(results), "s32[3] {1, 9, 3}");
  EXPECT_EQ(ValuesText(arguments), "s32[3] {1, 2, 3}");
}

}  // namespace
}  // namespace tpusim
