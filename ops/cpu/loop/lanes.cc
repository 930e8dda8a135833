#include "ops/cpu/loop/lanes.h"

#include <tuple>

#include "ops/cpu/kernel/prefetch.h"
#include "ops/cpu/kernel/vector_targets.h"
#include "ops/cpu/loop/scalar_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/loop/lanes.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim {
namespace HWY_NAMESPACE {
namespace {

template <class Op, class... In, size_t... kI>
HWY_INLINE void MapLanes(const Lanes* in, std::byte* out_bytes, int64_t count, Op op,
                         std::index_sequence<kI...>) {
  auto* out = reinterpret_cast<std::invoke_result_t<Op, In...>*>(out_bytes);
  std::tuple<const In*...> from{reinterpret_cast<const In*>(in[kI].data)...};
  const std::array<int64_t, sizeof...(In)> step{(in[kI].splat ? 0 : kSplatLanes)...};
  for (; count >= kSplatLanes; count -= kSplatLanes, out += kSplatLanes) {
#pragma omp simd
    for (int i = 0; i < kSplatLanes; ++i) out[i] = op(std::get<kI>(from)[i]...);
    ((std::get<kI>(from) += step[kI]), ...);
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = op(std::get<kI>(from)[i]...);
}

template <class Op, class... In>
[[gnu::flatten]] void Map(const Lanes* in, std::byte* out, int64_t count, int parameter) {
  Op op{};
  if constexpr (!std::is_empty_v<Op>) op = Op{parameter};
  MapLanes<Op, In...>(in, out, count, op, std::index_sequence_for<In...>());
}

template <class Op, class T>
constexpr LaneFn MapFor() {
  if constexpr (std::is_invocable_v<Op, T>) {
    return &Map<Op, T>;
  } else if constexpr (std::is_invocable_v<Op, T, T>) {
    return &Map<Op, T, T>;
  } else {
    return &Map<Op, uint32_t, T, T>;
  }
}

template <class Op, class T>
HWY_INLINE void FoldRun(T* totals, const T* updates, int64_t count, int64_t stride = 1) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) totals[i] = Op()(totals[i], updates[i * stride]);
}

// Independent partial results fill the vectors and hide the op's latency. Their number is the same
// on every processor, and so is the order of the additions.
constexpr int64_t kPartials = 8;

// Folds at least two runs of kWidth elements into one, and returns how many elements that took.
template <int64_t kWidth, class Op, class T>
HWY_INLINE int64_t FoldRuns(const T* row, int64_t count, T* out) {
#pragma omp simd
  for (int64_t i = 0; i < kWidth; ++i) out[i] = Op()(row[i], row[kWidth + i]);
  int64_t done = 2 * kWidth;
  for (; done + kWidth <= count; done += kWidth) FoldRun<Op>(out, row + done, kWidth);
  return done;
}

// `count` is a multiple of kPartials.
template <class Op, class T>
HWY_INLINE void FoldToPartials(const T* row, int64_t count, T* out) {
  constexpr int64_t kWide = 4 * kPartials;
  if (count == kPartials) {
    std::copy_n(row, kPartials, out);
  } else if (count < 2 * kWide) {
    FoldRuns<kPartials, Op>(row, count, out);
  } else {
    T wide[kWide];  // NOLINT: a plain array stays in registers.
    int64_t done = FoldRuns<kWide, Op>(row, count, wide);
    FoldRuns<kPartials, Op>(wide, kWide, out);
    for (; done < count; done += kPartials) FoldRun<Op>(out, row + done, kPartials);
  }
}

// A row's partial results, and its last few elements, are folded side by side with other rows'.
template <class Op, class T>
HWY_INLINE void FoldRows(T* totals, int64_t stride, const T* block, int64_t rows, int64_t columns) {
  constexpr int64_t kBatch = 64;
  const int64_t whole = columns / kPartials * kPartials;
  for (int64_t count = 0; rows > 0;
       rows -= count, block += count * columns, totals += count * stride) {
    count = std::min(rows, kBatch);
    std::array<T, kBatch * kPartials> partials;  // NOLINT: filled below.
    if (whole == 0) {
      for (int64_t r = 0; r < count; ++r) partials[r] = block[r * columns];
    } else {
      for (int64_t r = 0; r < count; ++r)
        FoldToPartials<Op>(block + r * columns, whole, &partials[r * kPartials]);
      for (int64_t left = count * kPartials / 2; left >= count; left /= 2) {
#pragma omp simd
        for (int64_t i = 0; i < left; ++i) partials[i] = Op()(partials[2 * i], partials[2 * i + 1]);
      }
    }
    for (int64_t c = std::max<int64_t>(whole, 1); c < columns; ++c)
      FoldRun<Op>(partials.data(), block + c, count, columns);
    if (stride == 1) FoldRun<Op>(totals, partials.data(), count);
    for (int64_t r = 0; r < count && stride != 1; ++r)
      totals[r * stride] = Op()(totals[r * stride], partials[r]);
  }
}

template <class Op, class T>
HWY_INLINE void FoldColumns(T* totals, int64_t stride, const T* block, int64_t rows,
                            int64_t columns) {
  // Short rows that go into the same totals are first folded as fewer, longer ones.
  constexpr int64_t kGroup = 16;
  std::array<T, kGroup * kGroup> grouped;  // NOLINT: filled below.
  int64_t done = 0;
  if (stride == 0 && columns < kGroup && rows >= 2 * kGroup) {
    std::copy_n(block, kGroup * columns, grouped.begin());
    for (done = kGroup; done + kGroup <= rows; done += kGroup)
      FoldRun<Op>(grouped.data(), block + done * columns, kGroup * columns);
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = 0; r < kGroup; ++r) totals[c] = Op()(totals[c], grouped[r * columns + c]);
    }
  }
  for (; done < rows; ++done) FoldRun<Op>(totals + done * stride, block + done * columns, columns);
}

