// cholesky and triangular-solve, on batches of matrices.
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::StatusOr<Extent> SquareSide(Inference& in) {
  const int rank = in.operand(0).rank();
  REQUIRE(rank >= 2 && IsInexact(in.operand(0).type), "needs matrices of floats");
  return in.Tie(in.extent(0, rank - 2), in.extent(0, rank - 1));
}

absl::Status InferCholesky(Inference& in) {
  RETURN_IF_ERROR(SquareSide(in).status());
  return in.Result(in.operand(0).type, in.extents(0));
}

absl::Status InferTriangularSolve(Inference& in) {
  ASSIGN_OR_RETURN(const Extent side, SquareSide(in));
  const int rank = in.operand(0).rank();
  REQUIRE(in.operand(1).rank() == rank && in.operand(1).type == in.operand(0).type,
          "the operands must have one type and rank");
  for (int d = 0; d < rank - 2; ++d)
    RETURN_IF_ERROR(in.Tie(in.extent(0, d), in.extent(1, d)).status());
  RETURN_IF_ERROR(in.Tie(side, in.extent(1, in.attrs.left_side ? rank - 2 : rank - 1)).status());
  return in.Result(in.operand(1).type, in.extents(1));
}

// The result has the shape of the last operand.
DimMap SolveDims(Value result) {
  const Ints batch = Sequence(result.rank() - 2);
  DimMap map = DimsOf(result, std::ssize(result->operands) - 1, Sequence(2, result.rank() - 2),
                      DimLink::Kind::kMixed);
  return result->operands.size() > 1 ? map.Link(0, batch, batch) : map;
}

Cost SolveCost(const Instruction& op) {
  return {static_cast<double>(op.shape().elements()) *
          static_cast<double>(op.operand_shape(0).dims.back())};
}

}  // namespace

OpDefs LinearAlgebraOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kCholesky, InferCholesky, SolveDims, SolveCost, kAlone, "lower?"},
      {kTriangularSolve, InferTriangularSolve, SolveDims, SolveCost, kAlone,
       "left_side? lower? unit_diagonal? transpose_a?"},
  };
}

}  // namespace tpusim
