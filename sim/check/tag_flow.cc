#include "sim/check/tag_flow.h"

#include "ops/cpu/gemm/dot.h"
#include "ops/cpu/loop/lanes.h"

namespace tpusim {

bool MovesData(const Instruction& op) {
  using enum Opcode;
  const Opcode opcode = op.opcode;
  return op.op_class() == OpClass::kView ||
         (op.op_class() == OpClass::kCollective && op.called.empty()) || opcode == kPad ||
         opcode == kConcatenate || opcode == kDynamicSlice || opcode == kDynamicUpdateSlice ||
         opcode == kGather || opcode == kAssert || opcode == kOptBarrier;
}

size_t DataOperandCount(const Instruction& op) {
  if (op.opcode == Opcode::kPad || op.opcode == Opcode::kDynamicUpdateSlice) return 2;
  const bool all = op.opcode == Opcode::kConcatenate || op.opcode == Opcode::kAllToAll ||
                   op.opcode == Opcode::kOptBarrier;
  return all ? op.operands.size() : 1;
}

Value TagFlow::Across(Value tag, const Ints& dims) {
  const Ints kept = Complement(tag.rank(), dims);
  return Project(tag, kept, kept, tag);
}

Value TagFlow::Everywhere(Value tag, Value result) { return Project(tag, {}, {}, result); }

Value TagFlow::Project(Value tag, IntSpan kept, IntSpan places, Value result) {
  const Ints folded = Complement(tag.rank(), kept);
  Ints mapping;
  for (int64_t d : Complement(tag.rank(), folded)) mapping.push_back(places[IndexOf(kept, d)]);
  return b_.Broadcast(b_.Reduce(fold_, tag, folded), b_.SizesOf(result), mapping);
}

Value TagFlow::Windows(Value tag, std::vector<WindowDim> window, bool anchored) {
  for (WindowDim& dim : window) {
    if (!anchored) continue;
    const int64_t high = dim.low + dim.high - (dim.size - 1) * dim.dilation;
    dim = {
        .stride = dim.stride, .high = high, .base_dilation = dim.base_dilation, .same = dim.same};
  }
  Instruction reduce{Opcode::kReduceWindow, {tag, b_.Constant(IdentityOf(fold_, type_))}};
  reduce.set_attrs({.window = std::move(window)});
  reduce.called = {b_.Combiner(fold_, type_)};
  return b_.Add(std::move(reduce))[0];
}

Value TagFlow::ThroughDot(const Instruction& dot, int k, Value tag, Value result) {
  const Ints& batch = k == 0 ? dot.attrs().lhs_batch : dot.attrs().rhs_batch;
  const Ints own = k == 0 ? LhsFreeDims(dot) : RhsFreeDims(dot);
  const int64_t first = k == 0 ? std::ssize(batch) : result.rank() - std::ssize(own);
  return Project(tag, Join({batch, own}),
                 Join({Sequence(std::ssize(batch)), Sequence(std::ssize(own), first)}), result);
}

// Labels list the batch (a kernel's output feature) first, then the feature that is summed over.
Value TagFlow::ThroughConvolution(const Instruction& convolution, int k, Value tag, Value result,
                                  bool anchored) {
  const Attributes& attrs = convolution.attrs();
  if (k == 1) return Project(tag, {attrs.kernel_labels[0]}, {attrs.output_labels[1]}, result);
  if (attrs.batch_groups > 1 || !convolution.operand_shape(1).is_static())
    return Everywhere(tag, result);
  std::vector<WindowDim> window = attrs.window;
  window.insert(window.begin(), WindowDim{});
  Ints places = attrs.output_labels;
  places.erase(places.begin() + 1);
  const Value pixels = b_.Reduce(fold_, b_.Transpose(tag, attrs.input_labels), {1});
  return b_.Broadcast(Windows(pixels, std::move(window), anchored), b_.SizesOf(result), places);
}

Value TagFlow::FromIndices(const Instruction& op, Value tag, Value result) {
  const Attributes& attrs = op.attrs();
  if (op.opcode == Opcode::kScatter)
    return Project(tag, attrs.index_batch, attrs.operand_batch, result);
  return Project(tag, Complement(tag.rank(), {attrs.index_vector_dim}),
                 Complement(result.rank(), attrs.window_dims), result);
}

Value TagFlow::Reach(const Instruction& op, int k, Value tag, Value result, bool anchored) {
  if (!b_.ok()) return tag;
  const Attributes& attrs = op.attrs();
  const auto arrays = static_cast<int>(op.shapes.size());
  switch (op.opcode) {
    case Opcode::kDot:
      return ThroughDot(op, k, tag, result);
    case Opcode::kConvolution:
      return ThroughConvolution(op, k, tag, result, anchored);
    case Opcode::kReduce:
      return k < arrays ? b_.Reduce(fold_, tag, attrs.dimensions) : Everywhere(tag, result);
    case Opcode::kReduceWindow:
      return k < arrays ? Windows(tag, attrs.window, anchored) : Everywhere(tag, result);
    case Opcode::kSort:
      return anchored ? tag : Across(tag, attrs.dimensions);
    case Opcode::kTopK:
      return Project(tag, Sequence(tag.rank() - 1), Sequence(tag.rank() - 1), result);
    case Opcode::kGather:
      return FromIndices(op, tag, result);
    case Opcode::kScatter:
      return k < arrays    ? tag
             : k == arrays ? FromIndices(op, tag, result)
                           : Everywhere(tag, result);
    case Opcode::kSelectAndScatter: {
      Ints still;
      for (int d = 0; d < tag.rank(); ++d) {
        if (attrs.window[d] == WindowDim{}) still.push_back(d);
      }
      return anchored && k == 0 ? tag : Project(tag, still, still, result);
    }
    case Opcode::kAllReduce:
    case Opcode::kReduceScatter:
      return b_.Add({op.opcode, {tag}, {}, op.attributes, {b_.Combiner(fold_, type_)}})[0];
    default: {
      const bool one_to_one = op.op_class() == OpClass::kElementwise || op.opcode == Opcode::kMap ||
                              (op.opcode == Opcode::kBitcastConvert && tag.rank() == result.rank());
      return one_to_one ? tag : Everywhere(tag, result);
    }
  }
}

}  // namespace tpusim