template <class Op, class T>
[[gnu::flatten]] void FoldBlock(std::byte* total_bytes, int64_t row_stride, int64_t column_stride,
                                const std::byte* block_bytes, int64_t rows, int64_t columns) {
  if (columns == 0) return;
  auto* totals = reinterpret_cast<T*>(total_bytes);
  const auto* block = reinterpret_cast<const T*>(block_bytes);
  if (column_stride == 1) return FoldColumns<Op>(totals, row_stride, block, rows, columns);
  FoldRows<Op>(totals, row_stride, block, rows, columns);
}

template <class Op, class T>
[[gnu::flatten]] void FoldScattered(std::byte* total_bytes, IntSpan to,
                                    const std::byte* update_bytes, IntSpan from, int64_t run) {
  auto* totals = reinterpret_cast<T*>(total_bytes);
  const auto* updates = reinterpret_cast<const T*>(update_bytes);
  if (run == 1) {
    for (size_t i = 0; i < to.size(); ++i) totals[to[i]] = Op()(totals[to[i]], updates[from[i]]);
    return;
  }
  for (size_t i = 0; i < to.size(); ++i) {
    PrefetchRunAhead(total_bytes, sizeof(T), to, i, run);
    FoldRun<Op>(totals + to[i], updates + from[i], run);
  }
}

// The lane types that an op is compiled for. kBits serves signed and unsigned alike.
enum Types : unsigned { kFloats = 1, kBits = 2, kIntegers = 4 };

template <unsigned kTypes, class Make>
auto ForLane(DType lane, Make make)
    -> decltype(make(std::conditional_t<kTypes & kFloats, float, uint32_t>())) {
  if constexpr ((kTypes & kFloats) != 0) {
    if (IsFloat(lane)) return lane == DType::kF32 ? make(float{}) : make(double{});
  }
  if constexpr ((kTypes & kIntegers) != 0) {
    if (IsSigned(lane)) return lane == DType::kS32 ? make(int32_t{}) : make(int64_t{});
  }
  if constexpr ((kTypes & (kBits | kIntegers)) != 0) {
    if (!IsFloat(lane)) return ByteWidth(lane) == 4 ? make(uint32_t{}) : make(uint64_t{});
  }
  return {};
}

