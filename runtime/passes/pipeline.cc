#include "runtime/passes/pipeline.h"

#include "ops/import/hlo/parser.h"
#include "runtime/passes/passes.h"

namespace tpusim {
namespace {

struct NamedPass {
  Stage stage;
  absl::string_view name;
  Pass* run;
};

constexpr auto kPasses = std::to_array<NamedPass>({
    {Stage::kImport, "localize-shard-map", LocalizeShardMap},

    {Stage::kOrder, "order-callbacks", OrderCallbacks},

    {Stage::kInline, "inline", InlineCalls},
    {Stage::kInline, "expand-custom-calls", ExpandCustomCalls},
    {Stage::kInline, "expand-batch-norm", ExpandBatchNorm},

    {Stage::kExpand, "expand-ragged-ops", ExpandRaggedOps},
    {Stage::kExpand, "expand-stateful-rng", ExpandStatefulRng},
    {Stage::kExpand, "split-complex-numbers", SplitComplexNumbers},
    {Stage::kExpand, "widen-narrow-floats", WidenNarrowFloats},
    {Stage::kExpand, "split-high-precision", SplitHighPrecision},
    {Stage::kExpand, "simplify", Simplify},
    {Stage::kExpand, "expand-products", ExpandProducts},
    {Stage::kExpand, "expand-long-scans", ExpandLongScans},
    {Stage::kExpand, "lengthen-short-rows", LengthenShortRows},
    {Stage::kExpand, "leave-stacks-unfilled", LeaveStacksUnfilled},

    {Stage::kSpecialize, "pack-operands", PackReusedOperands},
    {Stage::kSpecialize, "hoist-loop-invariants", HoistLoopInvariants},
    {Stage::kSpecialize, "batch-iterations", BatchIterations},
});

}  // namespace

absl::StatusOr<Module> RunPasses(Stage stage, Module module, const PassContext& context) {
  for (const NamedPass& pass : kPasses) {
    if (pass.stage != stage) continue;
    RETURN_IF_ERROR(pass.run(module, context));
    if (context.options.observe) context.options.observe(pass.name, module);
  }
  return module;
}

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const NamedPass& pass : kPasses) names.emplace_back(pass.name);
  return names;
}

absl::StatusOr<Module> ImportHlo(absl::string_view text, bool shapes_only) {
  ASSIGN_OR_RETURN(Module module, ParseModule(text, shapes_only));
  return At("1:1", RunPasses(Stage::kImport, std::move(module), {}));
}

absl::StatusOr<ComputationPtr> InlineModule(const Module& module, int64_t replicas,
                                            Inlining inlining) {
  ASSIGN_OR_RETURN(const Module inlined,
                   RunPasses(Stage::kInline, module, {.replicas = replicas, .inlining = inlining}));
  return inlined.entry;
}

}  // namespace tpusim
