#include "runtime/exec/dump.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "ops/import/hlo/printer.h"
#include "runtime/plan/planner.h"

namespace tpusim {
namespace {

constexpr absl::string_view kPlan = "plan";

absl::string_view NameOf(Thunk::Kind kind) {
  using enum Thunk::Kind;
  // clang-format off
  switch (kind) {
    case kKernel:     return "kernel";
    case kMove:       return "move";
    case kFeed:       return "feed";
    case kCoreId:     return "core-id";
    case kCallback:   return "callback";
    case kBranch:     return "branch";
    case kJump:       return "jump";
    case kRepeat:     return "repeat";
    case kContribute: return "contribute";
    case kWait:       return "wait";
    case kOutput:     return "output";
    case kEnd:        return "end";
  }
  // clang-format on
  return "";
}

// "s3" is shared by all replicas, and "c3" is a core's own.
std::string SlotsText(absl::Span<const Slot> slots) {
  return absl::StrJoin(slots, ", ", [](std::string* out, Slot slot) {
    absl::StrAppend(out, slot.shared ? "s" : "c", slot.index);
  });
}

// A fusion is told by what is in it.
std::string OpText(const Instruction& op) {
  if (op.opcode != Opcode::kFusion) return absl::StrCat(op.Describe(), " ", ShapesText(op.shapes));
  std::vector<absl::string_view> opcodes;
  for (const Instruction& inner : op.called[0]->instructions()) {
    if (!inner.operands.empty()) opcodes.push_back(OpcodeName(inner.opcode));
  }
  return absl::StrCat("fusion of ", absl::StrJoin(opcodes, ", "), " ", ShapesText(op.shapes));
}

std::string PlanText(const Plan& plan) {
  std::string text;
  for (size_t i = 0; i < plan.thunks.size(); ++i) {
    const Thunk& thunk = plan.thunks[i];
    Slots results = thunk.results;
    for (const Thunk::Arrival& arrival : thunk.arrivals)
      results.insert(results.end(), arrival.results.begin(), arrival.results.end());
    absl::StrAppendFormat(&text, "%4d  %s  %s%s%s(%s)", i, thunk.shared ? "host" : "core",
                          SlotsText(results), results.empty() ? "" : " = ", NameOf(thunk.kind),
                          SlotsText(thunk.operands));
    if (!thunk.targets.empty()) absl::StrAppend(&text, " to ", absl::StrJoin(thunk.targets, ", "));
    if (thunk.instruction != nullptr) absl::StrAppend(&text, "  // ", OpText(*thunk.instruction));
    text += "\n";
  }
  return text;
}

}  // namespace

std::vector<std::string> DumpPoints() {
  std::vector<std::string> points = PassNames();
  points.emplace_back(kPlan);
  return points;
}

absl::StatusOr<std::string> Dump(absl::string_view point, const Module& module,
                                 PassContext context) {
  const std::vector<std::string> points = DumpPoints();
  REQUIRE(std::ranges::count(points, point) > 0, "there is no pass ", Quoted(point), "; there are ",
          absl::StrJoin(points, ", "));
  std::optional<std::string> text;
  context.options.observe = [&](absl::string_view pass, const Module& after) {
    if (pass == point) text = PrintModule(after);
  };
  absl::StatusOr<Module> program = module;
  for (Stage stage :
       {Stage::kImport, Stage::kOrder, Stage::kInline, Stage::kExpand, Stage::kSpecialize}) {
    program = RunPasses(stage, *std::move(program), context);
    if (text) return *text;
    RETURN_IF_ERROR(program.status());
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan,
                   MakePlan(program->entry, context.shared_parameters, context.replicas));
  return PlanText(*plan);
}

}  // namespace tpusim
