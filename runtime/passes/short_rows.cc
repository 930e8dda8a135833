// A group norm spreads its statistics, and sums them, along a last dimension of a few channels. A
// loop would then move a few elements at a time. So the short dimension gets a step of its own, on
// a small array, and the large step runs along all the channels:
//
//   broadcast  [n,8]  ->  [n,8,4]  ->  [n,h,w,8,4]
//   reduce     [n,h,w,8,4]  ->  [n,8,4]  ->  [n,8]
#include "ops/cpu/loop/loop_program.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxShortRow = 64;
constexpr int64_t kMinRepeats = 16;

// `spread` are the dimensions of `large` that the small side lacks. These are the same without the
// last, if that is worth a step.
std::optional<Ints> OuterDims(const Shape& large, const Ints& spread) {
  const int last = large.rank() - 1;
  if (last < 2 || !Contains(spread, last) || Contains(spread, last - 1) ||
      large.dims[last] > kMaxShortRow || large.dims[last] < 2)
    return std::nullopt;
  Ints outer = spread;
  std::erase(outer, last);
  return Product(Pick(large.dims, outer)) >= kMinRepeats ? std::optional(outer) : std::nullopt;
}

std::optional<Values> InTwoSteps(const Instruction& op, Builder& b) {
  if (op.IsDynamic()) return std::nullopt;
  const Value x = op.operands[0];
  const Ints& dims = op.attrs().dimensions;
  if (op.opcode == Opcode::kReduce) {
    const std::optional<Opcode> fold = LoopFoldOf(op);
    const std::optional<Ints> outer = OuterDims(x.shape(), dims);
    if (!fold || !outer) return std::nullopt;
    const Value partial = b.Reduce(*fold, x, *outer);
    return Values{b.Reduce(*fold, partial, {partial.rank() - 1})};
  }
  const Shape& large = op.shape();
  const std::optional<Ints> outer = OuterDims(large, Complement(large.rank(), dims));
  if (!outer || !std::ranges::is_sorted(dims)) return std::nullopt;
  const Ints kept = Complement(large.rank(), *outer);
  const Value rows = b.Broadcast(x, FixedSizes(Pick(large.dims, kept)), Sequence(x.rank()));
  return Values{b.Broadcast(b.Op(Opcode::kCopy, {rows}), FixedSizes(large.dims), kept)};
}

}  // namespace

absl::Status LengthenShortRows(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kBroadcast, Opcode::kReduce}, Simplifying::kYes, InTwoSteps);
}

}  // namespace tpusim
