// Ops that take positions from data: dynamic-slice, dynamic-update-slice, gather and scatter.
#include "ops/defs/indexing.h"

#include "ops/base/text.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

using Kind = DimLink::Kind;

absl::Status CheckStarts(const Inference& in, int first) {
  REQUIRE(in.operand_count() >= first && in.operand_count() == first + in.operand(0).rank(),
          "needs a start for each dimension");
  for (int i = first; i < in.operand_count(); ++i) {
    REQUIRE(in.operand(i).rank() == 0 && IsInteger(in.operand(i).type),
            "the starts must be integer scalars");
  }
  return absl::OkStatus();
}

absl::Status CheckFits(int64_t slice, const Extent& whole) {
  REQUIRE(slice >= 0 && (whole.bounded || slice <= whole.size), "a slice of ", slice,
          " does not fit in the size ", whole.size);
  return absl::OkStatus();
}

// A slice as long as the bound means the whole dimension, so it takes the real size.
Extent SliceExtent(const Inference& in, int64_t dim, int64_t result_dim) {
  const Extent whole = in.extent(0, dim);
  const int64_t size = in.attrs.sizes[dim];
  const bool takes_all =
      in.real_sizes() ? in.op.shape().bounded(result_dim) : whole.bounded && size >= whole.size;
  return takes_all ? whole : Extent{size};
}

absl::Status InferDynamicSlice(Inference& in) {
  RETURN_IF_ERROR(CheckStarts(in, 1));
  REQUIRE(std::ssize(in.attrs.sizes) == in.operand(0).rank(), "needs a size for each dimension");
  Extents result;
  for (int d = 0; d < in.operand(0).rank(); ++d) {
    result.push_back(SliceExtent(in, d, d));
    RETURN_IF_ERROR(CheckFits(result[d].size, in.extent(0, d)));
  }
  return in.Result(in.operand(0).type, result);
}

absl::Status InferDynamicUpdateSlice(Inference& in) {
  RETURN_IF_ERROR(CheckStarts(in, 2));
  REQUIRE(in.operand(1).type == in.operand(0).type && in.operand(1).rank() == in.operand(0).rank(),
          "the update must have the operand's type and rank");
  for (int d = 0; d < in.operand(0).rank(); ++d) {
    const Extent update = in.extent(1, d);
    const Extent whole = in.extent(0, d);
    if (whole.bounded && update.size == whole.size) RETURN_IF_ERROR(in.Tie(update, whole).status());
    if (!update.bounded) RETURN_IF_ERROR(CheckFits(update.size, whole));
  }
  return in.Result(in.operand(0).type, in.extents(0));
}

absl::StatusOr<IndexedDims> CheckIndexing(Inference& in, int indices) {
  const Attributes& attrs = in.attrs;
  const int rank = in.operand(0).rank();
  const Shape& index = in.operand(indices);
  REQUIRE(IsInteger(index.type), "the indices must be integers");
  REQUIRE(attrs.index_vector_dim >= 0 && attrs.index_vector_dim <= index.rank(),
          "index_vector_dim is out of range");
  const bool has_vector = attrs.index_vector_dim < index.rank();
  RETURN_IF_ERROR(in.Tie(has_vector ? in.extent(indices, attrs.index_vector_dim) : Extent{1},
                         {std::ssize(attrs.index_map)})
                      .status());
  RETURN_IF_ERROR(in.CheckDims("collapsed and batching dimensions",
                               Join({attrs.collapsed_dims, attrs.operand_batch}), rank));
  RETURN_IF_ERROR(in.CheckDims("indexed and batching dimensions",
                               Join({attrs.index_map, attrs.operand_batch}), rank));
  RETURN_IF_ERROR(
      in.CheckDims("the indices' batching dimensions", attrs.index_batch, index.rank()));
  REQUIRE(attrs.index_batch.size() == attrs.operand_batch.size() &&
              !Contains(attrs.index_batch, attrs.index_vector_dim),
          "the batching dimensions do not pair up");
  for (size_t i = 0; i < attrs.index_batch.size(); ++i) {
    RETURN_IF_ERROR(
        in.Tie(in.extent(0, attrs.operand_batch[i]), in.extent(indices, attrs.index_batch[i]))
            .status());
  }
  const IndexedDims dims(attrs, rank, index.rank());
  REQUIRE(dims.slice_rank <= kMaxRank && attrs.window_dims.size() == dims.operand_windows.size(),
          "the window dimensions ", ListText(attrs.window_dims), " do not suit the operand");
  RETURN_IF_ERROR(in.CheckDims("the window dimensions", attrs.window_dims, dims.slice_rank));
  return dims;
}

absl::Status InferGather(Inference& in) {
  ASSIGN_OR_RETURN(const IndexedDims dims, CheckIndexing(in, 1));
  REQUIRE(std::ssize(in.attrs.sizes) == in.operand(0).rank(),
          "needs a slice size for each dimension");
  Extents result(dims.slice_rank);
  for (size_t i = 0; i < dims.slice_positions.size(); ++i) {
    result[dims.slice_positions[i]] = in.extent(1, dims.index_positions[i]);
  }
  for (size_t i = 0; i < dims.operand_windows.size(); ++i) {
    Extent& window = result[in.attrs.window_dims[i]];
    window = SliceExtent(in, dims.operand_windows[i], in.attrs.window_dims[i]);
    RETURN_IF_ERROR(CheckFits(window.size, in.extent(0, dims.operand_windows[i])));
  }
  RETURN_IF_ERROR(in.Result(in.operand(0).type, result));
  if (in.shapes[0].is_static() && in.shapes[0].elements() > 0) {
    for (int64_t d : in.attrs.collapsed_dims) RETURN_IF_ERROR(CheckFits(1, in.extent(0, d)));
  }
  return absl::OkStatus();
}

