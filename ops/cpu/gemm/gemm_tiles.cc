// Matrix products in the manner of Goto and van de Geijn: a block of b, packed into panels, stays
// in the second-level cache while tiles of six rows of a pass over it.
//
// Take f32 under AVX2, with b of 512 x 128. It is packed as 8 panels of 512 x 16, which make one
// block of 256 KiB. A tile of c is 6 x 16, or 12 vector registers. For each of the 512 terms it
// loads one row of a panel and six numbers of a, and does 12 multiply-adds.
#include "ops/cpu/gemm/gemm_tiles.h"

#include <array>
#include <cstring>

#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/gemm/gemm_shortcuts.h"
#include "ops/cpu/kernel/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/gemm/gemm_tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim {
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Six rows of sums and one of b fill the registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t kStripRows = 8 * kTileRows;  // Rows of a that are packed together.
constexpr int64_t kMaxDepth = 512;
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kMaxColumns = 1024;
constexpr int64_t kPrefetchRows = 32;  // How far ahead a packed panel is fetched.

template <class T>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(hn::ScalableTag<T>()));
template <class T>
constexpr int64_t kPanel = int64_t{kTileVectors} * kLanes<T>;

// Up to kTileRows rows of a, and of c.
template <class T>
struct TileRows {
  std::array<const T*, kTileRows> a_rows;
  const int64_t* a_depth;  // Offsets from the start of a row.
  int64_t depth;
  std::array<T*, kTileRows> c_rows;
  bool adds;  // To what c holds.
  bool in_words;
};

// Up to kPanel columns of b, and of c.
template <class T>
struct Panel {
  const T* b;
  int64_t b_stride;
  int64_t c_offset;
  int64_t width;
  bool b_consecutive, c_consecutive;
};

template <class T>
constexpr bool kHasWords = HWY_TARGET == HWY_AVX3 && sizeof(T) == 4;

// Highway 1.0 lacks the two instructions for words, and as intrinsics they would need targets of
// their own.
template <class T, bool kInWords, class Vector>
HWY_INLINE Vector MultiplyAdd(Vector a, Vector b, Vector sum) {
  if constexpr (kInWords && std::is_floating_point_v<T>) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  } else if constexpr (kInWords) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  } else if constexpr (std::is_floating_point_v<T>) {
    return hn::MulAdd(a, b, sum);
  } else {
    return hn::Add(hn::Mul(a, b), sum);
  }
}

template <class T, bool kInWords, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const TileRows<T>& tile, const Panel<T>& panel) {
  const hn::ScalableTag<T> d;
  using Vector = hn::Vec<decltype(d)>;
  Vector sums[kRows][kVectors];  // NOLINT: plain arrays, unrolled, stay in registers.
  const T* a[kRows];             // NOLINT
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a_rows[r];
    __builtin_prefetch(tile.c_rows[r] + panel.c_offset + 2 * kPanel<T>, 1);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
  }
  const T* b = panel.b;
#pragma GCC unroll 4
  for (int64_t k = 0; k < tile.depth; ++k, b += panel.b_stride) {
    Vector across[kVectors];  // NOLINT
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) across[v] = hn::LoadU(d, b + v * kLanes<T>);
    __builtin_prefetch(b + kPrefetchRows * kPanel<T>);
    const int64_t at = tile.a_depth[k];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector factor = hn::Set(d, a[r][at]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = MultiplyAdd<T, kInWords>(factor, across[v], sums[r][v]);
    }
  }
  const bool adds = tile.adds;
  const int64_t c_offset = panel.c_offset;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    T* c = tile.c_rows[r] + c_offset;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v, c += kLanes<T>) {
      hn::StoreU(adds ? hn::Add(hn::LoadU(d, c), sums[r][v]) : sums[r][v], d, c);
    }
  }
}

template <class T, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const TileRows<T>& tile, absl::Span<const Panel<T>> panels) {
  for (const Panel<T>& panel : panels) {
    if constexpr (kHasWords<T>) {
      if (tile.in_words) {
        MultiplyTile<T, true, kRows, kVectors>(tile, panel);
        continue;
      }
    }
    MultiplyTile<T, false, kRows, kVectors>(tile, panel);
  }
}

