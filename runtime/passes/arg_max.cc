#include "runtime/passes/arg_max.h"

#include <cmath>

#include "ops/cpu/loop/element_function.h"

namespace tpusim {
namespace {

bool OnlyComparesAndPicks(const Instruction& op) {
  using enum Opcode;
  return op.opcode == kParameter || op.opcode == kSelect || op.opcode == kAnd || op.opcode == kOr ||
         op.opcode == kNot || (op.opcode == kCompare && !op.attrs().total_order);
}

// Frameworks spell this reducer in many ways. One that only compares and picks is known by what it
// does in each order of its two values, so it is tried on all of them.
bool PicksFirstExtreme(const Computation& reducer, Opcode extreme) {
  if (!std::ranges::all_of(reducer.instructions(), OnlyComparesAndPicks)) return false;
  const absl::StatusOr<ElementFunction> function = ElementFunction::Compile(reducer);
  if (!function.ok()) return false;
  const DType type = reducer.results[0].type();
  const double nan = std::nan("");
  Worker worker;
  for (double left : {1.0, 2.0, nan}) {
    for (double right : {1.0, 2.0, nan}) {
      const Tensors pairs = {Tensor::Scalar(type, left), Tensor::Scalar(DType::kS32, 0.0),
                             Tensor::Scalar(type, right), Tensor::Scalar(DType::kS32, 1.0)};
      const Tensors picked = {Tensor(pairs[0].shape()), Tensor(pairs[1].shape())};
      function->ApplyAll(DataOf(pairs), picked, worker);
      const bool stays =
          std::isnan(left) || (extreme == Opcode::kMaximum ? left >= right : left <= right);
      if (!std::ranges::equal(picked, absl::MakeSpan(pairs).subspan(stays ? 0 : 2, 2)))
        return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Values> ExpandArgMax(const Instruction& reduce, ValueSpan operands, Builder& b) {
  const Ints& axes = reduce.attrs().dimensions;
  const Value x = operands[0];
  if (operands.size() != 4 || axes.size() != 1 || !InfoOf(x.type()).has_infinity ||
      x.shape().bounded(axes[0]) || x.dims()[axes[0]] == 0) {
    return std::nullopt;
  }
  // The builder gives an instruction that it has already, so equal values are the same.
  const Sizes sizes = b.SizesOf(x);
  const Value positions = b.Iota(DType::kS32, sizes, axes[0]);
  const bool is_min = operands[2] == b.Scalar(x.type(), Highest(x.type()));
  const Opcode extreme = is_min ? Opcode::kMinimum : Opcode::kMaximum;
  if (operands[1] != positions || operands[2] != b.Constant(IdentityOf(extreme, x.type())) ||
      operands[3] != b.Int(0) || !PicksFirstExtreme(*reduce.called[0], extreme)) {
    return std::nullopt;
  }
  const Value wide = b.Convert(x, LaneType(x.type()));
  const Value best = b.Reduce(extreme, wide, axes);
  const Value spread = b.Broadcast(best, sizes, Complement(x.rank(), axes));
  const Value found = b.Op(Opcode::kOr, {b.Compare(Direction::kEq, wide, spread),
                                         b.Compare(Direction::kNe, wide, wide)});
  const Value candidates = b.Select(found, positions, b.Like(positions, Highest(DType::kS32)));
  return Values{b.Convert(best, x.type()), b.Reduce(Opcode::kMinimum, candidates, axes)};
}

}  // namespace tpusim
