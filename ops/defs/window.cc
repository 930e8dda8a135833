// reduce-window and select-and-scatter, and the sizes that windows give.
#include "ops/defs/window.h"

#include "ops/defs/op_table.h"
#include "ops/defs/reductions.h"

namespace tpusim {
namespace {

int64_t Reach(const WindowDim& window) { return (window.size - 1) * window.dilation + 1; }

absl::StatusOr<Extents> WindowCounts(const Inference& in, Extents extents) {
  REQUIRE(in.attrs.window.size() == extents.size(), "the window needs an entry for each dimension");
  Shape padded;
  for (size_t d = 0; d < extents.size(); ++d) {
    const int64_t size = extents[d].size;
    ASSIGN_OR_RETURN(extents[d], WindowCount(extents[d], in.attrs.window[d]));
    padded.dims.push_back(WindowedSize(size, in.attrs.window[d]));
  }
  RETURN_IF_ERROR(At("the padded operand", padded.Validate()));
  return extents;
}

absl::Status InferReduceWindow(Inference& in) {
  ASSIGN_OR_RETURN(const Extents input, CheckReduction(in));
  ASSIGN_OR_RETURN(const Extents result, WindowCounts(in, input));
  for (int i = 0; i < in.operand_count() / 2; ++i)
    RETURN_IF_ERROR(in.Result(in.operand(i).type, result));
  return absl::OkStatus();
}

absl::Status InferSelectAndScatter(Inference& in) {
  const DType type = in.operand(0).type;
  REQUIRE(in.operand(1).type == type && in.operand(1).rank() == in.operand(0).rank(),
          "the source must have the operand's type and rank");
  REQUIRE(in.operand(0).elements() <= kMaxDimension, "the operand has more than ", kMaxDimension,
          " elements");
  RETURN_IF_ERROR(in.CheckScalar(2, type));
  RETURN_IF_ERROR(in.CheckFunction(0, {type, type}, {DType::kPred}));
  RETURN_IF_ERROR(in.CheckCombiner(1, 1));
  ASSIGN_OR_RETURN(const Extents counts, WindowCounts(in, in.extents(0)));
  for (int d = 0; d < in.operand(1).rank(); ++d)
    RETURN_IF_ERROR(in.Tie(counts[d], in.extent(1, d)).status());
  return in.Result(type, in.extents(0));
}

DimMap ReduceWindowDims(Value result) {
  DimMap map;
  for (int k = 0; k < std::ssize(result->shapes); ++k) {
    for (int d = 0; d < result.rank(); ++d)
      map.links.push_back(WindowLink(k, d, d, result->attrs().window[d]));
  }
  return map;
}

DimMap SelectAndScatterDims(Value result) {
  Ints still;
  for (int d = 0; d < result.rank(); ++d) {
    if (result->attrs().window[d] == WindowDim{}) still.push_back(d);
  }
  return DimsOf(result, 0, Complement(result.rank(), still), DimLink::Kind::kMixed)
      .Link(1, still, still);
}

Cost WindowCost(const Instruction& op) {
  if (AsScan(op)) return {static_cast<double>(op.shape().elements())};
  const Shape& counts = op.opcode == Opcode::kReduceWindow ? op.shape() : op.operand_shape(1);
  auto flops = static_cast<double>(counts.elements());
  for (const WindowDim& dim : op.attrs().window) flops *= static_cast<double>(dim.size);
  return {flops};
}

}  // namespace

std::vector<WindowDim> ScanWindow(IntSpan dims, Scan scan) {
  std::vector<WindowDim> window(dims.size());
  WindowDim& along = window[scan.axis];
  along.size = std::max<int64_t>(dims[scan.axis], 1);
  (scan.backwards ? along.high : along.low) = along.size - 1;
  return window;
}

std::optional<Scan> AsScan(const Instruction& op) {
  const std::vector<WindowDim>& window = op.attrs().window;
  const auto slides = [](const WindowDim& dim) { return dim != WindowDim{}; };
  if (op.opcode != Opcode::kReduceWindow || op.shapes.size() != 1 ||
      std::ranges::count_if(window, slides) != 1)
    return std::nullopt;
  const auto axis = static_cast<int>(std::ranges::find_if(window, slides) - window.begin());
  Dims reach = op.operand_shape(0).dims;
  reach[axis] = std::max(reach[axis], window[axis].size);
  for (bool backwards : {false, true}) {
    if (window == ScanWindow(reach, {axis, backwards})) return Scan{axis, backwards};
  }
  return std::nullopt;
}

PadDim WindowPadding(int64_t size, const WindowDim& window) {
  if (window.same == 0) return {window.low, window.high, window.base_dilation - 1};
  const int64_t total = std::max<int64_t>(
      (CeilDiv(size, window.stride) - 1) * window.stride + Reach(window) - size, 0);
  return {total / 2, total - total / 2};
}

int64_t WindowedSize(int64_t size, const WindowDim& window) {
  return std::max<int64_t>(PaddedSize(size, WindowPadding(size, window)), 0);
}

absl::StatusOr<Extent> WindowCount(const Extent& input, const WindowDim& window) {
  for (int64_t factor : {window.size, window.stride, window.base_dilation, window.dilation}) {
    REQUIRE(factor >= 1 && factor <= kMaxDimension,
            "a window's size, stride or dilation cannot be ", factor);
  }
  for (int64_t pad : {window.low, window.high}) {
    REQUIRE(pad >= -kMaxDimension && pad <= kMaxDimension, "a window's padding cannot be ", pad);
  }
  const bool keeps_size = window.stride == 1 && window.base_dilation == 1 &&
                          (window.same != 0 || window.low + window.high == Reach(window) - 1);
  if (keeps_size) return input;
  if (window.same != 0) return input.Resized(CeilDiv(input.size, window.stride));
  const int64_t room = WindowedSize(input.size, window) - Reach(window);
  return input.Resized(room < 0 ? 0 : room / window.stride + 1);
}

DimLink WindowLink(int64_t operand, int64_t dim, int64_t result_dim, const WindowDim& window) {
  const auto kind = window == WindowDim{} ? DimLink::Kind::kSame : DimLink::Kind::kWindowed;
  return {operand, dim, result_dim, kind, window};
}

OpDefs WindowOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kReduceWindow, InferReduceWindow, ReduceWindowDims, WindowCost, kRoot, "window? to_apply"},
      {kSelectAndScatter, InferSelectAndScatter, SelectAndScatterDims, WindowCost, kRoot,
       "window? select scatter"},
  };
}

}  // namespace tpusim
