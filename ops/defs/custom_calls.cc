#include "ops/defs/custom_calls.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "ops/base/text.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::Status InferKernel(Inference& in) {
  return in.op.called.empty() ? InferDeclared(in) : DefinitionOf(Opcode::kCall).infer(in);
}

// An annotation gives its operands back, or else nothing.
absl::Status InferAnnotation(Inference& in) {
  return in.op.shapes.empty() ? absl::OkStatus() : DefinitionOf(Opcode::kOptBarrier).infer(in);
}

absl::Status InferMove(Inference& in) {
  REQUIRE(in.operand_count() == 1, in.attrs.target, " needs one array");
  return DefinitionOf(Opcode::kOptBarrier).infer(in);
}

DimMap MoveDims(Value result) { return DefinitionOf(Opcode::kOptBarrier).map_dims(result); }

// The first operand and the first result are batches of matrices of one shape. What follows them
// is a vector for each matrix: as long as its diagonal, and then as its columns.
template <CustomCall kCall, int kOperands, int kResults>
absl::Status InferFactorization(Inference& in) {
  REQUIRE(
      in.operand_count() == kOperands && in.operand(0).rank() >= 2 && IsInexact(in.operand(0).type),
      in.attrs.target, " needs matrices of floats");
  const DType type = in.operand(0).type;
  Extents batch = in.extents(0);
  RETURN_IF_ERROR(in.Result(type, batch));
  const Extent rows = batch[batch.size() - 2];
  const Extent columns = batch.back();
  batch.resize(batch.size() - 2);
  if (kCall == CustomCall::kEigh) RETURN_IF_ERROR(in.Tie(rows, columns).status());
  if (kOperands == 2) {
    REQUIRE(in.operand(1).rank() == std::ssize(batch) + 1 && in.operand(1).type == type,
            "needs a vector of factors for each matrix");
    for (int d = 0; d < std::ssize(batch); ++d)
      RETURN_IF_ERROR(in.Tie(batch[d], in.extent(1, d)).status());
  }
  const Extent diagonal{std::min(rows.size, columns.size), rows.bounded || columns.bounded};
  for (int i = 1; i < kResults; ++i) {
    Extents vectors = batch;
    vectors.push_back(i == 1 ? diagonal : rows);
    const DType numbers = kCall == CustomCall::kEigh ? PartType(type) : type;
    RETURN_IF_ERROR(in.Result(kCall == CustomCall::kLu ? DType::kS32 : numbers, vectors));
  }
  return absl::OkStatus();
}

DimMap FactorizationDims(Value result) {
  const Ints batch = Sequence(result->operands[0].rank() - 2);
  if (result.index > 0) return DimMap().Link(0, batch, batch);
  return DimsOf(result, 0, Sequence(2, std::ssize(batch)), DimLink::Kind::kMixed);
}

struct CustomCallDef {
  absl::string_view target;
  CustomCall call;
  absl::Status (*infer)(Inference&) = InferDeclared;
  DimMap (*map_dims)(Value result) = NoDims;
};

template <CustomCall kCall, int kOperands, int kResults>
constexpr CustomCallDef Factorization(absl::string_view target) {
  return {target, kCall, InferFactorization<kCall, kOperands, kResults>, FactorizationDims};
}

