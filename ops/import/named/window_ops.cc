// Convolution and pooling over NHWC images.
#include "ops/base/text.h"
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

// One number stands for both height and width.
absl::StatusOr<Ints> HeightAndWidth(const OpContext& c, const std::string& attribute) {
  const auto list = c.Get<Ints>(attribute, {1});
  const auto fits = [](int64_t entry) { return entry >= 1 && entry <= kMaxDimension; };
  REQUIRE((list.size() == 1 || list.size() == 2) && std::ranges::all_of(list, fits), attribute,
          " must be [height, width], each at least 1, not ", ListText(list));
  return Ints{list.front(), list.back()};
}

// A VALID window that does not fit gives an empty result, but TensorFlow refuses an image so small
// that its formula, (size - reach + stride) / stride, is negative.
Value RequireRoom(const OpContext& c, Value image, int dim, const Size& length,
                  const WindowDim& window) {
  Builder& b = c.b;
  const int64_t slack = window.dilation + 2 * window.stride - 2;
  Size min_size = b.ProductOf({length, window.dilation});
  min_size.bound = std::min(min_size.bound - slack, kMaxDimension);
  if (min_size.real) min_size.real = b.Op(Opcode::kSubtract, {min_size.real, b.Int(slack)});
  return c.RequireAtLeast(
      image, b.SizeOf(image, dim), min_size,
      absl::StrCat("the VALID window needs a size of at least $1, but dimension ", dim, " has $0"));
}

// The window along height and width. Checks that it suits the image, which it may replace.
absl::StatusOr<std::vector<WindowDim>> ImageWindow(const OpContext& c, Value& image,
                                                   const Sizes& lengths) {
  REQUIRE(image.rank() == 4, "needs images as [batch, height, width, channels], not ",
          image.shape().ToString());
  ASSIGN_OR_RETURN(const Ints strides, HeightAndWidth(c, "strides"));
  ASSIGN_OR_RETURN(const Ints dilations, HeightAndWidth(c, "dilations"));
  const auto padding = c.Get<std::string>("padding");
  REQUIRE(padding == "SAME" || padding == "VALID", "padding must be SAME or VALID, not ",
          Quoted(padding));
  std::vector<WindowDim> window;
  for (int d = 0; d < 2; ++d) {
    window.push_back({.size = lengths[d].bound,
                      .stride = strides[d],
                      .dilation = dilations[d],
                      .same = padding == "SAME" ? 1 : 0});
    if (padding == "VALID") image = RequireRoom(c, image, 1 + d, lengths[d], window[d]);
  }
  return window;
}

absl::Status LowerConv2D(OpContext& c) {
  ASSIGN_OR_RETURN(Values in, c.InputsOfOneType());
  const Shape filter = in[1].shape();
  REQUIRE(filter.rank() == 4, "needs a filter as [height, width, in, out], not ",
          filter.ToString());
  Attributes attrs{
      .input_labels = {0, 3, 1, 2}, .kernel_labels = {3, 2, 0, 1}, .output_labels = {0, 3, 1, 2}};
  ASSIGN_OR_RETURN(attrs.window, ImageWindow(c, in[0], c.b.SizesOf(in[1], {0, 1})));
  // More channels than the filter takes make a grouped convolution.
  const Size channels = c.b.SizeOf(in[0], 3);
  if (!channels.real && !filter.bounded(2) && filter.dims[2] > 0 &&
      channels.bound % filter.dims[2] == 0) {
    attrs.feature_groups = std::max<int64_t>(channels.bound / filter.dims[2], 1);
  }
  return c.Result(c.b.Op(Opcode::kConvolution, in, std::move(attrs), {Shape(filter.type, {})}));
}

absl::Status LowerMaxPool(OpContext& c) {
  Value x = c.input();
  ASSIGN_OR_RETURN(const Ints ksize, HeightAndWidth(c, "ksize"));
  ASSIGN_OR_RETURN(const auto window, ImageWindow(c, x, FixedSizes(ksize)));
  return c.Result(c.b.ReduceWindow(Opcode::kMaximum, x, {{}, window[0], window[1], {}}));
}

// Divides by the number of real pixels under each window, which SAME makes smaller at the edges.
absl::Status LowerAvgPool(OpContext& c) {
  Builder& b = c.b;
  Value x = c.input();
  ASSIGN_OR_RETURN(const Ints ksize, HeightAndWidth(c, "ksize"));
  ASSIGN_OR_RETURN(const auto window, ImageWindow(c, x, FixedSizes(ksize)));
  const DType type = SumType(x.type());
  const Value sums =
      b.ReduceWindow(Opcode::kAdd, b.Convert(x, type), {{}, window[0], window[1], {}});
  const Value ones = b.Broadcast(b.Scalar(type, 1.0), b.SizesOf(x, {1, 2}), {});
  const Value counts =
      b.Broadcast(b.ReduceWindow(Opcode::kAdd, ones, window), b.SizesOf(sums), {1, 2});
  return c.Result(b.Convert(b.Op(Opcode::kDivide, {sums, counts}), x.type()));
}

}  // namespace

NamedOpDefs NamedWindowOps() {
  using enum Accepts;
  using enum AttributeKind;
  const AttributeSpec strides{"strides", kInts};
  const AttributeSpec padding{"padding", kString, kRequired};
  const std::vector<AttributeSpec> pool{{"ksize", kInts, kRequired}, strides, padding};
  return {
      {"Conv2D", 2, kNumbers, {strides, padding, {"dilations", kInts}}, LowerConv2D},
      {"MaxPool", 1, kNumbers, pool, LowerMaxPool},
      {"AvgPool", 1, kFloats, pool, LowerAvgPool},
  };
}

}  // namespace tpusim