template <class T, size_t... kI>
constexpr auto TileFunctions(std::index_sequence<kI...>) {
  return std::array{&MultiplyTiles<T, kI / kTileVectors + 1, kI % kTileVectors + 1>...};
}

template <class T>
auto TileFunction(int64_t rows, int64_t columns) {
  static constexpr auto kFunctions =
      TileFunctions<T>(std::make_index_sequence<size_t{kTileRows} * kTileVectors>());
  return kFunctions[(rows - 1) * kTileVectors + (columns - 1) / kLanes<T>];
}

bool AreSpacedBy(int64_t step, const int64_t* offsets, int64_t count) {
  int64_t gaps = 0;
  for (int64_t i = 1; i < count; ++i) gaps |= offsets[i] - offsets[i - 1] - step;
  return gaps == 0;
}

bool RunsAcrossMemory(const Gemm::Matrices& a) {
  return a.columns.column_stride() != 1 && a.rows.column_stride() == 1;
}

// One matrix of the batch, and what is needed of it.
template <class T>
struct Matrix {
  const T* a;
  const T* b;
  T* c;
  Selection rows, terms;
  int64_t block_depth;  // Terms are summed in blocks of this many, skipped ones included.
  int64_t most_terms;   // In any one block.
};

// One task: some rows by some columns of one matrix, over the whole depth.
template <class T>
class BlockProduct {
 public:
  BlockProduct(const Gemm& gemm, const Matrix<T>& matrix, int64_t first_column, int64_t columns,
               Worker& worker)
      : gemm_(gemm), matrix_(matrix), panels_(CeilDiv(columns, kPanel<T>)) {
    const int64_t b_elements = panels_ * kPanel<T> * matrix.most_terms;
    b_packed_ = reinterpret_cast<T*>(
        worker.Scratch((b_elements + kStripRows * matrix.most_terms + 2) * int64_t{sizeof(T)}));
    a_packed_ = b_packed_ + b_elements;
    for (int64_t p = 0; p < panels_; ++p)
      panel_[p].width = std::min(kPanel<T>, columns - p * kPanel<T>);
    FindColumns(gemm.b.columns, first_column, columns, b_columns_.data(), &Panel<T>::b_consecutive);
    FindColumns(gemm.c.columns, first_column, columns, c_columns_.data(), &Panel<T>::c_consecutive);
    for (int64_t p = 0; p < panels_; ++p) panel_[p].c_offset = c_columns_[p * kPanel<T>];
    while (plain_panels_ < columns / kPanel<T> && panel_[plain_panels_].c_consecutive)
      ++plain_panels_;
  }

  // The rows are counted among those that are needed.
  void Run(int64_t first_row, int64_t rows) {
    const Selection& terms = matrix_.terms;
    tile_.adds = gemm_.adds;
    tile_.in_words = gemm_.in_words;
    for (int64_t k = 0, end = gemm_.a.columns.elements(); k < end; k += matrix_.block_depth) {
      const int64_t first_term = terms.CountBelow(k);
      tile_.depth = terms.CountBelow(k + matrix_.block_depth) - first_term;
      if (tile_.depth == 0) continue;
      terms.Offsets(gemm_.a.columns, first_term, tile_.depth, a_depth_.data());
      terms.Offsets(gemm_.b.rows, first_term, tile_.depth, b_depth_.data());
      PlacePanels(rows);
      // A row of a that runs across memory is gathered first, if enough panels will use it.
      const bool packs_a = RunsAcrossMemory(gemm_.a) && panels_ > 2 && tile_.depth > 32;
      for (int64_t i = 0; i < tile_.depth && packs_a; ++i) packed_depth_[i] = i * kTileRows;
      tile_.a_depth = packs_a ? packed_depth_.data() : a_depth_.data();
      for (int64_t row = 0; row < rows; row += kStripRows) {
        MultiplyStrip(first_row + row, std::min(kStripRows, rows - row), packs_a);
      }
      tile_.adds = true;
    }
  }

