#include "ops/cpu/gemm/gemm.h"

#include "ops/cpu/gemm/gemm_tiles.h"

namespace tpusim {
namespace {

// Up to this many multiplications, setting up tiles would take longer than the product.
constexpr int64_t kMaxPlainWork = 256;

constexpr int64_t kBatchAtOnce = 64;
using BatchOffsets = std::array<int64_t, kBatchAtOnce>;

// Orders the dimensions of one index as `leader` has them in memory, in both views that share it.
void FollowMemory(View& leader, View& other) {
  Ints order = Sequence(leader.rank());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t d) { return std::abs(leader.strides[d]); });
  for (View* view : {&leader, &other}) {
    *view = view->Select(order).Merged(2);
    view->offset = 0;
  }
}

// Where each matrix of a part of the batch starts.
struct Starts {
  Starts(const Gemm& gemm, int64_t first, int64_t matrices) : count(matrices) {
    gemm.a.batch.Offsets(first, count, a.data());
    gemm.b.batch.Offsets(first, count, b.data());
    gemm.c.batch.Offsets(first, count, c.data());
  }

  int64_t count;
  BatchOffsets a, b, c;
};

// The offsets of a small matrix's elements, row by row.
Ints ElementOffsets(const Gemm::Matrices& matrices) {
  return Concatenated({&matrices.rows, &matrices.columns}).AllOffsets();
}

int64_t WorkOf(const Gemm& gemm) {
  return Product({gemm.c.rows.elements(), gemm.c.columns.elements(), gemm.a.columns.elements()});
}

// Works on all the matrices side by side, so that no sum waits for the one before.
template <class T>
void MultiplyPlainly(const Gemm& gemm, const Starts& starts, const T* a, const T* b, T* c) {
  const int64_t depth = gemm.a.columns.elements();
  const int64_t columns = gemm.c.columns.elements();
  const IntSpan in_a = gemm.a.elements;
  const IntSpan in_b = gemm.b.elements;
  const IntSpan in_c = gemm.c.elements;
  for (int64_t i = 0, end = gemm.c.rows.elements() * columns; i < end; ++i) {
    std::array<T, kBatchAtOnce> sums{};
    for (int64_t k = 0; k < depth; ++k) {
      const T* left = a + in_a[i / columns * depth + k];
      const T* right = b + in_b[k * columns + i % columns];
      for (int64_t m = 0; m < starts.count; ++m) sums[m] += left[starts.a[m]] * right[starts.b[m]];
    }
    for (int64_t m = 0; m < starts.count; ++m) {
      T& total = c[starts.c[m] + in_c[i]];
      total = gemm.adds ? total + sums[m] : sums[m];
    }
  }
}

}  // namespace

View Concatenated(std::initializer_list<const View*> parts) {
  View whole{.offset = (*parts.begin())->offset};
  for (const View* part : parts) {
    for (int d = 0; d < part->rank(); ++d) whole.Append(part->dims[d], part->strides[d]);
  }
  return whole;
}

bool Gemm::IsTiny() const { return !in_words && WorkOf(*this) <= kMaxPlainWork; }

void Gemm::Arrange() {
  FollowMemory(c.rows, a.rows);
  FollowMemory(c.columns, b.columns);
  // Vectors run along the columns, so those should be the result's fastest index, unless there
  // are too few to fill one.
  const int64_t rows = c.rows.elements();
  const int64_t columns = c.columns.elements();
  swapped = columns < 4 || rows < 4 ? columns < rows && columns < 4 : c.rows.column_stride() == 1;
  swapped &= !in_words || IsFloat(type);  // The bytes of a are unsigned, and those of b signed.
  if (swapped) {
    std::swap(a, b);
    for (Matrices* matrices : {&a, &b, &c}) std::swap(matrices->rows, matrices->columns);
  }
  FollowMemory(a.columns, b.rows);
  for (Matrices* matrices : {&a, &b, &c}) matrices->batch = matrices->batch.Merged(2);
  if (WorkOf(*this) > 0 && IsTiny()) {
    for (Matrices* matrices : {&a, &b, &c}) matrices->elements = ElementOffsets(*matrices);
  }
}

void Gemm::Run(const std::byte* a_data, const std::byte* b_data, std::byte* c_data,
               Worker& worker) const {
  const int width = ByteWidth(type);
  const int64_t results = Product({c.rows.elements(), c.columns.elements()});
  const int64_t work = WorkOf(*this);
  if (work == 0) {
    if (!adds) std::fill_n(c_data, c.batch.elements() * results * width, std::byte{});
    return;
  }
  if (swapped) std::swap(a_data, b_data);
  const auto multiply = [&](int64_t first, int64_t count, Worker& helper) {
    const Starts starts(*this, first, count);
    if (!a.elements.empty()) {
      return VisitProductType(type, [&]<class T>(T) {
        MultiplyPlainly(*this, starts, reinterpret_cast<const T*>(a_data),
                        reinterpret_cast<const T*>(b_data), reinterpret_cast<T*>(c_data));
      });
    }
    for (int64_t m = 0; m < count; ++m) {
      MultiplyInTiles(*this, a_data + starts.a[m] * width, b_data + starts.b[m] * width,
                      c_data + starts.c[m] * width, helper);
    }
  };
  worker.ParallelRanges(c.batch.elements(), std::min(kMinTaskWork / work, kBatchAtOnce), multiply);
}

}  // namespace tpusim
