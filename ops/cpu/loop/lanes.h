// Vector loops over runs of 32-bit or 64-bit lanes. Each Find function returns null where the op is
// not defined on the type.
#pragma once

#include "ops/ir/attributes.h"
#include "ops/ir/opcode.h"

namespace tpusim {

inline constexpr int kSplatLanes = 32;

struct Lanes {
  const std::byte* data;
  bool splat;  // All lanes are equal, and only kSplatLanes of them are stored.
};

// `out` may be one of the inputs if it has the same width.
using LaneFn = void (*)(const Lanes* in, std::byte* out, int64_t count, int parameter);

LaneFn FindLaneOp(Opcode opcode, DType lane);
LaneFn FindTranscendental(Opcode opcode, DType lane);

// outer(inner(a, b), c) on f32, or outer(c, inner(a, b)), in one pass and with both roundings. For
// add, subtract and multiply.
LaneFn FindLanePair(Opcode inner, Opcode outer, bool inner_is_second);

// Add, subtract or multiply on f32, with the result rounded to bf16.
LaneFn FindLaneOpInBFloat16(Opcode opcode);

// a ^ rotate_left(b, parameter) on u32, which is most of Threefry.
LaneFn FindXorRotated();

// kEq, kNe, kLt and kLe. The result is a u32 of 0 or 1.
LaneFn FindCompare(Direction direction, DType lane);
LaneFn FindTotalOrderKey(DType lane);

// Between two lane types, or between a narrow type and its lane type.
LaneFn FindConvert(DType from, DType to);

// From f32. The first gives an f32 again, and the second the bf16 itself.
LaneFn FindRoundToBFloat16();
LaneFn FindNarrowToBFloat16();

// From f64 to an f32 that is on its way to a narrower float.
LaneFn FindRoundToOdd();

// Loops that combine elements into others with add, multiply, maximum, minimum, and, or, xor.
struct Folds {
  // A dense rows x columns block goes into totals[row * row_stride + column * column_stride],
  // where column_stride is 0 or 1.
  void (*block)(std::byte* totals, int64_t row_stride, int64_t column_stride,
                const std::byte* block, int64_t rows, int64_t columns) = nullptr;
  // In turn for each i, `run` elements at updates + from[i] go into those at totals + to[i].
  void (*scattered)(std::byte* totals, IntSpan to, const std::byte* updates, IntSpan from,
                    int64_t run) = nullptr;
};

Folds FindFolds(Opcode opcode, DType lane);

}  // namespace tpusim