template <class Op, unsigned kTypes>
LaneFn On(DType lane) {
  return ForLane<kTypes>(lane, []<class T>(T) { return MapFor<Op, T>(); });
}

template <class Op, unsigned kTypes>
Folds FoldsOn(DType lane) {
  return ForLane<kTypes>(lane, []<class T>(T) {
    return Folds{&FoldBlock<Op, T>, &FoldScattered<Op, T>};
  });
}

template <class Inner>
LaneFn PairWith(Opcode outer, bool inner_is_second) {
  using scalar::Pair;
  if (outer == Opcode::kAdd) return &Map<Pair<Inner, scalar::Add, false>, float, float, float>;
  if (outer == Opcode::kMultiply)
    return &Map<Pair<Inner, scalar::Multiply, false>, float, float, float>;
  if (outer != Opcode::kSubtract) return nullptr;
  return inner_is_second ? &Map<Pair<Inner, scalar::Subtract, true>, float, float, float>
                         : &Map<Pair<Inner, scalar::Subtract, false>, float, float, float>;
}

}  // namespace

LaneFn LanePairOnTarget(Opcode inner, Opcode outer, bool inner_is_second) {
  if (inner == Opcode::kAdd) return PairWith<scalar::Add>(outer, inner_is_second);
  if (inner == Opcode::kMultiply) return PairWith<scalar::Multiply>(outer, inner_is_second);
  return inner == Opcode::kSubtract ? PairWith<scalar::Subtract>(outer, inner_is_second) : nullptr;
}

LaneFn InBFloat16OnTarget(Opcode opcode) {
  using scalar::InBFloat16;
  if (opcode == Opcode::kAdd) return MapFor<InBFloat16<scalar::Add>, float>();
  if (opcode == Opcode::kMultiply) return MapFor<InBFloat16<scalar::Multiply>, float>();
  return opcode == Opcode::kSubtract ? MapFor<InBFloat16<scalar::Subtract>, float>() : nullptr;
}

LaneFn XorRotatedOnTarget() { return MapFor<scalar::XorRotated, uint32_t>(); }

LaneFn LaneOpOnTarget(Opcode opcode, DType lane) {
  if (opcode == Opcode::kSelect)
    return On<scalar::Select, kBits>(ByteWidth(lane) == 4 ? DType::kU32 : DType::kU64);
  if (opcode == Opcode::kFma)
    return ForLane<kFloats>(lane, []<class T>(T) { return &Map<scalar::Fma, T, T, T>; });
  switch (opcode) {
#define TPUSIM_CASE(opcode, Op, types) \
  case Opcode::opcode:                 \
    return On<scalar::Op, types>(lane);
    TPUSIM_SCALAR_OPS(TPUSIM_CASE)
#undef TPUSIM_CASE
    default:
      return nullptr;
  }
}

LaneFn CompareOnTarget(Direction direction, DType lane) {
  if (direction == Direction::kEq) return On<scalar::Equal, kFloats | kBits>(lane);
  if (direction == Direction::kNe) return On<scalar::NotEqual, kFloats | kBits>(lane);
  if (direction == Direction::kLt) return On<scalar::Less, kFloats | kIntegers>(lane);
  return On<scalar::LessEqual, kFloats | kIntegers>(lane);
}

LaneFn TotalOrderKeyOnTarget(DType lane) {
  return lane == DType::kF32 ? MapFor<scalar::TotalOrderKey, int32_t>()
                             : MapFor<scalar::TotalOrderKey, int64_t>();
}

LaneFn ConvertOnTarget(DType from, DType to) {
  if (ByteWidth(from) >= 4 && ByteWidth(to) >= 4) {
    return ForLane<kFloats | kIntegers>(
        to, [from]<class To>(To) { return On<scalar::Convert<To>, kFloats | kIntegers>(from); });
  }
  const bool widens = ByteWidth(from) < 4;
  return VisitType(widens ? from : to, [widens]<class T>(T) -> LaneFn {
    if constexpr (sizeof(T) >= 4) {
      return nullptr;
    } else {
      using Narrow = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      using Wide = std::conditional_t<NarrowFloat<T>, float, int32_t>;
      return widens ? MapFor<scalar::Convert<Wide>, Narrow>()
                    : MapFor<scalar::Convert<Narrow>, Wide>();
    }
  });
}