 private:
  // Of a panel whose columns are consecutive, only the first offset is needed.
  void FindColumns(const View& walk, int64_t first, int64_t count, int64_t* offsets,
                   bool Panel<T>::*consecutive) {
    if (walk.column_stride() == 1 && walk.dims.back() % kPanel<T> == 0) {
      walk.ForEachTile(first, count,
                       [&](int64_t corner, int64_t done, int64_t rows, int64_t columns) {
                         for (int64_t r = 0; r < rows; ++r) {
                           for (int64_t c = 0; c < columns; c += kPanel<T>)
                             offsets[done + r * columns + c] = corner + r * walk.row_stride() + c;
                         }
                       });
      for (int64_t p = 0; p < panels_; ++p) panel_[p].*consecutive = true;
      return;
    }
    walk.Offsets(first, count, offsets);
    for (int64_t p = 0; p < panels_; ++p) {
      panel_[p].*consecutive = panel_[p].width % kLanes<T> == 0 &&
                               AreSpacedBy(1, offsets + p * kPanel<T>, panel_[p].width);
    }
  }

  // Uses b where it lies if it is packed already, or too small or too briefly used to be worth it.
  void PlacePanels(int64_t rows) {
    const T* b = matrix_.b;
    const int64_t depth = tile_.depth;
    const int64_t stride = gemm_.b.rows.column_stride();
    const bool evenly = AreSpacedBy(stride, b_depth_.data(), depth);
    const bool in_place = evenly && (stride == kPanel<T> || rows <= kTileRows ||
                                     depth * std::abs(stride) * int64_t{sizeof(T)} <= (16 << 10));
    std::array<int64_t, kMaxColumns / kPanel<T>> copied;  // NOLINT: up to `copies` are set.
    int64_t copies = 0;
    for (int64_t p = 0; p < panels_; ++p) {
      Panel<T>& panel = panel_[p];
      const int64_t* columns = &b_columns_[p * kPanel<T>];
      T* packed = b_packed_ + p * kPanel<T> * depth;
      panel.b = packed;
      panel.b_stride = kPanel<T>;
      if (panel.b_consecutive && in_place) {
        panel.b = b + b_depth_[0] + columns[0];
        panel.b_stride = stride;
      } else if (panel.b_consecutive && panel.width == kPanel<T>) {
        copied[copies++] = p;
      } else {
        GatherPanel(columns, panel.width, evenly, packed);
      }
    }
    // A few rows at a time, so that b is read along its rows and the panels are written in runs.
    for (int64_t k0 = 0; k0 < depth && copies > 0; k0 += 4) {
      for (int64_t i = 0; i < copies; ++i) {
        const T* from = b + b_columns_[copied[i] * kPanel<T>];
        T* to = b_packed_ + copied[i] * kPanel<T> * depth;
        for (int64_t k = k0; k < std::min(k0 + 4, depth); ++k) {
          const hn::ScalableTag<T> d;
          for (int64_t j = 0; j < kPanel<T>; j += kLanes<T>) {
            hn::StoreU(hn::LoadU(d, from + b_depth_[k] + j), d, to + k * kPanel<T> + j);
          }
        }
      }
    }
  }

