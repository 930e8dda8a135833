// The ops of the matrix unit: dot, ragged-dot and convolution.
#include "ops/defs/products.h"

#include "ops/defs/op_table.h"
#include "ops/defs/window.h"

namespace tpusim {
namespace {

using namespace labels;  // NOLINT: these name the dimensions throughout.

absl::StatusOr<Extents> DotExtents(Inference& in) {
  const Attributes& attrs = in.attrs;
  REQUIRE(attrs.lhs_batch.size() == attrs.rhs_batch.size() &&
              attrs.lhs_contracting.size() == attrs.rhs_contracting.size(),
          "the batch and contracting dimensions must pair up");
  const Ints lhs = Join({attrs.lhs_batch, attrs.lhs_contracting});
  const Ints rhs = Join({attrs.rhs_batch, attrs.rhs_contracting});
  RETURN_IF_ERROR(in.CheckDims("the left dimensions", lhs, in.operand(0).rank()));
  RETURN_IF_ERROR(in.CheckDims("the right dimensions", rhs, in.operand(1).rank()));
  Extents result;
  for (size_t i = 0; i < lhs.size(); ++i) {
    ASSIGN_OR_RETURN(const Extent shared, in.Tie(in.extent(0, lhs[i]), in.extent(1, rhs[i])));
    if (i < attrs.lhs_batch.size()) result.push_back(shared);
  }
  for (int64_t d : LhsFreeDims(in.op)) result.push_back(in.extent(0, d));
  for (int64_t d : RhsFreeDims(in.op)) result.push_back(in.extent(1, d));
  return result;
}

absl::Status InferDot(Inference& in) {
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  ASSIGN_OR_RETURN(const Extents result, DotExtents(in));
  return in.Result(declared.type, result);
}

// Where the ragged dimension is contracted, each group has a sum of its own.
bool KeepsGroups(const Instruction& op) {
  return op.opcode == Opcode::kRaggedDot &&
         Contains(op.attrs().lhs_contracting, op.attrs().lhs_ragged[0]);
}

// The third operand's last dimension cuts one of the left operand's into groups.
absl::Status InferRaggedDot(Inference& in) {
  const Attributes& attrs = in.attrs;
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  REQUIRE(attrs.lhs_ragged.size() == 1 && in.operand(2).rank() > 0 && IsInteger(in.operand(2).type),
          "needs two operands, their group sizes and one of lhs_ragged_dims");
  RETURN_IF_ERROR(in.CheckDims("lhs_ragged_dims", attrs.lhs_ragged, in.operand(0).rank()));
  RETURN_IF_ERROR(in.CheckDims("the right dimensions",
                               Join({attrs.rhs_batch, attrs.rhs_contracting, attrs.rhs_group}),
                               in.operand(1).rank()));
  const bool is_free = Contains(LhsFreeDims(in.op), attrs.lhs_ragged[0]);
  REQUIRE(attrs.rhs_group.size() == size_t{is_free}, "needs ", is_free ? "one" : "none",
          " of rhs_group_dims");
  ASSIGN_OR_RETURN(Extents result, DotExtents(in));
  if (KeepsGroups(in.op)) result.insert(result.begin(), in.extents(2).back());
  return in.Result(declared.type, result);
}

absl::Status InferConvolution(Inference& in) {
  const Attributes& attrs = in.attrs;
  ASSIGN_OR_RETURN(const Shape declared, in.Declared());
  const int rank = static_cast<int>(attrs.window.size()) + kSpatial;
  REQUIRE(in.operand(0).rank() == rank && in.operand(1).rank() == rank, "a window of ",
          attrs.window.size(), " dimensions needs operands of rank ", rank);
  for (const Ints* labels : {&attrs.input_labels, &attrs.kernel_labels, &attrs.output_labels}) {
    REQUIRE(std::ssize(*labels) == rank, "dim_labels must name ", rank, " dimensions");
    RETURN_IF_ERROR(in.CheckDims("dim_labels", *labels, rank));
  }
  const int64_t groups = Product({attrs.feature_groups, attrs.batch_groups});
  REQUIRE(std::min(attrs.feature_groups, attrs.batch_groups) == 1 && groups <= kMaxDimension,
          "either features or the batch can be in groups");
  const Extents input = in.extents(0, attrs.input_labels);
  const Extents kernel = in.extents(1, attrs.kernel_labels);
  const auto times = [](const Extent& extent, int64_t factor) {
    return factor == 1 ? extent : extent.Resized(extent.size * factor);
  };
  RETURN_IF_ERROR(
      in.Tie(input[kFeature], times(kernel[kInputFeature], attrs.feature_groups)).status());
  for (const auto& [extent, count] :
       {std::pair(kernel[kOutputFeature], groups), {input[kBatch], attrs.batch_groups}}) {
    REQUIRE(extent.bounded || extent.size % count == 0, "the size ", extent.size,
            " cannot be split into ", count, " groups");
  }
  Extents result(rank);
  result[attrs.output_labels[kBatch]] =
      attrs.batch_groups == 1 ? input[kBatch]
                              : input[kBatch].Resized(input[kBatch].size / attrs.batch_groups);
  result[attrs.output_labels[kFeature]] = kernel[kOutputFeature];
  Shape padded(declared.type, {input[kBatch].size, input[kFeature].size});
  for (int d = kSpatial; d < rank; ++d) {
    WindowDim window = attrs.window[d - kSpatial];
    REQUIRE(in.real_sizes() || kernel[d].bounded || kernel[d].size == window.size,
            "the window's size ", window.size, " must be the kernel's, ", kernel[d].size);
    if (!kernel[d].bounded) window.size = kernel[d].size;
    // A shorter kernel fits more often, so the bound is that for a kernel of 1.
    if (kernel[d].bounded) window.size = 1;
    Extent& count = result[attrs.output_labels[d]];
    ASSIGN_OR_RETURN(count, WindowCount(input[d], window));
    if (kernel[d].bounded) count = {count.size, true};
    padded.dims.push_back(WindowedSize(input[d].size, window));
  }
  RETURN_IF_ERROR(At("the padded input", padded.Validate()));
  return in.Result(declared.type, result);
}

DimMap DotDims(Value result) {
  const Instruction& dot = *result.instruction;
  const Attributes& attrs = dot.attrs();
  const Ints batch = Sequence(std::ssize(attrs.lhs_batch), KeepsGroups(dot) ? 1 : 0);
  const Ints rows = LhsFreeDims(dot);
  const Ints columns = RhsFreeDims(dot);
  const int64_t first_column = result.rank() - std::ssize(columns);
  DimMap map;
  map.Link(0, attrs.lhs_batch, batch)
      .Link(1, attrs.rhs_batch, batch)
      .Link(0, rows, Sequence(std::ssize(rows), first_column - std::ssize(rows)))
      .Link(1, columns, Sequence(std::ssize(columns), first_column));
  for (size_t i = 0; i < attrs.lhs_contracting.size(); ++i)
    map.contractions.push_back({attrs.lhs_contracting[i], attrs.rhs_contracting[i]});
  return map;
}

DimMap ConvolutionDims(Value result) {
  const Attributes& attrs = result->attrs();
  const Ints& in = attrs.input_labels;
  const Ints& out = attrs.output_labels;
  DimMap map{.contractions = {{in[kFeature], attrs.kernel_labels[kInputFeature]}}};
  map.links.push_back({1, attrs.kernel_labels[kOutputFeature], out[kFeature]});
  // In a weight's gradient the image is the window, and is used up.
  if (attrs.batch_groups > 1 || !result->operand_shape(1).is_static()) return map;
  map.links.push_back({0, in[kBatch], out[kBatch]});
  for (int d = kSpatial; d < result.rank(); ++d)
    map.links.push_back(WindowLink(0, in[d], out[d], attrs.window[d - kSpatial]));
  return map;
}

Cost ProductCost(const MatrixShape& shape) {
  return {.flops = 2 * static_cast<double>(shape.batch) * static_cast<double>(shape.rows) *
                   static_cast<double>(shape.depth) * static_cast<double>(shape.columns),
          .matrix = shape};
}

// Each row of a ragged-dot meets one group only, so it costs what the plain dot would.
Cost DotCost(const Instruction& dot) {
  const Dims& lhs = dot.operand_shape(0).dims;
  return ProductCost({Product(Pick(lhs, dot.attrs().lhs_batch)),
                      Product(Pick(lhs, LhsFreeDims(dot))),
                      Product(Pick(lhs, dot.attrs().lhs_contracting)),
                      Product(Pick(dot.operand_shape(1).dims, RhsFreeDims(dot)))});
}

Cost ConvolutionCost(const Instruction& op) {
  const Attributes& attrs = op.attrs();
  const Shape& kernel = op.operand_shape(1);
  const int64_t features = std::max<int64_t>(kernel.dims[attrs.kernel_labels[kOutputFeature]], 1);
  const int64_t groups = attrs.feature_groups * attrs.batch_groups;
  Cost cost = ProductCost({groups, op.shape().elements() / features, kernel.elements() / features,
                           std::max<int64_t>(features / groups, 1)});
  // The zeros that dilate the gradient of a strided convolution are skipped.
  for (const WindowDim& dim : attrs.window) cost.flops /= static_cast<double>(dim.base_dilation);
  return cost;
}

}  // namespace

Ints LhsFreeDims(const Instruction& dot) {
  return Complement(dot.operands[0].rank(),
                    Join({dot.attrs().lhs_batch, dot.attrs().lhs_contracting}));
}

Ints RhsFreeDims(const Instruction& dot) {
  return Complement(
      dot.operands[1].rank(),
      Join({dot.attrs().rhs_batch, dot.attrs().rhs_contracting, dot.attrs().rhs_group}));
}

OpDefs ProductOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kConvolution, InferConvolution, ConvolutionDims, ConvolutionCost, kMatrix,
       "window? dim_labels feature_group_count? batch_group_count? operand_precision? algorithm?"},
      {kDot, InferDot, DotDims, DotCost, kMatrix,
       "lhs_batch_dims? lhs_contracting_dims? rhs_batch_dims? rhs_contracting_dims? "
       "operand_precision? algorithm?"},
      {kRaggedDot, InferRaggedDot, DotDims, DotCost, kMatrix,
       "lhs_batch_dims? lhs_contracting_dims? rhs_batch_dims? rhs_contracting_dims? "
       "lhs_ragged_dims rhs_group_dims? operand_precision? algorithm?"},
  };
}

}  // namespace tpusim