absl::Status InferScatter(Inference& in) {
  const int count = in.operand_count() / 2;
  REQUIRE(count > 0 && in.operand_count() == 2 * count + 1,
          "needs arrays, indices, and updates for each array");
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, count));
  ASSIGN_OR_RETURN(const Extents updates, in.TieOperands(count + 1, count));
  ASSIGN_OR_RETURN(const IndexedDims dims, CheckIndexing(in, count));
  RETURN_IF_ERROR(in.CheckCombiner(count));
  REQUIRE(std::ssize(updates) == dims.slice_rank, "the updates must have rank ", dims.slice_rank);
  for (size_t i = 0; i < dims.slice_positions.size(); ++i) {
    RETURN_IF_ERROR(
        in.Tie(updates[dims.slice_positions[i]], in.extent(count, dims.index_positions[i]))
            .status());
  }
  for (size_t i = 0; i < dims.operand_windows.size(); ++i) {
    const Extent& window = updates[in.attrs.window_dims[i]];
    const Extent& whole = result[dims.operand_windows[i]];
    if (whole.bounded && window.size == whole.size) RETURN_IF_ERROR(in.Tie(window, whole).status());
    if (!window.bounded) RETURN_IF_ERROR(CheckFits(window.size, whole));
  }
  for (int i = 0; i < count; ++i) {
    REQUIRE(in.operand(count + 1 + i).type == in.operand(i).type,
            "updates must have their array's type");
    RETURN_IF_ERROR(in.Result(in.operand(i).type, result));
  }
  return absl::OkStatus();
}

// Links two dimensions by `kind`, unless they are equally long.
DimLink LinkPart(Value result, int64_t operand, int64_t dim, int64_t result_dim, Kind kind) {
  const bool whole = result->operand_shape(operand).dims[dim] == result.dims()[result_dim];
  return {operand, dim, result_dim, whole ? Kind::kSame : kind};
}

DimMap DynamicSliceDims(Value result) {
  DimMap map;
  for (int d = 0; d < result.rank(); ++d)
    map.links.push_back(LinkPart(result, 0, d, d, Kind::kPart));
  return map;
}

DimMap DynamicUpdateSliceDims(Value result) {
  DimMap map = DimsOf(result, 0);
  for (int d = 0; d < result.rank(); ++d)
    map.links.push_back(LinkPart(result, 1, d, d, Kind::kPlaced));
  return map;
}

DimMap GatherDims(Value result) {
  const Attributes& attrs = result->attrs();
  const IndexedDims dims(attrs, result->operands[0].rank(), result->operands[1].rank());
  DimMap map;
  map.Link(1, dims.index_positions, dims.slice_positions);
  for (size_t i = 0; i < attrs.operand_batch.size(); ++i) {
    const int64_t position = IndexOf(dims.index_positions, attrs.index_batch[i]);
    map.links.push_back({0, attrs.operand_batch[i], dims.slice_positions[position]});
  }
  for (size_t i = 0; i < dims.operand_windows.size(); ++i) {
    map.links.push_back(
        LinkPart(result, 0, dims.operand_windows[i], attrs.window_dims[i], Kind::kPart));
  }
  return map;
}

DimMap ScatterDims(Value result) {
  const Attributes& attrs = result->attrs();
  const int64_t count = std::ssize(result->shapes);
  const IndexedDims dims(attrs, result.rank(), result->operands[count].rank());
  DimMap map = DimsOfEach(result, count, {}, Kind::kSame);
  map.Link(count, attrs.index_batch, attrs.operand_batch);
  for (int64_t updates = count + 1; updates <= 2 * count; ++updates) {
    for (size_t i = 0; i < attrs.operand_batch.size(); ++i) {
      const int64_t position = IndexOf(dims.index_positions, attrs.index_batch[i]);
      map.links.push_back({updates, dims.slice_positions[position], attrs.operand_batch[i]});
    }
    for (size_t i = 0; i < dims.operand_windows.size(); ++i) {
      map.links.push_back(
          LinkPart(result, updates, attrs.window_dims[i], dims.operand_windows[i], Kind::kPlaced));
    }
  }
  return map;
}

Cost ScatterCost(const Instruction& op) {
  return {static_cast<double>(op.operands.back().shape().elements())};
}

}  // namespace

OpDefs IndexingOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {.opcode = kDynamicSlice,
       .infer = InferDynamicSlice,
       .map_dims = DynamicSliceDims,
       .cost = NoArithmetic,
       .fusion = kCheap,
       .attributes = "dynamic_slice_sizes",
       .moved_operands = 1,
       .reads_part = true},
      {.opcode = kDynamicUpdateSlice,
       .infer = InferDynamicUpdateSlice,
       .map_dims = DynamicUpdateSliceDims,
       .cost = NoArithmetic,
       .fusion = kRoot,
       .moved_operands = 2,
       .updates_in_place = true},
      {.opcode = kGather,
       .infer = InferGather,
       .map_dims = GatherDims,
       .cost = NoArithmetic,
       .fusion = kLoop,
       .attributes = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims? "
                     "start_indices_batching_dims? index_vector_dim slice_sizes",
       .moved_operands = 1,
       .reads_part = true},
      {.opcode = kScatter,
       .infer = InferScatter,
       .map_dims = ScatterDims,
       .cost = ScatterCost,
       .fusion = kRoot,
       .attributes =
           "update_window_dims inserted_window_dims scatter_dims_to_operand_dims "
           "input_batching_dims? scatter_indices_batching_dims? index_vector_dim to_apply",
       .updates_in_place = true},
  };
}

}  // namespace tpusim