LaneFn RoundToBFloat16OnTarget() { return MapFor<scalar::RoundToBFloat16, float>(); }

LaneFn NarrowToBFloat16OnTarget() { return MapFor<scalar::NarrowToBFloat16, float>(); }

LaneFn RoundToOddOnTarget() { return MapFor<scalar::RoundToOddFloat, double>(); }

Folds FoldsOnTarget(Opcode opcode, DType lane) {
  // clang-format off
  switch (opcode) {
    case Opcode::kAdd:      return FoldsOn<scalar::Add, kFloats | kBits>(lane);
    case Opcode::kMultiply: return FoldsOn<scalar::Multiply, kFloats | kBits>(lane);
    case Opcode::kMaximum:  return FoldsOn<scalar::Maximum, kFloats | kIntegers>(lane);
    case Opcode::kMinimum:  return FoldsOn<scalar::Minimum, kFloats | kIntegers>(lane);
    case Opcode::kAnd:      return FoldsOn<scalar::And, kBits>(lane);
    case Opcode::kOr:       return FoldsOn<scalar::Or, kBits>(lane);
    case Opcode::kXor:      return FoldsOn<scalar::Xor, kBits>(lane);
    default:                return {};
  }
  // clang-format on
}

}  // namespace HWY_NAMESPACE
}  // namespace tpusim
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(LaneOpOnTarget);
HWY_EXPORT(LanePairOnTarget);
HWY_EXPORT(InBFloat16OnTarget);
HWY_EXPORT(XorRotatedOnTarget);
HWY_EXPORT(CompareOnTarget);
HWY_EXPORT(TotalOrderKeyOnTarget);
HWY_EXPORT(ConvertOnTarget);
HWY_EXPORT(RoundToBFloat16OnTarget);
HWY_EXPORT(NarrowToBFloat16OnTarget);
HWY_EXPORT(RoundToOddOnTarget);
HWY_EXPORT(FoldsOnTarget);

LaneFn FindLaneOp(Opcode opcode, DType lane) {
  const LaneFn plain = HWY_DYNAMIC_DISPATCH(LaneOpOnTarget)(opcode, lane);
  return plain != nullptr ? plain : FindTranscendental(opcode, lane);
}

LaneFn FindLanePair(Opcode inner, Opcode outer, bool inner_is_second) {
  return HWY_DYNAMIC_DISPATCH(LanePairOnTarget)(inner, outer, inner_is_second);
}

LaneFn FindLaneOpInBFloat16(Opcode opcode) {
  return HWY_DYNAMIC_DISPATCH(InBFloat16OnTarget)(opcode);
}

LaneFn FindXorRotated() { return HWY_DYNAMIC_DISPATCH(XorRotatedOnTarget)(); }

LaneFn FindCompare(Direction direction, DType lane) {
  return HWY_DYNAMIC_DISPATCH(CompareOnTarget)(direction, lane);
}

LaneFn FindTotalOrderKey(DType lane) { return HWY_DYNAMIC_DISPATCH(TotalOrderKeyOnTarget)(lane); }

LaneFn FindConvert(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(ConvertOnTarget)(from, to); }

LaneFn FindRoundToBFloat16() { return HWY_DYNAMIC_DISPATCH(RoundToBFloat16OnTarget)(); }

LaneFn FindNarrowToBFloat16() { return HWY_DYNAMIC_DISPATCH(NarrowToBFloat16OnTarget)(); }

LaneFn FindRoundToOdd() { return HWY_DYNAMIC_DISPATCH(RoundToOddOnTarget)(); }

Folds FindFolds(Opcode opcode, DType lane) {
  return HWY_DYNAMIC_DISPATCH(FoldsOnTarget)(opcode, lane);
}

}  // namespace tpusim
#endif
