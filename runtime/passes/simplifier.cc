#include "runtime/passes/simplifier.h"

#include "absl/hash/hash.h"
#include "ops/cpu/loop/loop_program.h"

namespace tpusim {
namespace {

Ints WideDims(IntSpan dims) {
  Ints wide;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    if (dims[d] != 1) wide.push_back(d);
  }
  return wide;
}

}  // namespace

size_t Simplifier::Hash::operator()(const Instruction* op) const {
  const Attributes& attrs = op->attrs();
  Ints details;
  for (const SliceDim& dim : attrs.slice) details.push_back(dim.start);
  for (const PadDim& dim : attrs.padding) details.push_back(dim.low);
  for (const WindowDim& dim : attrs.window) details.insert(details.end(), {dim.stride, dim.low});
  return absl::HashOf(op->opcode, op->operands, op->shapes, attrs.dimensions, details,
                      attrs.literal.has_value() ? attrs.literal.bytes() : "");
}

bool Simplifier::Equal::operator()(const Instruction* a, const Instruction* b) const {
  return a->opcode == b->opcode && a->operands == b->operands && a->shapes == b->shapes &&
         (a->attributes == b->attributes || a->attrs() == b->attrs()) &&
         std::ranges::equal(a->called, b->called, SameFunction);
}

Values Simplifier::Emit(Instruction op) {
  if (op.opcode == Opcode::kOptBarrier) return op.operands;
  if (const Value simpler = Simplify(op)) return {simpler};
  // Cores meet at each collective that the user wrote.
  const bool unique = op.opcode == Opcode::kParameter || op.op_class() == OpClass::kCollective ||
                      op.opcode == Opcode::kWhile || op.opcode == Opcode::kConditional ||
                      op.shapes.empty();
  if (unique) return Builder::Emit(std::move(op));
  if (const auto known = known_.find(&op); known != known_.end()) return (*known)->results();
  Values results = Builder::Emit(std::move(op));
  known_.insert(results[0].instruction);
  return results;
}

Value Simplifier::Simplify(const Instruction& op) {
  if (op.operands.empty()) return {};
  const Value x = op.operands[0];
  const bool same_shape = op.shapes.size() == 1 && op.shape() == x.shape();
  switch (op.opcode) {
    case Opcode::kReshape:
      return SimplifyReshape(op);
    case Opcode::kBroadcast:
      return SimplifyBroadcast(op);
    case Opcode::kTranspose:
      return SimplifyTranspose(op);
    case Opcode::kPad:
      return SimplifyPad(op);
    case Opcode::kSlice:
    case Opcode::kBitcastConvert:
      return same_shape && std::ranges::count(op.attrs().slice, 1, &SliceDim::stride) ==
                               std::ssize(op.attrs().slice)
                 ? x
                 : Value();
    case Opcode::kConcatenate:
      return op.operands.size() == 1 ? x : Value();
    case Opcode::kGetDimensionSize: {
      const int64_t dim = op.attrs().dimensions[0];
      return x.shape().bounded(dim) ? Value() : Int(x.dims()[dim]);
    }
    case Opcode::kReduce: {
      // Nothing is combined where only dimensions of size 1 go away. Loops rely on this rule.
      const Ints& axes = op.attrs().dimensions;
      const auto is_one = [&](int64_t d) { return x.dims()[d] == 1 && !x.shape().bounded(d); };
      return std::ranges::all_of(axes, is_one) && LoopFoldOf(op)
                 ? Reshape(x, SizesOf(x, Complement(x.rank(), axes)))
                 : Value();
    }
    default:
      if (op.opcode == Opcode::kConvert && same_shape) return x;
      return op.op_class() == OpClass::kElementwise ? SinkBroadcasts(op) : Value();
  }
}

