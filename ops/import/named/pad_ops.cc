// Pad, Padding and MirrorPad. The compiler writes each of them, and any chain, in one pass.
#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

absl::StatusOr<std::vector<PadDim>> Paddings(const OpContext& c, Value x) {
  ASSIGN_OR_RETURN(const auto pairs, c.ByDimension<std::vector<Ints>>("paddings", x));
  std::vector<PadDim> padding;
  for (const Ints& pair : pairs) {
    REQUIRE(pair.size() == 2, "paddings holds pairs of [low, high], not ", ListText(pair));
    for (int64_t amount : pair) {
      REQUIRE(amount >= 0 && amount < kMaxDimension, "paddings must be from 0 to ",
              kMaxDimension - 1, ", not ", amount);
    }
    padding.push_back({pair[0], pair[1]});
  }
  return padding;
}

absl::Status LowerPad(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(std::vector<PadDim> padding, Paddings(c, x));
  const Value value = c.b.Scalar(x.type(), c.Get<Number>("constant_value"));
  return c.Result(c.b.Pad(x, value, std::move(padding)));
}

absl::Status LowerPadding(OpContext& c) {
  const Value x = c.input();
  ASSIGN_OR_RETURN(const int64_t dim, c.Axis("dim", x.rank(), 0));
  const auto amount = c.Get<int64_t>("pad");
  REQUIRE_LIMIT(amount >= -kMaxDimension, "pad is ", amount, ", beyond the limit of ",
                kMaxDimension);
  std::vector<PadDim> padding(x.rank());
  padding[dim] = amount < 0 ? PadDim{.low = -amount} : PadDim{.high = amount};
  const Value value = c.b.Scalar(x.type(), c.Get<Number>("value"));
  return c.Result(c.b.Pad(x, value, std::move(padding)));
}

// REFLECT by [2, 1] of [a, b, c] is reverse([b, c]), [a, b, c], and [b] out of reverse([a, b, c]).
// Both mirrors are cut from the low end, which is in the same place for every real size.
Value Mirror(Builder& b, Value x, int64_t dim, const PadDim& pad, int64_t edge) {
  Values parts;
  if (pad.low > 0) parts.push_back(b.Reverse(b.Slice(x, dim, edge, edge + pad.low), {dim}));
  parts.push_back(x);
  if (pad.high > 0) parts.push_back(b.Slice(b.Reverse(x, {dim}), dim, edge, edge + pad.high));
  return parts.size() == 1 ? x : b.Concatenate(std::move(parts), dim);
}

absl::Status LowerMirrorPad(OpContext& c) {
  Value x = c.input();
  ASSIGN_OR_RETURN(const std::vector<PadDim> padding, Paddings(c, x));
  const auto mode = c.Get<std::string>("mode");
  REQUIRE(mode == "REFLECT" || mode == "SYMMETRIC", "mode must be REFLECT or SYMMETRIC, not ",
          Quoted(mode));
  const int64_t edge = mode == "REFLECT" ? 1 : 0;  // REFLECT does not repeat the edge.
  for (int d = 0; d < std::ssize(padding); ++d) {
    const int64_t widest = std::max(padding[d].low, padding[d].high);
    if (widest == 0) continue;
    x = c.RequireAtLeast(
        x, c.b.SizeOf(x, d), widest + edge,
        absl::StrCat(mode, " by ", widest, " needs a size of at least $1, but dimension ", d,
                     " has $0"));
  }
  for (int d = 0; d < std::ssize(padding); ++d) x = Mirror(c.b, x, d, padding[d], edge);
  return c.Result(x);
}

}  // namespace

NamedOpDefs NamedPadOps() {
  using enum Accepts;
  using enum AttributeKind;
  const AttributeSpec paddings{"paddings", kIntLists, kRequired};
  return {
      {"Pad", 1, kAnyType, {paddings, {"constant_value", kNumber}}, LowerPad},
      {"MirrorPad", 1, kAnyType, {paddings, {"mode", kString, kRequired}}, LowerMirrorPad},
      {"Padding",
       1,
       kAnyType,
       {{"dim", kInt, kRequired}, {"pad", kInt, kRequired}, {"value", kNumber}},
       LowerPadding},
  };
}

}  // namespace tpusim
