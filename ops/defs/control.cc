// Ops that call other computations, or pass values through. Analyses look inside the former.
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

// The compiler works out which dimensions are bounded, so only types and fixed sizes are compared.
absl::Status CheckAgree(absl::string_view what, ValueSpan got, ValueSpan want) {
  REQUIRE(std::ranges::equal(got, want, &Shape::CanEqual, &Value::shape, &Value::shape), what, " (",
          ShapesText(ShapesOf(got)), ") must be (", ShapesText(ShapesOf(want)), ")");
  return absl::OkStatus();
}

absl::Status InferCall(Inference& in) {
  REQUIRE(in.op.called.size() == 1, "needs a computation to call");
  RETURN_IF_ERROR(CheckAgree("the arguments", in.op.operands, in.op.called[0]->parameters));
  return in.Results(ShapesOf(in.op.called[0]->results));
}

absl::Status InferWhile(Inference& in) {
  REQUIRE(in.op.called.size() == 2, "needs a condition and a body");
  const Computation& condition = *in.op.called[0];
  const Computation& body = *in.op.called[1];
  RETURN_IF_ERROR(CheckAgree("the condition's parameters", condition.parameters, in.op.operands));
  RETURN_IF_ERROR(CheckAgree("the body's parameters", body.parameters, in.op.operands));
  RETURN_IF_ERROR(CheckAgree("the body's results", body.results, in.op.operands));
  REQUIRE(ShapesOf(condition.results) == Shapes{Shape(DType::kPred, {})},
          "the condition must give pred[]");
  return in.Results(ShapesOf(body.parameters));
}

absl::Status InferConditional(Inference& in) {
  const auto& branches = in.op.called;
  size_t operands = 1;
  for (const ComputationPtr& branch : branches) operands += branch->parameters.size();
  REQUIRE(!branches.empty() && in.op.operands.size() == operands,
          "needs a selector, and an argument for each branch");
  const bool predicated = in.operand(0).type == DType::kPred && branches.size() == 2;
  RETURN_IF_ERROR(in.CheckScalar(0, predicated ? DType::kPred : DType::kS32));
  Shapes results = ShapesOf(branches[0]->results);
  for (int b = 0; b < std::ssize(branches); ++b) {
    RETURN_IF_ERROR(
        CheckAgree("a branch's arguments", BranchArguments(in.op, b), branches[b]->parameters));
    RETURN_IF_ERROR(CheckAgree("a branch's results", branches[b]->results, branches[0]->results));
    for (size_t i = 0; i < results.size(); ++i) results[i].Cover(branches[b]->results[i].shape());
  }
  return in.Results(results);
}

absl::Status InferPassThrough(Inference& in) {
  for (int i = 0; i < in.operand_count(); ++i)
    RETURN_IF_ERROR(in.Result(in.operand(i).type, in.extents(i)));
  return absl::OkStatus();
}

Cost FusionCost(const Instruction& op) { return {TotalFlops(*op.called[0])}; }

}  // namespace

OpDefs ControlOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kCall, InferCall, NoDims, NoArithmetic, kAlone, "to_apply"},
      {kConditional, InferConditional, NoDims, NoArithmetic, kAlone,
       "true_computation? false_computation? branch_computations?"},
      {.opcode = kCopy,
       .infer = InferPassThrough,
       .map_dims = OwnOperandDims,
       .cost = NoArithmetic,
       .fusion = kCheap,
       .moved_operands = 1},
      {kFusion, InferCall, NoDims, FusionCost, kAlone, "calls"},
      {.opcode = kOptBarrier,
       .infer = InferPassThrough,
       .map_dims = OwnOperandDims,
       .cost = NoArithmetic,
       .fusion = kAlone,
       .moved_operands = OpDef::kAllOperands},
      {.opcode = kWhile,
       .infer = InferWhile,
       .map_dims = NoDims,
       .cost = NoArithmetic,
       .fusion = kAlone,
       .attributes = "condition body",
       .updates_in_place = true},
  };
}

}  // namespace tpusim