Value Simplifier::SimplifyReshape(const Instruction& op) {
  const Value x = op.operands[0];
  const Dims& dims = op.shape().dims;
  if (x.shape() == op.shape()) return x;
  if (x->opcode == Opcode::kReshape) return Reshape(x->operands[0], FixedSizes(dims));
  if (x->opcode != Opcode::kBroadcast) return {};
  // Broadcasts here have no operand dimension of size 1, so adding or dropping those only
  // renumbers.
  const Ints from = WideDims(x.dims());
  const Ints to = WideDims(dims);
  Ints mapping = x->attrs().dimensions;
  if (!mapping.empty() && Pick(x.dims(), from) != Pick(dims, to)) return {};
  for (int64_t& d : mapping) d = to[IndexOf(from, d)];
  return Broadcast(x->operands[0], FixedSizes(dims), mapping);
}

Value Simplifier::SimplifyBroadcast(const Instruction& op) {
  if (op.IsDynamic()) return {};
  const Value x = op.operands[0];
  const Ints& mapping = op.attrs().dimensions;
  const Sizes sizes = FixedSizes(op.shape().dims);
  if (const Ints wide = WideDims(x.dims()); std::ssize(wide) < x.rank()) {
    return Broadcast(Reshape(x, FixedSizes(Pick(x.dims(), wide))), sizes, Pick(mapping, wide));
  }
  if (x->opcode == Opcode::kBroadcast)
    return Broadcast(x->operands[0], sizes, Pick(mapping, x->attrs().dimensions));
  const bool repeats_nothing =
      op.shape().elements() == x.shape().elements() && std::ranges::is_sorted(mapping);
  return repeats_nothing ? Reshape(x, sizes) : Value();
}

Value Simplifier::SimplifyTranspose(const Instruction& op) {
  const Value x = op.operands[0];
  const Ints& order = op.attrs().dimensions;
  if (std::ranges::is_sorted(order)) return x;
  if (x->opcode == Opcode::kTranspose)
    return Transpose(x->operands[0], Pick(x->attrs().dimensions, order));
  const bool moves_nothing =
      !op.IsDynamic() && std::ranges::is_sorted(Pick(order, WideDims(op.shape().dims)));
  return moves_nothing ? Reshape(x, FixedSizes(op.shape().dims)) : Value();
}

Value Simplifier::SimplifyPad(const Instruction& op) {
  const Value x = op.operands[0];
  std::vector<PadDim> padding = op.attrs().padding;
  if (std::ranges::count(padding, PadDim{}) == x.rank()) return x;
  if (x->opcode != Opcode::kPad || x->operands[1] != op.operands[1]) return {};
  for (int d = 0; d < x.rank(); ++d) {
    const PadDim& inner = x->attrs().padding[d];
    if (padding[d].interior != 0 ||
        std::min({inner.low, inner.high, padding[d].low, padding[d].high}) < 0)
      return {};
    padding[d] = {padding[d].low + inner.low, padding[d].high + inner.high, inner.interior};
  }
  return Pad(x->operands[0], op.operands[1], padding);
}

// f(broadcast(a), broadcast(b)) is broadcast(f(a, b)), on far fewer elements.
Value Simplifier::SinkBroadcasts(const Instruction& op) {
  Value widest = op.operands[0];
  for (Value operand : op.operands) {
    if (operand->opcode != Opcode::kBroadcast || operand->IsDynamic()) return {};
    if (operand->operands[0].rank() > widest->operands[0].rank()) widest = operand;
  }
  const Ints& mapping = widest->attrs().dimensions;
  const auto fits = [&](Value operand) {
    return operand->operands[0].rank() == 0 || operand->attrs().dimensions == mapping;
  };
  if (!std::ranges::all_of(op.operands, fits)) return {};
  Values narrow;
  for (Value operand : op.operands) {
    const Value source = operand->operands[0];
    narrow.push_back(source.rank() == 0 ? Splat(source, widest->operands[0]) : source);
  }
  return Broadcast(Copy(op, narrow)[0], FixedSizes(op.shape().dims), mapping);
}

}  // namespace tpusim