  void GatherPanel(const int64_t* columns, int64_t width, bool evenly, T* packed) const {
    const T* b = matrix_.b;
    const int64_t depth = tile_.depth;
    if (width < kPanel<T>) std::fill_n(packed, depth * kPanel<T>, T{});
    const int64_t spacing = width > 1 ? columns[1] - columns[0] : 1;
    if (evenly && AreSpacedBy(spacing, columns, width)) {
      CopyTile(sizeof(T), {depth, width, kPanel<T>, 1, gemm_.b.rows.column_stride(), spacing},
               reinterpret_cast<std::byte*>(packed),
               reinterpret_cast<const std::byte*>(b + b_depth_[0] + columns[0]));
      return;
    }
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < width; ++j) packed[k * kPanel<T> + j] = b[b_depth_[k] + columns[j]];
    }
  }

  void PackStrip(const T* a, const int64_t* a_rows, int64_t rows) {
    const int64_t depth = tile_.depth;
    const int64_t copied = AreSpacedBy(1, a_rows, rows) ? rows / kTileRows * kTileRows : 0;
    for (int64_t k = 0; k < depth; ++k) {
      const T* from = a + a_depth_[k];
      T* to = a_packed_ + k * kTileRows;
      if (k + 8 < depth) {
        for (int64_t r = 0; r < copied; r += 64 / sizeof(T))
          __builtin_prefetch(a + a_depth_[k + 8] + a_rows[0] + r);
      }
      for (int64_t r = 0; r < copied; r += kTileRows) {
        std::memcpy(to + r * depth, from + a_rows[0] + r, kTileRows * sizeof(T));
      }
      for (int64_t r = copied; r < rows; ++r)
        to[r / kTileRows * kTileRows * depth + r % kTileRows] = from[a_rows[r]];
    }
  }

  void MultiplyStrip(int64_t first_row, int64_t rows, bool packs_a) {
    const T* a = matrix_.a;
    std::array<int64_t, kStripRows> a_rows;  // NOLINT: filled below.
    std::array<int64_t, kStripRows> c_rows;  // NOLINT
    matrix_.rows.Offsets(gemm_.a.rows, first_row, rows, a_rows.data());
    matrix_.rows.Offsets(gemm_.c.rows, first_row, rows, c_rows.data());
    if (packs_a) PackStrip(a, a_rows.data(), rows);
    for (int64_t row = 0, height = 0; row < rows; row += height) {
      // Tiles of one or two rows cannot keep the multipliers busy, so 8 rows are 4 and 4.
      const int64_t left = rows - row;
      height = left > kTileRows && left < kTileRows + 4 && !packs_a
                   ? left - 4
                   : std::min<int64_t>(left, kTileRows);
      for (int64_t r = 0; r < height; ++r) {
        tile_.a_rows[r] = packs_a ? a_packed_ + row * tile_.depth + r : a + a_rows[row + r];
        tile_.c_rows[r] = matrix_.c + c_rows[row + r];
      }
      TileFunction<T>(height, kPanel<T>)(tile_, absl::MakeSpan(panel_).first(plain_panels_));
      for (int64_t p = plain_panels_; p < panels_; ++p)
        MultiplyOddPanel(height, panel_[p], &c_columns_[p * kPanel<T>]);
    }
  }

  void MultiplyOddPanel(int64_t height, Panel<T> panel, const int64_t* c_columns) {
    const auto multiply = TileFunction<T>(height, panel.width);
    if (panel.c_consecutive) return multiply(tile_, {&panel, 1});
    std::array<T, kTileRows * kPanel<T>> sums;  // NOLINT: the tile fills what is read.
    TileRows<T> aside = tile_;
    for (int r = 0; r < kTileRows; ++r) aside.c_rows[r] = &sums[r * kPanel<T>];
    aside.adds = false;
    panel.c_offset = 0;
    multiply(aside, {&panel, 1});
    for (int64_t r = 0; r < height; ++r) {
      for (int64_t j = 0; j < panel.width; ++j) {
        T& total = tile_.c_rows[r][c_columns[j]];
        total = tile_.adds ? total + aside.c_rows[r][j] : aside.c_rows[r][j];
      }
    }
  }

  const Gemm& gemm_;
  const Matrix<T>& matrix_;
  const int64_t panels_;
  int64_t plain_panels_ = 0;  // The first so many are full, and lie in one piece in c.
  T* b_packed_;
  T* a_packed_;
  TileRows<T> tile_{};
  std::array<Panel<T>, kMaxColumns / kPanel<T>> panel_;
  std::array<int64_t, kMaxColumns> b_columns_, c_columns_;
  std::array<int64_t, kMaxDepth> a_depth_, b_depth_, packed_depth_;
};

