#include "ops/tensor/view.h"

namespace tpusim {

View View::Dense(IntSpan dims) {
  View view{ToDims(dims), Dims(dims.size())};
  int64_t stride = 1;
  for (int d = view.rank() - 1; d >= 0; --d) {
    view.strides[d] = stride;
    stride *= dims[d];
  }
  return view;
}

View& View::Narrow(int64_t dim, int64_t start, int64_t count, int64_t step) {
  if (count > 0) offset += start * strides[dim];
  if (count > 1) strides[dim] *= step;
  dims[dim] = count;
  return *this;
}

View View::Select(IntSpan which) const {
  View view{.offset = offset};
  for (int64_t d : which) view.Append(dims[d], strides[d]);
  return view;
}

View View::Broadcast(IntSpan sizes, IntSpan mapping) const {
  View view{ToDims(sizes), Dims(sizes.size(), 0), offset};
  for (int d = 0; d < rank(); ++d) {
    if (dims[d] != 1) view.strides[mapping[d]] = strides[d];
  }
  return view;
}

std::optional<View> View::Reshape(IntSpan sizes) const {
  View view{ToDims(sizes), Dims(sizes.size(), 0), offset};
  if (elements() == 0) return view;
  // Each new dimension must divide one run of evenly spaced elements.
  const View runs = Merged();
  int run = runs.rank() - 1;
  int64_t covered = 1;
  for (int d = view.rank() - 1; d >= 0; --d) {
    if (sizes[d] == 1) continue;
    view.strides[d] = runs.strides[run] * covered;
    covered *= sizes[d];
    if (runs.dims[run] % covered != 0) return std::nullopt;
    if (covered == runs.dims[run]) {
      --run;
      covered = 1;
    }
  }
  return view;
}

View View::Merged(int min_rank) const {
  View view{.offset = offset};
  for (int d = 0; d < rank(); ++d) {
    if (dims[d] == 1) continue;
    if (view.rank() > 0 && view.strides.back() == strides[d] * dims[d]) {
      view.dims.back() *= dims[d];
      view.strides.back() = strides[d];
    } else {
      view.Append(dims[d], strides[d]);
    }
  }
  while (view.rank() < min_rank) {
    view.strides.insert(view.strides.begin(), view.rank() == 0 ? 1 : 0);
    view.dims.insert(view.dims.begin(), 1);
  }
  return view;
}

bool View::IsContiguous() const {
  const View merged = Merged(1);
  return merged.rank() == 1 && merged.strides[0] == 1;
}

void View::Offsets(int64_t first, int64_t count, int64_t* out) const {
  ForEachTile(first, count, [&](int64_t corner, int64_t done, int64_t rows, int64_t columns) {
    const int64_t down = row_stride();
    const int64_t across = column_stride();
    for (int64_t r = 0, *row = out + done; r < rows; ++r, row += columns) {
      for (int64_t c = 0, at = corner + r * down; c < columns; ++c, at += across) row[c] = at;
    }
  });
}

Ints View::AllOffsets() const {
  Ints offsets(elements());
  Merged(2).Offsets(0, elements(), offsets.data());
  return offsets;
}

}  // namespace tpusim
