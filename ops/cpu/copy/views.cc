// Ops that only look at their operand another way. They have no kernels: whatever reads them takes
// their strides.
#include "ops/cpu/copy/views.h"

#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::Status CheckMapping(Inference& in, int rank) {
  REQUIRE(std::ssize(in.attrs.dimensions) == in.operand(0).rank(), "dimensions ",
          ListText(in.attrs.dimensions), " must have an entry for each of the operand's");
  return in.CheckDims("dimensions", in.attrs.dimensions, rank);
}

absl::Status InferBroadcast(Inference& in) {
  ASSIGN_OR_RETURN(Extents result, in.DeclaredExtents());
  RETURN_IF_ERROR(CheckMapping(in, static_cast<int>(result.size())));
  for (int d = 0; d < in.operand(0).rank(); ++d) {
    const int64_t to = in.attrs.dimensions[d];
    const Extent from = in.extent(0, d);
    if (from.bounded || (in.real_sizes() && in.op.shape().bounded(to))) {
      result[to] = from;
    } else {
      REQUIRE(from.size == result[to].size || from.size == 1, "the size ", from.size,
              " cannot be broadcast to ", result[to].size);
    }
  }
  return in.Result(in.operand(0).type, result);
}

// The declared result, with real sizes from operands 1 and on.
absl::StatusOr<Extents> SizesFromOperands(Inference& in) {
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  REQUIRE(in.operand_count() == 1 + declared.rank(), "needs a size for each dimension of ",
          declared.ToString());
  Extents result(declared.rank());
  for (int d = 0; d < declared.rank(); ++d) {
    ASSIGN_OR_RETURN(result[d], in.SizedBy(1 + d, declared, d));
  }
  return result;
}

absl::Status InferDynamicBroadcast(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, SizesFromOperands(in));
  RETURN_IF_ERROR(CheckMapping(in, static_cast<int>(result.size())));
  for (int d = 0; d < in.operand(0).rank(); ++d) {
    const Extent from = in.extent(0, d);
    const Extent& to = result[in.attrs.dimensions[d]];
    REQUIRE(from.bounded || to.bounded || from.size == to.size || from.size == 1, "the size ",
            from.size, " cannot be broadcast to ", to.size);
  }
  return in.Result(in.operand(0).type, result);
}

absl::Status ReshapeTo(Inference& in, const Extents& result) {
  RETURN_IF_ERROR(in.Result(in.operand(0).type, result));
  const Shape& to = in.shapes[0];
  REQUIRE(
      !to.is_static() || !in.operand(0).is_static() || to.elements() == in.operand(0).elements(),
      in.operand(0).elements(), " elements cannot be reshaped to ", ListText(to.dims));
  return absl::OkStatus();
}

// The compiler turns a reshape of a bounded operand into a dynamic-reshape.
absl::Status InferReshape(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, in.DeclaredExtents());
  return ReshapeTo(in, result);
}

absl::Status InferDynamicReshape(Inference& in) {
  ASSIGN_OR_RETURN(const Extents result, SizesFromOperands(in));
  return ReshapeTo(in, result);
}

absl::Status InferTranspose(Inference& in) {
  RETURN_IF_ERROR(CheckMapping(in, in.operand(0).rank()));
  return in.Result(in.operand(0).type, in.extents(0, in.attrs.dimensions));
}

absl::Status InferReverse(Inference& in) {
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  return in.Result(in.operand(0).type, in.extents(0));
}

// As in XLA, a slice of a bounded dimension ends where the real data does.
absl::Status InferSlice(Inference& in) {
  Extents result = in.extents(0);
  REQUIRE(in.attrs.slice.size() == result.size(), "needs a range for each dimension");
  for (size_t d = 0; d < result.size(); ++d) {
    const auto [start, limit, stride] = in.attrs.slice[d];
    const int64_t size = result[d].size;
    REQUIRE(start >= 0 && start <= limit && limit <= kMaxDimension && stride > 0 &&
                (limit <= size || result[d].bounded || in.real_sizes()),
            "[", start, ":", limit, ":", stride, "] is no slice of the size ", size);
    if (start == 0 && limit >= size && stride == 1) continue;
    result[d] =
        result[d].Resized(CeilDiv(std::max<int64_t>(std::min(limit, size) - start, 0), stride));
  }
  return in.Result(in.operand(0).type, result);
}

