#include "ops/cpu/gemm/gemm_shortcuts.h"

#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

// A look at a row or a term must cost far less than the multiplications that it may save.
constexpr int64_t kMinSavedWork = 2048;

bool IsWorthALook(const View& one, const View& other) {
  return one.column_stride() == 1 && other.column_stride() == 1 &&
         Product({one.elements(), other.elements()}) >= kMinSavedWork;
}

// Whether `holds(offset)` all along a walk whose last stride is 1. Real data fails at once.
template <class Predicate>
bool HoldsAlong(const View& walk, const Predicate& holds) {
  constexpr int64_t kChunk = 128;
  if (!holds(0) || !holds(walk.dims.back() - 1)) return false;
  int failures = 0;
  walk.ForEachTile(0, walk.elements(), [&](int64_t at, int64_t, int64_t rows, int64_t columns) {
    for (; rows > 0; --rows, at += walk.row_stride()) {
      for (int64_t first = at; first < at + columns && failures == 0; first += kChunk) {
        const int64_t end = std::min(first + kChunk, at + columns);
        int found = 0;
        for (int64_t i = first; i < end; ++i) found += holds(i) ? 0 : 1;
        failures = found;
      }
    }
  });
  return failures == 0;
}

Selection All(const View& walk) {
  Selection all;
  all.Keep(0, walk.elements());
  return all;
}

// Keeps the positions for which `is_needed(offset in one, offset in other)`.
template <class IsNeeded>
Selection Filter(const View& one, const View& other, const IsNeeded& is_needed) {
  constexpr int64_t kBatch = 256;
  std::array<int64_t, kBatch> in_one;    // NOLINT: filled below.
  std::array<int64_t, kBatch> in_other;  // NOLINT
  Selection needed;
  for (int64_t first = 0, end = one.elements(); first < end; first += kBatch) {
    const int64_t count = std::min(kBatch, end - first);
    one.Offsets(first, count, in_one.data());
    other.Offsets(first, count, in_other.data());
    for (int64_t i = 0; i < count; ++i) {
      if (is_needed(in_one[i], in_other[i])) needed.Keep(first + i, 1);
    }
  }
  return needed;
}

// An element is one f32, or a word of two bf16 of which the upper is laid out as an f32 is.
using Bits = uint32_t __attribute__((may_alias));

// The bits that are clear in either zero.
Bits MagnitudeBits(const Gemm& gemm) {
  if (!IsFloat(gemm.type)) return ~Bits{0};
  return gemm.in_words ? 0x7fff7fff : 0x7fffffff;
}

bool IsZero(const Gemm& gemm, const View& walk, const Bits* x) {
  const Bits magnitudes = MagnitudeBits(gemm);
  return HoldsAlong(walk, [=](int64_t i) { return (x[i] & magnitudes) == 0; });
}

bool IsFinite(const Gemm& gemm, const View& walk, const Bits* x) {
  constexpr Bits kUpper = 0x7f800000;
  const Bits lower = gemm.in_words ? kUpper >> 16 : kUpper;
  return HoldsAlong(walk,
                    [=](int64_t i) { return ((~x[i] & kUpper) != 0) & ((~x[i] & lower) != 0); });
}

}  // namespace

void Selection::Keep(int64_t first, int64_t count) {
  if (!runs_.empty() && runs_.back().first + runs_.back().count == first) {
    runs_.back().count += count;
  } else {
    runs_.push_back({first, count, size()});
  }
}

int64_t Selection::CountBelow(int64_t position) const {
  const Run* after = std::ranges::upper_bound(runs_, position, {}, &Run::first);
  if (after == runs_.begin()) return 0;
  const Run& run = after[-1];
  return run.before + std::min(run.count, position - run.first);
}

void Selection::Offsets(const View& walk, int64_t first, int64_t count, int64_t* out) const {
  for (const Run* after = std::ranges::upper_bound(runs_, first, {}, &Run::before); count > 0;
       ++after) {
    const Run& run = after[-1];
    const int64_t taken = std::min(count, run.before + run.count - first);
    walk.Offsets(run.first + first - run.before, taken, out);
    first += taken;
    count -= taken;
    out += taken;
  }
}

Selection DistinctRows(const Gemm& gemm, const std::byte* a) {
  const bool can_copy = !gemm.adds && gemm.c.columns.IsContiguous();
  if (ByteWidth(gemm.type) != 4 || !can_copy || !IsWorthALook(gemm.a.columns, gemm.c.columns))
    return All(gemm.a.rows);
  const Bits magnitudes = MagnitudeBits(gemm);
  const Bits* previous = nullptr;
  return Filter(gemm.a.rows, gemm.a.rows, [&](int64_t offset, int64_t) {
    const Bits* row = reinterpret_cast<const Bits*>(a) + offset;
    const Bits* before = std::exchange(previous, row);
    return before == nullptr || !HoldsAlong(gemm.a.columns, [=](int64_t i) {
             return (row[i] == before[i]) | (((row[i] | before[i]) & magnitudes) == 0);
           });
  });
}

void RepeatRows(const Gemm& gemm, const Selection& distinct, std::byte* c) {
  const int width = ByteWidth(gemm.type);
  const View& walk = gemm.c.rows;
  const absl::Span<const Selection::Run> runs = distinct.runs();
  for (size_t i = 0; i < runs.size(); ++i) {
    const int64_t first = runs[i].first + runs[i].count;
    const int64_t end = i + 1 < runs.size() ? runs[i + 1].first : walk.elements();
    if (first == end) return;
    int64_t model = 0;
    walk.Offsets(first - 1, 1, &model);
    walk.ForEachTile(first, end - first, [&](int64_t at, int64_t, int64_t rows, int64_t columns) {
      for (; rows > 0; --rows, at += walk.row_stride()) {
        CopyTile(width, {columns, gemm.c.columns.elements(), walk.column_stride(), 1, 0, 1},
                 c + at * width, c + model * width);
      }
    });
  }
}

Selection NonzeroTerms(const Gemm& gemm, const std::byte* a, const std::byte* b) {
  if (gemm.type != DType::kF32 || !IsWorthALook(gemm.a.rows, gemm.b.columns))
    return All(gemm.a.columns);
  return Filter(gemm.a.columns, gemm.b.rows, [&](int64_t in_a, int64_t in_b) {
    const Bits* left = reinterpret_cast<const Bits*>(a) + in_a;
    const Bits* right = reinterpret_cast<const Bits*>(b) + in_b;
    if (IsZero(gemm, gemm.b.columns, right)) return !IsFinite(gemm, gemm.a.rows, left);
    return !IsZero(gemm, gemm.a.rows, left) || !IsFinite(gemm, gemm.b.columns, right);
  });
}

}  // namespace tpusim