// Rows and columns can be shared out in any way: each sum is still made in the same order.
template <class T>
void MultiplyBlocks(const Gemm& gemm, const Matrix<T>& matrix, Worker& worker) {
  const int64_t rows = matrix.rows.size();
  const int64_t columns = gemm.c.columns.elements();
  const int64_t fitting = kBlockBytes / int64_t{sizeof(T)} / matrix.most_terms;
  int64_t column_blocks =
      CeilDiv(columns, std::clamp(fitting / kPanel<T> * kPanel<T>, kPanel<T>, kMaxColumns));
  int64_t row_blocks = 1;
  const int64_t work = Product({rows, columns, matrix.terms.size()});
  if (const int64_t threads = worker.available_threads(); threads > 1) {
    const int64_t tasks = std::min(4 * threads, work / kMinTaskWork);
    if (columns > rows) column_blocks = std::max(column_blocks, tasks);
    row_blocks = std::max<int64_t>(CeilDiv(tasks, column_blocks), 1);
  }
  const int64_t block_columns = RoundUp(CeilDiv(columns, column_blocks), kPanel<T>);
  const int64_t block_rows = RoundUp(CeilDiv(rows, row_blocks), kTileRows);
  column_blocks = CeilDiv(columns, block_columns);
  const int64_t blocks = column_blocks * CeilDiv(rows, block_rows);
  worker.ParallelRanges(blocks, kMinTaskWork / (work / blocks + 1),
                        [&](int64_t first, int64_t count, Worker& helper) {
                          for (int64_t block = first; block < first + count; ++block) {
                            const int64_t column = block % column_blocks * block_columns;
                            const int64_t row = block / column_blocks * block_rows;
                            BlockProduct<T>(gemm, matrix, column,
                                            std::min(block_columns, columns - column), helper)
                                .Run(row, std::min(block_rows, rows - row));
                          }
                        });
}

template <class T>
void MultiplyMatrix(const Gemm& gemm, const std::byte* a, const std::byte* b, std::byte* c,
                    Worker& worker) {
  Matrix<T> matrix{reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(b),
                   reinterpret_cast<T*>(c), DistinctRows(gemm, a), NonzeroTerms(gemm, a, b)};
  if (matrix.terms.size() == 0) {
    if (gemm.adds) return;
    matrix.terms.Keep(0, 1);  // To write the zeros.
  }
  const int64_t depth = gemm.a.columns.elements();
  const int64_t most_depth = RunsAcrossMemory(gemm.a) ? kMaxDepth / 2 : kMaxDepth;
  matrix.block_depth = CeilDiv(depth, CeilDiv(depth, most_depth));
  matrix.most_terms = std::min(matrix.block_depth, matrix.terms.size());
  MultiplyBlocks(gemm, matrix, worker);
  RepeatRows(gemm, matrix.rows, c);
}

}  // namespace

void MultiplyOnTarget(const Gemm& gemm, const std::byte* a, const std::byte* b, std::byte* c,
                      Worker& worker) {
  VisitProductType(gemm.type, [&]<class T>(T) { MultiplyMatrix<T>(gemm, a, b, c, worker); });
}

bool MultipliesWordsOnTarget([[maybe_unused]] DType a, [[maybe_unused]] DType b) {
#if HWY_TARGET == HWY_AVX3
  if (a == DType::kBF16 && b == a) return __builtin_cpu_supports("avx512bf16") != 0;
  if (a == DType::kU8 && b == DType::kS8) return __builtin_cpu_supports("avx512vnni") != 0;
#endif
  return false;
}

int64_t PanelWidthOnTarget(int width) { return width == 4 ? kPanel<float> : kPanel<double>; }

}  // namespace HWY_NAMESPACE
}  // namespace tpusim
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(MultiplyOnTarget);
HWY_EXPORT(MultipliesWordsOnTarget);
HWY_EXPORT(PanelWidthOnTarget);

void MultiplyInTiles(const Gemm& gemm, const std::byte* a, const std::byte* b, std::byte* c,
                     Worker& worker) {
  HWY_DYNAMIC_DISPATCH(MultiplyOnTarget)(gemm, a, b, c, worker);
}

bool MultipliesWords(DType a, DType b) {
  return HWY_DYNAMIC_DISPATCH(MultipliesWordsOnTarget)(a, b);
}

int64_t GemmPanelWidth(DType type) {
  return HWY_DYNAMIC_DISPATCH(PanelWidthOnTarget)(ByteWidth(LaneType(type)));
}

}  // namespace tpusim
#endif