absl::Status InferSetDimensionSize(Inference& in) {
  REQUIRE(in.attrs.dimensions.size() == 1, "needs one dimension");
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  const auto dim = static_cast<int>(in.attrs.dimensions[0]);
  Extents result = in.extents(0);
  REQUIRE(declared.rank() == in.operand(0).rank() &&
              (result[dim].bounded || in.real_sizes() || result[dim].size == declared.dims[dim]),
          "cannot give ", declared.ToString());
  ASSIGN_OR_RETURN(result[dim], in.SizedBy(1, declared, dim));
  return in.Result(in.operand(0).type, result);
}

// A bounded dimension can also grow, into zeros. That is no view.
absl::StatusOr<Kernel> PrepareSetDimensionSize(const Instruction& op) {
  std::vector<PadDim> padding;
  for (int d = 0; d < op.shape().rank(); ++d) {
    padding.push_back({.high = op.shape().dims[d] - op.operand_shape(0).dims[d]});
  }
  if (op.shape() == op.operand_shape(0)) return Kernel{.storage = Kernel::Storage::kAlias};
  BoxList boxes(op.shape());
  boxes.AddPadded(View::Dense(op.operand_shape(0).dims), padding);
  return Kernel{[boxes, zero = Tensor::Scalar(op.shape().type, 0.0)](const KernelCall& call) {
    boxes.Write(call.result().data(), {call.operand(0).data(), zero.data()}, call.worker);
  }};
}

}  // namespace

std::optional<View> ApplyView(const Instruction& instruction, const View& operand) {
  const Dims& dims = instruction.shape().dims;
  const Attributes& attrs = instruction.attrs();
  if (IsReshape(instruction.opcode)) return operand.Reshape(dims);
  if (IsBroadcast(instruction.opcode)) return operand.Broadcast(dims, attrs.dimensions);
  View view = operand;
  switch (instruction.opcode) {
    case Opcode::kTranspose:
      return operand.Select(attrs.dimensions);
    case Opcode::kReverse:
      for (int64_t d : attrs.dimensions) view.Narrow(d, dims[d] - 1, dims[d], -1);
      return view;
    case Opcode::kSlice:
      for (int d = 0; d < view.rank(); ++d) {
        view.Narrow(d, attrs.slice[d].start, dims[d], attrs.slice[d].stride);
      }
      return view;
    default:
      return operand.Cropped(dims);
  }
}

ResolvedView ResolveView(Value value) {
  if (value->op_class() != OpClass::kView) return {value, View::Dense(value.dims())};
  ResolvedView resolved = ResolveView(value->operands[0]);
  resolved.view = ApplyView(*value.instruction, resolved.view).value();
  return resolved;
}

FusedInput::FusedInput(const Computation& fused, Value source) {
  if (source->opcode == Opcode::kConstant) {
    literal = source->attrs().literal;
    return;
  }
  // Parameters are in the order of their ids, and there can be thousands.
  const auto by_id = [](Value parameter) { return parameter->id; };
  operand = static_cast<int>(std::ranges::lower_bound(fused.parameters, source->id, {}, by_id) -
                             fused.parameters.begin());
}

OpDefs ViewOps() {
  return {
      {Opcode::kBroadcast, InferBroadcast},
      {Opcode::kDynamicBroadcast, InferDynamicBroadcast},
      {Opcode::kDynamicReshape, InferDynamicReshape},
      {Opcode::kReshape, InferReshape},
      {Opcode::kReverse, InferReverse},
      {Opcode::kSetDimensionSize, InferSetDimensionSize, PrepareSetDimensionSize},
      {Opcode::kSlice, InferSlice},
      {Opcode::kTranspose, InferTranspose},
  };
}

}  // namespace tpusim