const CustomCallDef& Find(absl::string_view target) {
  using enum CustomCall;
  static constexpr CustomCallDef kOther{"", kUnknown};
  static constexpr auto kRegistry = std::to_array<CustomCallDef>({
      {"Sharding", kAnnotation, InferAnnotation},
      {"xla.sdy.FuncResultSharding", kAnnotation, InferAnnotation},
      {"xla.sdy.PropagationBarrier", kAnnotation, InferAnnotation},
      {"xla.sdy.ShardingGroup", kAnnotation, InferAnnotation},
      {"LayoutConstraint", kAnnotation, InferAnnotation},
      {"annotate_device_placement", kMoveToDevice, InferMove, MoveDims},
      {"MoveToDevice", kMoveToDevice, InferMove, MoveDims},
      {"MoveToHost", kMoveToHost, InferMove, MoveDims},
      {"AllocateBuffer", kAllocateBuffer},
      {"xla.sdy.GlobalToLocalShape", kEnterShardMap},
      {"SPMDFullToShardShape", kEnterShardMap},
      {"xla.sdy.LocalToGlobalShape", kLeaveShardMap},
      {"SPMDShardToFullShape", kLeaveShardMap},
      {"PadToStatic", kPadToStatic},
      {"PartialReduce", kPartialReduce},
      {"SliceToDynamic", kSliceToDynamic},
      {"TopK", kTopK},
      {"cpu_digamma_ffi", kDigamma},
      {"cpu_lgamma_ffi", kLogGamma},
      Factorization<kEigh, 1, 2>("Eigh"),
      Factorization<kHouseholderProduct, 2, 1>("ProductOfElementaryHouseholderReflectors"),
      Factorization<kLu, 1, 3>("LuDecomposition"),
      Factorization<kQr, 1, 2>("Qr"),
      {kLeftOutConstantTarget, kLeftOutConstant},
      {"tpu_custom_call", kPallas, InferKernel},
      {"xla_ffi_python_cpu_callback", kHostCallback},
      {"xla_ffi_partitioned_python_cpu_callback", kHostCallback},
  });
  const auto* found = std::ranges::find(kRegistry, target, &CustomCallDef::target);
  return found == kRegistry.end() ? kOther : *found;
}

absl::string_view ConfigBetween(const Instruction& call, absl::string_view start, char end) {
  const absl::string_view config = call.attrs().backend_config;
  const size_t found = config.find(start);
  if (found == absl::string_view::npos) return "";
  const absl::string_view rest = config.substr(found + start.size());
  return rest.substr(0, rest.find(end));
}

absl::Status InferCustomCall(Inference& in) { return Find(in.attrs.target).infer(in); }

DimMap CustomCallDims(Value result) { return Find(result->attrs().target).map_dims(result); }

}  // namespace

CustomCall CustomCallOf(const Instruction& op) {
  if (op.opcode != Opcode::kCustomCall) return CustomCall::kNone;
  const CustomCall call = Find(op.attrs().target).call;
  // JAX has one target for both ways, and names the memory: "pinned_host" or "unpinned_host".
  const bool to_host = call == CustomCall::kMoveToDevice &&
                       absl::StrContains(op.attrs().frontend_attributes, "pinned_host");
  return to_host ? CustomCall::kMoveToHost : call;
}

absl::StatusOr<int64_t> CallbackIndex(const Instruction& call) {
  int32_t index = 0;
  REQUIRE(absl::SimpleAtoi(ConfigBetween(call, "index = ", ':'), &index) && index >= 0,
          "its backend_config lacks the callback's index");
  return index;
}

absl::Status WhyItCannotRun(const Instruction& call) {
  const std::string& target = call.attrs().target;
  if (CustomCallOf(call) == CustomCall::kPallas) {
    const absl::string_view refusal = ConfigBetween(call, R"("refusal": ")", '"');
    REQUIRE(refusal.empty(), refusal);
    return Invalid(
        "is a Pallas kernel (tpu_custom_call) in Mosaic's form, which can be estimated but not "
        "run; "
        "give the function to tpusim in Python, or export it with interpret=True");
  }
  const bool for_cpu = absl::StartsWith(target, "lapack_");
  return Invalid("the custom call ", Quoted(target), " is not supported",
                 for_cpu ? "; export the program with lowering_platforms=(\"tpu\",)" : "");
}

OpDefs CustomCallOps() {
  return {{Opcode::kCustomCall, InferCustomCall, CustomCallDims, NoArithmetic, FusionRole::kAlone,
           "custom_call_target backend_config? to_apply? called_computations? window? dim_labels? "
           "feature_group_count? batch_group_count? operand_precision?"}};
}

}  // namespace tpusim
