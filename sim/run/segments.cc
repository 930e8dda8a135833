#include "sim/run/segments.h"

#include "absl/container/flat_hash_map.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

template <class Visit>
void ForEachRow(const Tensor& segments, const Visit& visit) {
  const int64_t width = segments.dims().back();
  const int64_t rows = Product(IntSpan(segments.dims()).first(segments.rank() - 1));
  for (int64_t row = 0; row < rows; ++row) {
    visit(absl::MakeConstSpan(segments.data<int32_t>() + row * width, width));
  }
}

}  // namespace

Tensor RealMask(const StepSpec& spec, int64_t input, int64_t replica, IntSpan dims,
                Worker& worker) {
  absl::Span<const Axis> axes = spec.scenario->inputs[input].axes;
  while (!axes.empty() && axes.back().fixed()) axes.remove_suffix(1);
  const RealRegion region = spec.RegionOf(axes, replica);
  const Tensor real = Filled(region.dims, Tensor::Scalar(DType::kPred, 1.0), worker);
  for (int64_t d = 0; d < std::ssize(axes); ++d) {
    if (!spec.scenario->HasSegments(axes[d])) continue;
    const Tensor& segments = spec.dimensions[axes[d].dimension].segments.on(replica);
    const Ints places = Join({Sequence(segments.rank() - 1), {d}});
    const Tensor ids =
        Densify(segments, View::Dense(segments.dims()).Broadcast(region.dims, places), worker);
    for (int64_t i = 0, count = real.elements(); i < count; ++i) {
      real.data<bool>()[i] &= ids.data<int32_t>()[i] != 0;
    }
  }
  return PadRegion(real, View::Dense(region.dims), region, dims.first(axes.size()),
                   Tensor::Scalar(DType::kPred, 0.0), worker);
}

void CopyPadding(const Tensor& mask, const Tensor& from, const Tensor& to) {
  if (to.elements() == 0) return;
  const int64_t block = to.elements() / mask.elements();
  const bool* const first = mask.data<bool>();
  const bool* const last = first + mask.elements();
  for (const bool* start = std::find(first, last, false); start != last;) {
    const bool* const end = std::find(start, last, true);
    const int64_t at = (start - first) * block;
    if (from.elements() == 1) {
      Fill(to.width(), (end - start) * block, to.element(at), from.data());
    } else {
      std::copy_n(from.element(at), (end - start) * block * to.width(), to.element(at));
    }
    start = std::find(end, last, false);
  }
}

Tensor PositionsIn(const Tensor& segments) {
  Tensor positions(segments.shape());
  int32_t* next = positions.data<int32_t>();
  ForEachRow(segments, [&](absl::Span<const int32_t> row) {
    absl::flat_hash_map<int32_t, int32_t> seen;
    for (int32_t id : row) *next++ = id == 0 ? 0 : seen[id]++;
  });
  return positions;
}

Ints LengthsIn(const Tensor& segments, bool by_row) {
  Ints lengths;
  ForEachRow(segments, [&](absl::Span<const int32_t> row) {
    if (by_row) return lengths.push_back(std::ssize(row) - std::ranges::count(row, 0));
    absl::flat_hash_map<int32_t, size_t> documents;
    for (int32_t id : row) {
      if (id == 0) continue;
      const auto [document, is_new] = documents.try_emplace(id, lengths.size());
      if (is_new) lengths.push_back(0);
      ++lengths[document->second];
    }
  });
  return lengths;
}

}  // namespace tpusim
