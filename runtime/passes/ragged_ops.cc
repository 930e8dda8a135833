#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

Value Within(Builder& b, Value position, Value first, Value limit) {
  return b.Op(Opcode::kAnd, {b.Compare(Direction::kGe, position, first),
                             b.Compare(Direction::kLt, position, limit)});
}

// The dimensions of the left operand that the group sizes have in front of their last.
Ints LeadingDims(const Attributes& attrs, int rank, int64_t ragged) {
  Ints peers = attrs.lhs_contracting;
  if (!Contains(peers, ragged)) peers = Complement(rank, Join({attrs.lhs_batch, peers}));
  peers.resize(IndexOf(peers, ragged));
  return Join({attrs.lhs_batch, peers});
}

// Its kernel takes real numbers in fixed shapes, with one list of group sizes.
bool HasKernel(const Instruction& dot) {
  return !dot.IsDynamic() && dot.attrs().lhs_batch.empty() && dot.operands[2].rank() == 1 &&
         !IsComplex(dot.shape().type);
}

// The left operand gets a last dimension of groups, and is zero outside each group's rows. With
// group sizes [1, 2], the rows [a, b, c] become [[a, 0], [0, b], [0, c]].
Value ExpandRaggedDot(const Instruction& op, Builder& b) {
  const Values& operands = op.operands;
  Attributes attrs = op.attrs();
  const Ints ragged = std::exchange(attrs.lhs_ragged, {});
  const Ints rhs_group = std::exchange(attrs.rhs_group, {});
  const Value lhs = operands[0];
  const Shapes& declared = op.shapes;
  if (Contains(attrs.lhs_batch, ragged[0]))
    return b.Op(Opcode::kDot, {lhs, operands[1]}, attrs, declared);

  const Value counts = b.Convert(operands[2], DType::kS32);
  Sizes sizes = b.SizesOf(lhs);
  sizes.push_back(b.SizeOf(counts, counts.rank() - 1));
  const Ints mapping =
      Join({counts.rank() > 1 ? LeadingDims(attrs, lhs.rank(), ragged[0]) : Ints(), {lhs.rank()}});
  const Value limits = b.Cumsum(counts, counts.rank() - 1);
  const Value in_group =
      Within(b, b.Iota(DType::kS32, sizes, ragged[0]),
             b.Broadcast(b.Op(Opcode::kSubtract, {limits, counts}), sizes, mapping),
             b.Broadcast(limits, sizes, mapping));
  const Value spread = b.Broadcast(lhs, sizes, Sequence(lhs.rank()));
  const Values factors{b.Select(in_group, spread, b.Like(spread, 0.0)), operands[1]};
  if (!Contains(attrs.lhs_contracting, ragged[0])) {
    attrs.lhs_contracting.push_back(lhs.rank());
    attrs.rhs_contracting = Join({attrs.rhs_contracting, rhs_group});
    return b.Op(Opcode::kDot, factors, attrs, declared);
  }
  const Value product = b.Op(Opcode::kDot, factors, attrs, declared);
  const int64_t groups = lhs.rank() - std::ssize(attrs.lhs_contracting);
  return b.Transpose(product, Join({{groups}, Complement(product.rank(), {groups})}));
}

// Every member gets every input, and each row of the result picks the one that was sent to it.
Value ExpandRaggedAllToAll(const Instruction& op, Builder& b) {
  const Values& operands = op.operands;
  Attributes attrs = op.attrs();
  attrs.dimensions = {0};
  const auto exchange = [&](Value x) { return b.Op(Opcode::kAllToAll, {x}, attrs, {x.shape()}); };
  const int64_t members = std::ssize(attrs.groups.lists()[0]);
  const Value input = operands[0];
  const Value output = operands[1];
  const Dims& dims = input.dims();
  Sizes all_rows = FixedSizes(dims);
  all_rows[0].bound *= members;
  const Value inputs = exchange(
      b.Reshape(b.Broadcast(input, FixedSizes(Join({{members}, dims})), Sequence(input.rank(), 1)),
                all_rows));

  const Sizes table{output.dims()[0], operands[2].dims()[0]};  // Rows of the result by slices.
  const auto received = [&](Value list) {
    return b.Broadcast(exchange(b.Convert(list, DType::kS32)), table, {1});
  };
  const Value from = received(operands[2]);
  const Value length = received(operands[3]);
  const Value to = received(operands[4]);
  const Value into_slice = b.Op(Opcode::kSubtract, {b.Iota(DType::kS32, table, 0), to});
  const Value sender =
      b.Op(Opcode::kDivide, {b.Iota(DType::kS32, table, 1), b.Like(to, table[1].bound / members)});
  const Value first_row =
      b.Op(Opcode::kAdd, {b.Op(Opcode::kMultiply, {sender, b.Like(to, dims[0])}), from});
  const Value source =
      b.Reduce(Opcode::kMaximum,
               b.Select(Within(b, into_slice, b.Like(to, 0.0), length),
                        b.Op(Opcode::kAdd, {first_row, into_slice}), b.Like(to, -1.0)),
               {1});
  const Value was_sent = b.Compare(Direction::kGe, source, b.Like(source, 0.0));
  return b.Select(b.Broadcast(was_sent, b.SizesOf(output), {0}), b.Take(inputs, source, 0), output);
}

}  // namespace

absl::Status ExpandRaggedOps(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kRaggedDot, Opcode::kRaggedAllToAll}, Simplifying::kNo,
                     [](const Instruction& op, Builder& b) -> std::optional<Values> {
                       if (op.opcode == Opcode::kRaggedDot && HasKernel(op)) return std::nullopt;
                       return Values{op.opcode == Opcode::kRaggedDot ? ExpandRaggedDot(op, b)
                                                                     : ExpandRaggedAllToAll(op, b)};
                     });
}

}  // namespace tpusim
