// A running f32 total drifts, and stops growing at 2^24 times its terms. So a long scan becomes
// scans of blocks, each then combined with the total of the blocks before it. In blocks of 2:
//
//   [1,2,3,4,5]  ->  [[1,3], [3,7], [5,5]] + [0, 3, 10]  ->  [1,3,6,10,15]
#include "ops/defs/window.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxPlainScanLength = 4096;
constexpr int64_t kBlock = 256;

class BlockScanner {
 public:
  BlockScanner(const Instruction& op, Builder& b)
      : initial_(op.operands[1]), function_(op.called[0]), b_(b) {}

  Value Scan(Value x, int axis) {
    if (!b_.ok()) return x;
    const Size length = b_.SizeOf(x, axis);
    if (length.bound <= kMaxPlainScanLength) return PlainScan(x, axis);
    const Size blocks = BlockCount(length);
    const Value filled = Resize(x, axis, b_.ProductOf({blocks, kBlock}));
    Sizes split = b_.SizesOf(x);
    split[axis] = kBlock;
    split.insert(split.begin() + axis, blocks);
    const Value within = PlainScan(b_.Reshape(filled, split), axis + 1);

    const Ints others = Complement(std::ssize(split), {axis + 1});
    const Value totals =
        b_.Reshape(b_.Slice(within, axis + 1, kBlock - 1, kBlock), b_.SizesOf(within, others));
    const Value before = Resize(Pad(Scan(totals, axis), axis, {.low = 1}), axis, blocks);
    const Value combined = b_.Add({Opcode::kMap,
                                   {within, b_.Broadcast(before, split, others)},
                                   {x.shape()},
                                   nullptr,
                                   {function_}})[0];
    return Resize(b_.Reshape(combined, b_.SizesOf(filled)), axis, length);
  }

 private:
  Value PlainScan(Value x, int axis) {
    if (!b_.ok()) return x;
    Instruction scan{Opcode::kReduceWindow, {x, initial_}, {}, nullptr, {function_}};
    scan.set_attrs({.window = ScanWindow(x.dims(), {axis, false})});
    return b_.Add(std::move(scan))[0];
  }

  Size BlockCount(const Size& length) {
    if (!length.real) return CeilDiv(length.bound, kBlock);
    const Value rounded_up = b_.Op(Opcode::kAdd, {length.real, b_.Int(kBlock - 1)});
    return {CeilDiv(length.bound, kBlock), b_.Op(Opcode::kDivide, {rounded_up, b_.Int(kBlock)})};
  }

  Value Pad(Value x, int axis, PadDim amounts) {
    if (!b_.ok()) return x;
    std::vector<PadDim> padding(x.rank());
    padding[axis] = amounts;
    return b_.Pad(x, initial_, std::move(padding));
  }

  // What is added at the high end reaches no real result.
  Value Resize(Value x, int axis, const Size& size) {
    if (!b_.ok()) return x;
    const int64_t more = size.bound - x.dims()[axis];
    x = more > 0 ? Pad(x, axis, {.high = more}) : b_.Slice(x, axis, 0, size.bound);
    return size.real ? b_.SetSize(x, axis, size.real) : x;
  }

  Value initial_;
  ComputationPtr function_;
  Builder& b_;
};

std::optional<Values> ExpandLongScan(const Instruction& op, Builder& b) {
  const std::optional<Scan> scan = AsScan(op);
  if (!scan || op.shape().rank() > kMaxRank - 4) return std::nullopt;
  const Value x = op.operands[0];
  const int64_t length = x.dims()[scan->axis];
  if (length <= kMaxPlainScanLength || length > kMaxDimension - kBlock) return std::nullopt;
  const auto oriented = [&](Value y) { return scan->backwards ? b.Reverse(y, {scan->axis}) : y; };
  return Values{oriented(BlockScanner(op, b).Scan(oriented(x), scan->axis))};
}

}  // namespace

absl::Status ExpandLongScans(Module& module, const PassContext& /*context*/) {
  return RewriteEach(module, {Opcode::kReduceWindow}, Simplifying::kYes, ExpandLongScan);
}

}  // namespace tpusim
