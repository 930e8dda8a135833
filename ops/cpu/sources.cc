// Ops that make values out of nothing, or out of sizes.
#include "absl/strings/str_replace.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::Status InferDeclared(Inference& in) { return in.Results(in.op.shapes); }

// Memory that will be written before it is read.
absl::StatusOr<Kernel> PrepareAllocate(const Instruction&) {
  return Kernel{[](const KernelCall&) {}};
}

absl::Status InferConstant(Inference& in) { return in.Results({in.attrs.literal.shape()}); }

absl::Status InferCoreId(Inference& in) { return in.Result(DType::kU32, {}); }

absl::Status InferIota(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.DeclaredExtents());
  REQUIRE(in.attrs.dimensions.size() == 1, "needs an iota_dimension");
  RETURN_IF_ERROR(
      in.CheckDims("iota_dimension", in.attrs.dimensions, static_cast<int>(result.size())));
  return in.Result(in.op.shape().type, result);
}

// The compiler leaves only s32 vectors, and converts and broadcasts those.
absl::StatusOr<Kernel> PrepareIota(const Instruction&) {
  return Kernel{[](const KernelCall& call) {
    auto* first = call.result().data<int32_t>();
    std::iota(first, first + call.result().elements(), 0);
  }};
}

absl::Status InferGetDimensionSize(Inference& in) {
  REQUIRE(in.attrs.dimensions.size() == 1, "needs one dimension");
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  return in.Result(DType::kS32, {});
}

absl::StatusOr<Kernel> PrepareGetDimensionSize(const Instruction& op) {
  const auto size = static_cast<int32_t>(op.operand_shape(0).dims[op.attrs().dimensions[0]]);
  return Kernel{[size](const KernelCall& call) { *call.result().data<int32_t>() = size; }};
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

absl::StatusOr<Kernel> PrepareAssert(const Instruction&) {
  return Kernel{.storage = Kernel::Storage::kAlias};
}

}  // namespace

OpDefs SourceOps() {
  return {
      {Opcode::kAllocate, InferDeclared, PrepareAllocate},
      {Opcode::kAssert, InferAssert, PrepareAssert},
      {Opcode::kConstant, InferConstant},
      {Opcode::kCoreId, InferCoreId},
      {Opcode::kGetDimensionSize, InferGetDimensionSize, PrepareGetDimensionSize},
      {Opcode::kIota, InferIota, PrepareIota},
      {Opcode::kParameter, InferDeclared},
      {Opcode::kPartitionId, InferCoreId},
      {Opcode::kReplicaId, InferCoreId},
  };
}

}  // namespace tpusim
