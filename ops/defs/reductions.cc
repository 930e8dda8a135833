// Ops that combine or order all the elements along some dimensions.
#include "ops/defs/reductions.h"

#include <cmath>

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::Status InferReduce(Inference& in) {
  ASSIGN_OR_RETURN(const Extents all, CheckReduction(in));
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  Extents kept;
  for (int64_t d : Complement(std::ssize(all), in.attrs.dimensions)) kept.push_back(all[d]);
  for (int i = 0; i < in.operand_count() / 2; ++i)
    RETURN_IF_ERROR(in.Result(in.operand(i).type, kept));
  return absl::OkStatus();
}

absl::Status InferSort(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, in.operand_count()));
  REQUIRE(in.attrs.dimensions.size() == 1, "needs one dimension");
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  std::vector<DType> pairs;
  for (Value operand : in.op.operands) {
    pairs.insert(pairs.end(), 2, operand.type());
    RETURN_IF_ERROR(in.Result(operand.type(), result));
  }
  return in.CheckFunction(0, pairs, {DType::kPred});
}

absl::Status InferTopK(Inference& in) {
  Extents result = in.extents(0);
  REQUIRE(!result.empty(), "needs a dimension");
  REQUIRE(in.attrs.k >= 0 && (result.back().bounded || in.attrs.k <= result.back().size),
          "cannot take ", in.attrs.k, " of ", result.back().size, " elements");
  result.back() = {in.attrs.k};
  RETURN_IF_ERROR(in.Result(in.operand(0).type, result));
  return in.Result(DType::kS32, result);
}

// (x, scale, offset) gives (y, mean, variance) in training. With the mean and the variance behind
// them, they give y alone. (x, scale, mean, variance, dy) gives the gradients of x, scale and
// offset.
absl::Status InferBatchNorm(Inference& in) {
  RETURN_IF_ERROR(in.CheckDims("feature_index", {in.attrs.feature_index}, in.operand(0).rank()));
  RETURN_IF_ERROR(in.Result(in.operand(0).type, in.extents(0)));
  for (int i = 0; i < 2 && in.op.opcode != Opcode::kBatchNormInference; ++i)
    RETURN_IF_ERROR(in.Result(in.operand(1).type, {in.extent(0, in.attrs.feature_index)}));
  return absl::OkStatus();
}

DimMap ReduceDims(Value result) {
  const Ints kept = Complement(result->operands[0].rank(), result->attrs().dimensions);
  DimMap map;
  for (int k = 0; k < std::ssize(result->shapes); ++k) map.Link(k, kept, Sequence(result.rank()));
  return map;
}

DimMap SortDims(Value result) {
  return DimsOfEach(result, std::ssize(result->operands), result->attrs().dimensions,
                    DimLink::Kind::kMixed);
}

DimMap TopKDims(Value result) {
  const Ints rows = Sequence(result.rank() - 1);
  return DimMap().Link(0, rows, rows);
}

DimMap BatchNormDims(Value result) {
  const int64_t feature = result->attrs().feature_index;
  if (result.index > 0) return DimMap().Link(0, {feature}, {0});
  return DimsOf(result, 0, Complement(result.rank(), {feature}), DimLink::Kind::kMixed);
}

Cost ReduceCost(const Instruction& op) {
  return {static_cast<double>(op.operand_shape(0).elements()) *
          static_cast<double>(op.shapes.size())};
}

// The compare-and-swaps of a sorting network, which is what a TPU runs.
Cost SortingNetwork(const Instruction& op, int64_t length) {
  const double levels = std::log2(static_cast<double>(length + 1));
  return {ReduceCost(op).flops * levels * (levels + 1) / 2};
}

Cost SortCost(const Instruction& op) {
  return SortingNetwork(op, op.operand_shape(0).dims[op.attrs().dimensions[0]]);
}

Cost TopKCost(const Instruction& op) { return SortingNetwork(op, op.attrs().k); }

Cost BatchNormCost(const Instruction& op) {
  constexpr double kOpsPerElement = 8;
  return {kOpsPerElement * static_cast<double>(op.shape().elements())};
}

}  // namespace

absl::StatusOr<Extents> CheckReduction(Inference& in) {
  const int count = in.operand_count() / 2;
  REQUIRE(count > 0 && in.operand_count() == 2 * count,
          "needs arrays, and an initial value for each");
  for (int i = 0; i < count; ++i) RETURN_IF_ERROR(in.CheckScalar(count + i, in.operand(i).type));
  RETURN_IF_ERROR(in.CheckCombiner(count));
  return in.TieOperands(0, count);
}

OpDefs ReductionOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kBatchNormGrad, InferBatchNorm, BatchNormDims, BatchNormCost, kRoot,
       "epsilon feature_index"},
      {kBatchNormInference, InferBatchNorm, BatchNormDims, BatchNormCost, kLoop,
       "epsilon feature_index"},
      {kBatchNormTraining, InferBatchNorm, BatchNormDims, BatchNormCost, kRoot,
       "epsilon feature_index"},
      {kReduce, InferReduce, ReduceDims, ReduceCost, kRoot, "dimensions to_apply"},
      {kSort, InferSort, SortDims, SortCost, kAlone, "dimensions to_apply"},
      {kTopK, InferTopK, TopKDims, TopKCost, kAlone, "k largest?"},
  };
}

}  // namespace tpusim
