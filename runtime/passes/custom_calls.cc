#include "ops/defs/custom_calls.h"

#include "runtime/passes/gamma_functions.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

// The first stage of approx_max_k keeps a few candidates. Here they are the best there are.
Values PartialReduce(const Instruction& call, Builder& b) {
  const size_t count = call.shapes.size();
  if (count == 0 || call.operands.size() != 2 * count ||
      call.shape().rank() != call.operands[0].rank()) {
    return {b.Fail(Invalid("needs arrays, and an initial value for each"))};
  }
  const Dims& kept = call.shape().dims;
  const int64_t axis = std::ranges::mismatch(kept, call.operands[0].dims()).in1 - kept.begin();
  Values arrays(call.operands.begin(), call.operands.begin() + count);
  if (axis == std::ssize(kept)) return arrays;
  Instruction sort{Opcode::kSort, std::move(arrays), {}, nullptr, call.called};
  sort.set_attrs({.dimensions = {axis}});
  Values sorted = b.Add(std::move(sort));
  for (Value& array : sorted) array = b.Slice(array, axis, 0, kept[axis]);
  return sorted;
}

// XLA compiles a bounded program into a fixed one between these two calls. The first gives the
// array at its bounds and then each real size, and the second takes the same.
Values PadToStatic(const Instruction& call, Builder& b) {
  if (call.operands.size() != 1) return {b.Fail(Invalid("needs one array"))};
  const Value real = call.operands[0];
  Values results{real};
  for (int d = 0; d < real.rank() && b.ok(); ++d) {
    results.push_back(b.AsValue(b.SizeOf(real, d)));
    if (real.shape().bounded(d)) results[0] = b.SetSize(results[0], d, b.Int(real.dims()[d]));
  }
  results[0] = b.Reshape(results[0], FixedSizes(real.dims()));
  return results;
}

Value SliceToDynamic(const Instruction& call, Builder& b) {
  if (call.shapes.size() != 1 || std::ssize(call.operands) != 1 + call.shape().rank()) {
    return b.Fail(Invalid("needs an array and a size for each dimension"));
  }
  Value x = call.operands[0];
  for (int d = 0; d < call.shape().rank(); ++d) {
    if (call.shape().bounded(d)) x = b.SetSize(x, d, call.operands[1 + d]);
  }
  return x;
}

Values TopK(const Instruction& call, Builder& b) {
  if (call.shapes.empty() || call.shape().rank() == 0)
    return {b.Fail(Invalid("must give values and indices"))};
  Instruction top{Opcode::kTopK, call.operands};
  top.set_attrs({.k = call.shape().dims.back()});
  return b.Add(std::move(top));
}

Values InF64(Value (*function)(Value, Builder&), const Instruction& call, Builder& b) {
  if (call.operands.size() != 1 || call.shapes != ShapesOf(call.operands) ||
      !IsFloat(call.shape().type))
    return {b.Fail(Invalid("needs one array of floats, and gives another like it"))};
  return {b.Convert(function(b.Convert(call.operands[0], DType::kF64), b), call.shape().type)};
}

std::optional<Values> Expand(const Instruction& call, Inlining inlining, Builder& b) {
  switch (CustomCallOf(call)) {
    case CustomCall::kMoveToDevice:
    case CustomCall::kMoveToHost:
      if (inlining == Inlining::kAsOnTpu) return std::nullopt;
      [[fallthrough]];
    case CustomCall::kAnnotation:
      return call.operands;
    case CustomCall::kAllocateBuffer: {
      Values zeros;
      for (const Shape& shape : call.shapes) zeros.push_back(b.Zeros(shape));
      return zeros;
    }
    case CustomCall::kDigamma:
      return InF64(Digamma, call, b);
    case CustomCall::kLogGamma:
      return InF64(LogGamma, call, b);
    case CustomCall::kPadToStatic:
      return PadToStatic(call, b);
    case CustomCall::kPartialReduce:
      return PartialReduce(call, b);
    case CustomCall::kSliceToDynamic:
      return Values{SliceToDynamic(call, b)};
    case CustomCall::kTopK:
      return TopK(call, b);
    default:
      return std::nullopt;
  }
}

}  // namespace

absl::Status ExpandCustomCalls(Module& module, const PassContext& context) {
  return RewriteEach(
      module, {Opcode::kCustomCall}, Simplifying::kNo,
      [&](const Instruction& call, Builder& b) { return Expand(call, context.inlining, b); });
}

}  // namespace tpusim
