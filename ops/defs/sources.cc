// Ops that make values out of nothing, out of sizes or out of a random state.
#include "absl/strings/str_replace.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::Status InferConstant(Inference& in) { return in.Results({in.attrs.literal.shape()}); }

absl::Status InferCoreId(Inference& in) { return in.Result(DType::kU32, {}); }

absl::Status InferIota(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.DeclaredExtents());
  REQUIRE(in.attrs.dimensions.size() == 1, "needs an iota_dimension");
  RETURN_IF_ERROR(
      in.CheckDims("iota_dimension", in.attrs.dimensions, static_cast<int>(result.size())));
  return in.Result(in.op.shape().type, result);
}

absl::Status InferGetDimensionSize(Inference& in) {
  REQUIRE(in.attrs.dimensions.size() == 1, "needs one dimension");
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  return in.Result(DType::kS32, {});
}

// assert(x, condition, details...) is x, or an error with its message.
absl::Status InferAssert(Inference& in) {
  REQUIRE(in.operand_count() >= 2, "needs a value and a condition");
  RETURN_IF_ERROR(in.CheckScalar(1, DType::kPred));
  std::vector<std::pair<std::string, std::string>> details;
  for (int i = 2; i < in.operand_count(); ++i) {
    REQUIRE(in.operand(i).rank() == 0 && IsInteger(in.operand(i).type),
            "details must be integer scalars");
    details.emplace_back(absl::StrCat("$", i - 2),
                         absl::StrCat(ConstantInt(in.op.operands[i]).value_or(0)));
  }
  REQUIRE(!in.real_sizes() || ConstantInt(in.op.operands[1]) != 0,
          absl::StrReplaceAll(in.attrs.message, details));
  return in.Result(in.operand(0).type, in.extents(0));
}

absl::Status InferRngBitGenerator(Inference& in) {
  const Shape& state = in.operand(0);
  REQUIRE(state == Shape(DType::kU64, {2}) || state == Shape(DType::kU64, {3}),
          "the state must be u64[2] or u64[3]");
  const std::string& algorithm = in.attrs.algorithm;
  REQUIRE(algorithm == "rng_default" || algorithm == "rng_philox" || algorithm == "rng_three_fry",
          "the algorithm must be rng_default, rng_philox or rng_three_fry");
  ASSIGN_OR_RETURN(const Extents bits, in.DeclaredExtents(1));
  const DType type = in.op.shapes[1].type;
  REQUIRE(type != DType::kPred && !IsComplex(type), "cannot give ", TypeName(type));
  RETURN_IF_ERROR(in.Results({state}));
  return in.Result(type, bits);
}

// The operands are a mean and a standard deviation, or the ends of a range.
absl::Status InferRng(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.DeclaredExtents());
  const DType type = in.op.shape().type;
  const bool normal = in.attrs.distribution == "rng_normal";
  REQUIRE(normal || in.attrs.distribution == "rng_uniform",
          "the distribution must be rng_uniform or rng_normal");
  REQUIRE(normal ? IsFloat(type) : !IsComplex(type), in.attrs.distribution, " cannot give ",
          TypeName(type));
  for (int i : {0, 1}) RETURN_IF_ERROR(in.CheckScalar(i, type));
  return in.Result(type, result);
}

Cost RngCost(const Instruction& op) {
  constexpr double kOpsPerWord = 50;
  return {kOpsPerWord * static_cast<double>(op.shapes.back().elements())};
}

}  // namespace

OpDefs SourceOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kAllocate, InferDeclared, NoDims, NoArithmetic, kAlone},
      {kAssert, InferAssert, OwnOperandDims, NoArithmetic, kAlone, "message?",
       /*moved_operands=*/1},
      {kConstant, InferConstant, NoDims, NoArithmetic, kCheap},
      {kCoreId, InferCoreId, NoDims, NoArithmetic, kCheap},
      {kGetDimensionSize, InferGetDimensionSize, NoDims, NoArithmetic, kCheap, "dimensions"},
      {kIota, InferIota, NoDims, NoArithmetic, kCheap, "iota_dimension"},
      {kParameter, InferDeclared, NoDims, NoArithmetic, kStored},
      {kPartitionId, InferCoreId, NoDims, NoArithmetic, kCheap},
      {kReplicaId, InferCoreId, NoDims, NoArithmetic, kCheap},
      {kRng, InferRng, NoDims, RngCost, kAlone, "distribution"},
      {kRngBitGenerator, InferRngBitGenerator, NoDims, RngCost, kAlone, "algorithm"},
  };
}

}  // namespace tpusim
