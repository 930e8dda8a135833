// Ops that put elements in other places, which their attributes fix.
#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

using Kind = DimLink::Kind;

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

absl::Status InferPad(Inference& in) {
  RETURN_IF_ERROR(in.CheckScalar(1, in.operand(0).type));
  Extents result = in.extents(0);
  REQUIRE(in.attrs.padding.size() == result.size(), "needs padding for each of ", result.size(),
          " dimensions, not for ", in.attrs.padding.size());
  for (size_t d = 0; d < result.size(); ++d) {
    const PadDim& pad = in.attrs.padding[d];
    for (int64_t amount : {pad.low, pad.high, pad.interior}) {
      REQUIRE_LIMIT(amount >= -kMaxDimension && amount <= kMaxDimension, "the padding ", amount,
                    " is beyond the limit of ", kMaxDimension);
    }
    REQUIRE(pad.interior >= 0, "the interior padding ", pad.interior, " is negative");
    if (pad != PadDim{}) result[d] = result[d].Resized(PaddedSize(result[d].size, pad));
  }
  return in.Result(in.operand(0).type, result);
}

absl::Status InferConcatenate(Inference& in) {
  REQUIRE(in.attrs.dimensions.size() == 1, "needs one dimension");
  const int64_t axis = in.attrs.dimensions[0];
  ASSIGN_OR_RETURN(Extents result, in.TieOperands(0, in.operand_count(), axis));
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  for (int i = 1; i < in.operand_count(); ++i) {
    REQUIRE(in.operand(i).type == in.operand(0).type, "the operands must have one type");
    const Extent part = in.extent(i, axis);
    result[axis] = {result[axis].size + part.size, result[axis].bounded || part.bounded};
  }
  return in.Result(in.operand(0).type, result);
}

DimMap BroadcastDims(Value result) {
  const Shape& operand = result->operand_shape(0);
  DimMap map;
  for (int d = 0; d < operand.rank(); ++d) {
    const int64_t to = result->attrs().dimensions[d];
    const bool stretches = operand.dims[d] != result.dims()[to] && !operand.bounded(d);
    if (!stretches) map.links.push_back({0, d, to});
  }
  return map;
}

DimMap ReshapeDims(Value /*result*/) { return {.reshapes = true}; }

DimMap TransposeDims(Value result) {
  return DimMap().Link(0, result->attrs().dimensions, Sequence(result.rank()));
}

// Padding is a matter of position. It stays at the end, though its values come to the front.
DimMap ReverseDims(Value result) {
  return DimsOf(result, 0, result->attrs().dimensions, Kind::kMixed);
}

DimMap SliceDims(Value result) {
  DimMap map = DimsOf(result, 0);
  for (DimLink& link : map.links) {
    const SliceDim whole{0, result->operand_shape(0).dims[link.dim]};
    if (result->attrs().slice[link.dim] != whole) link.kind = Kind::kSliced;
  }
  return map;
}

DimMap PadDims(Value result) {
  DimMap map = DimsOf(result, 0);
  for (DimLink& link : map.links) {
    if (result->attrs().padding[link.dim] != PadDim{}) link.kind = Kind::kPadded;
  }
  return map;
}

DimMap ConcatenateDims(Value result) {
  return DimsOfEach(result, std::ssize(result->operands), result->attrs().dimensions,
                    Kind::kJoined);
}

OpDef ViewOp(Opcode opcode, absl::Status (*infer)(Inference&), DimMap (*map_dims)(Value),
             absl::string_view attributes) {
  return {opcode,
          infer,
          map_dims,
          NoArithmetic,
          FusionRole::kCheap,
          attributes,
          /*moved_operands=*/1,
          /*reads_part=*/opcode == Opcode::kSlice};
}

}  // namespace

OpDefs ShapeOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      ViewOp(kBroadcast, InferBroadcast, BroadcastDims, "dimensions?"),
      ViewOp(kDynamicBroadcast, InferDynamicBroadcast, BroadcastDims, "dimensions?"),
      ViewOp(kDynamicReshape, InferDynamicReshape, ReshapeDims, ""),
      ViewOp(kReshape, InferReshape, ReshapeDims, "inferred_dimension?"),
      ViewOp(kReverse, InferReverse, ReverseDims, "dimensions"),
      ViewOp(kSetDimensionSize, InferSetDimensionSize, OwnOperandDims, "dimensions"),
      ViewOp(kSlice, InferSlice, SliceDims, "slice?"),
      ViewOp(kTranspose, InferTranspose, TransposeDims, "dimensions"),
      {kConcatenate, InferConcatenate, ConcatenateDims, NoArithmetic, kLoop, "dimensions",
       OpDef::kAllOperands},
      {kPad, InferPad, PadDims, NoArithmetic, kLoop, "padding?", /*moved_operands=*/2},
  };
}

}  // namespace tpusim
