#include "ops/analysis/dim_layout.h"

#include "absl/container/node_hash_map.h"
#include "absl/hash/hash.h"
#include "ops/defs/window.h"

namespace tpusim {
namespace {

using Kind = DimLayout::Kind;

constexpr int kMaxDepth = 200;
constexpr size_t kMaxAlternatives = 8;

bool IsWhole(const DimLayoutPtr& layout) { return layout->kind == Kind::kWhole; }

// Chunk numbers followed by the indices within a chunk are the dimension that was cut.
std::vector<DimLayoutPtr> MergedParts(const std::vector<DimLayoutPtr>& parts) {
  std::vector<DimLayoutPtr> merged;
  const auto push = [&](const auto& self, DimLayoutPtr next) -> void {
    if (next->kind == Kind::kMerged) {
      for (const DimLayoutPtr& part : next->parts) self(self, part);
      return;
    }
    if (IsWhole(next) && next->size == 1) return;
    if (merged.empty()) return merged.push_back(std::move(next));
    const DimLayoutPtr last = merged.back();
    const int64_t size = last->size * next->size;
    const bool rejoins = last->kind == Kind::kMajor && next->kind == Kind::kMinor &&
                         SameLayout(last->parts[0], next->parts[0]) && size == last->parts[0]->size;
    if (!rejoins && !(IsWhole(last) && IsWhole(next))) return merged.push_back(std::move(next));
    merged.pop_back();
    self(self, rejoins ? last->parts[0] : DimLayout::OrWhole(nullptr, size));
  };
  for (const DimLayoutPtr& part : parts) push(push, part);
  return merged;
}

// Without padding the parts would be equally long, so an exact one speaks for those that are not.
std::vector<DimLayoutPtr> DistinctParts(const std::vector<DimLayoutPtr>& parts) {
  std::vector<DimLayoutPtr> distinct;
  for (const DimLayoutPtr& part : parts) {
    for (const DimLayoutPtr& one : part->kind == Kind::kBoth ? part->parts : std::vector{part}) {
      const auto same = [&](const DimLayoutPtr& other) { return SameLayout(one, other); };
      if (std::ranges::none_of(distinct, same)) distinct.push_back(one);
    }
  }
  if (std::ranges::any_of(distinct, &DimLayout::exact))
    std::erase_if(distinct, [](const DimLayoutPtr& part) { return !part->exact; });
  distinct.resize(std::min(distinct.size(), kMaxAlternatives));
  std::ranges::sort(distinct, {}, &DimLayout::fingerprint);
  return distinct;
}

// The part, if a window gives as many results as it had before any padding that it slides over.
DimLayoutPtr KeptByWindow(const DimLayout& layout) {
  if (layout.window.stride != 1 || layout.window.base_dilation != 1) return nullptr;
  const DimLayoutPtr& part = layout.parts[0];
  if (part->size == layout.size) return part;
  const bool undoes_pad = part->kind == Kind::kPadded && part->parts[0]->size == layout.size;
  return undoes_pad ? part->parts[0] : nullptr;
}

bool IsExact(const DimLayout& layout) {
  switch (layout.kind) {
    case Kind::kSliced:
      return layout.slice.start == 0 && layout.slice.limit >= layout.parts[0]->size &&
             layout.parts[0]->kind == Kind::kInput && !layout.carries_rows;
    case Kind::kJoined:
      return std::ranges::none_of(layout.parts, IsWhole);
    case Kind::kPadded:
    case Kind::kWindowed:
    case Kind::kMajor:
    case Kind::kMinor:
      return false;
    default:
      return true;
  }
}

double ShareOf(const DimLayout& layout) {
  if (layout.kind == Kind::kInput) return layout.input.share;
  double product = 1;
  double smallest = 1;
  double padding = 0;
  for (const DimLayoutPtr& part : layout.parts) {
    product *= part->share;
    smallest = std::min(smallest, part->share);
    padding += (1 - part->share) * static_cast<double>(part->size);
  }
  const bool adds = layout.kind == Kind::kJoined || layout.kind == Kind::kPadded;
  if (adds) return std::max(1 - padding / static_cast<double>(layout.size), 0.0);
  return layout.kind == Kind::kMerged ? product : smallest;
}

void Add(Runs& runs, int64_t start, int64_t length) {
  if (length <= 0) return;
  if (!runs.empty() && runs.back().start + runs.back().length == start) {
    runs.back().length += length;
  } else {
    runs.push_back({start, length});
  }
}

Runs Prefix(int64_t length) { return length > 0 ? Runs{{0, length}} : Runs(); }

Runs Intersection(const Runs& a, const Runs& b) {
  Runs both;
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
    const int64_t start = std::max(x->start, y->start);
    const int64_t end = std::min(x->start + x->length, y->start + y->length);
    Add(both, start, end - start);
    ++(x->start + x->length == end ? x : y);
  }
  return both;
}

class Evaluator {
 public:
  explicit Evaluator(const RealSizes& sizes) : sizes_(sizes) {}

  void Set(const DimLayout& layout, Runs runs) { known_[&layout] = std::move(runs); }

  // So many real indices in one run, with the padding on the layout's side.
  Runs Corner(const DimLayout& layout, int64_t length) const {
    length = std::min(length, layout.size);
    if (length <= 0) return {};
    const std::optional<int64_t> start = StartOf(layout);
    return {{start.value_or(layout.left ? layout.size - length : 0), length}};
  }

  const Runs& Of(const DimLayout& layout) {
    if (const auto known = known_.find(&layout); known != known_.end()) return known->second;
    Runs runs = Intersection(Evaluate(layout), Prefix(layout.size));
    return known_[&layout] = std::move(runs);
  }

 private:
  // Where a run begins that lies in no corner of its input.
  std::optional<int64_t> StartOf(const DimLayout& layout) const {
    if (sizes_.starts.empty()) return std::nullopt;
    if (layout.kind == Kind::kInput) {
      const int64_t start = sizes_.starts[layout.input.id];
      return start >= 0 ? std::optional(start) : std::nullopt;
    }
    const auto part = std::ranges::find_if_not(layout.parts, IsWhole);
    const std::optional<int64_t> start =
        part == layout.parts.end() ? std::nullopt : StartOf(**part);
    if (!start) return std::nullopt;
    return CeilDiv(*start * (layout.pad.interior + 1) * layout.window.base_dilation,
                   layout.slice.stride * layout.window.stride);
  }

  Runs Evaluate(const DimLayout& layout) {
    if (layout.kind == Kind::kMinor && layout.parts[0]->kind == Kind::kInput &&
        layout.parts[0]->input.id == sizes_.rows)
      return {{sizes_.row % layout.size, 1}};
    if (layout.kind == Kind::kWhole || layout.kind == Kind::kMinor) return Prefix(layout.size);
    if (layout.kind == Kind::kInput) {
      return layout.input.id == sizes_.rows ? Runs{{sizes_.row, 1}}
                                            : Corner(layout, sizes_.sizes[layout.input.id]);
    }
    const DimLayout& first = *layout.parts[0];
    switch (layout.kind) {
      case Kind::kSliced:
        return Sliced(Of(first), layout.slice);
      case Kind::kPadded:
        return Padded(layout);
      case Kind::kWindowed:
        return Corner(layout,
                      WindowCount({TotalLength(Of(first))}, layout.window).value_or(Extent()).size);
      case Kind::kJoined:
        return Joined(layout);
      case Kind::kMerged:
        return Merged(layout);
      case Kind::kMajor:
        return Chunks(Of(first), first.size / layout.size);
      case Kind::kGathered: {
        Runs runs = Of(first);
        for (Run& run : runs) run.start += sizes_.member * first.size;
        return runs;
      }
      case Kind::kBoth: {
        Runs runs = Of(first);
        for (const DimLayoutPtr& part : layout.parts) runs = Intersection(runs, Of(*part));
        return runs;
      }
      default:
        return OfLongest(first);
    }
  }

  Runs OfLongest(const DimLayout& layout) const {
    const RealSizes longest{.sizes = sizes_.longest, .longest = sizes_.longest};
    return Evaluator(longest).Of(layout);
  }

  // How far apart neighbours of `part` lie in `layout`.
  int64_t Room(const DimLayout& layout, const DimLayout& part) const {
    return layout.bounded ? TotalLength(OfLongest(part)) : part.size;
  }

  static Runs Sliced(const Runs& runs, const SliceDim& slice) {
    Runs sliced;
    for (const Run& run : Intersection(runs, {{slice.start, slice.limit - slice.start}})) {
      const int64_t first = CeilDiv(run.start - slice.start, slice.stride);
      Add(sliced, first, CeilDiv(run.start + run.length - slice.start, slice.stride) - first);
    }
    return sliced;
  }

  static Runs Chunks(const Runs& runs, int64_t chunk) {
    if (runs.empty()) return {};
    const int64_t first = runs.front().start / chunk;
    return {{first, CeilDiv(runs.back().start + runs.back().length, chunk) - first}};
  }

  // What is put behind a padded dimension comes after its padding.
  Runs Padded(const DimLayout& layout) {
    const DimLayout& part = *layout.parts[0];
    const PadDim& pad = layout.pad;
    if (!part.exact || pad.interior > 0 || pad.low < 0 || pad.high < 0)
      return Corner(layout, PaddedSize(TotalLength(Of(part)), pad));
    Runs runs = Prefix(pad.low);
    for (const Run& run : Of(part)) Add(runs, pad.low + run.start, run.length);
    Add(runs, pad.low + Room(layout, part), pad.high);
    return runs;
  }

  // Pieces of a dimension that are put together again, as by a roll, keep their padding at the end.
  Runs Joined(const DimLayout& layout) {
    Runs runs;
    int64_t offset = 0;
    for (const DimLayoutPtr& part : layout.parts) {
      for (const Run& run : Of(*part)) Add(runs, offset + run.start, run.length);
      offset += Room(layout, *part);
    }
    return std::ranges::all_of(layout.parts, &DimLayout::exact) ? runs
                                                                : Corner(layout, TotalLength(runs));
  }

  Runs Merged(const DimLayout& layout) {
    Runs runs = Prefix(1);
    for (const DimLayoutPtr& part : layout.parts) {
      const int64_t room = Room(layout, *part);
      const Runs& inner = Of(*part);
      for (const Run& outer : std::exchange(runs, {})) {
        if (inner == Prefix(room)) {
          Add(runs, outer.start * room, outer.length * room);
          continue;
        }
        for (int64_t i = outer.start; i < outer.start + outer.length; ++i) {
          for (const Run& run : inner) Add(runs, i * room + run.start, run.length);
        }
      }
    }
    return runs;
  }

  const RealSizes& sizes_;
  absl::node_hash_map<const DimLayout*, Runs> known_;
};

}  // namespace

DimLayoutPtr DimLayout::OrWhole(const DimLayoutPtr& layout, int64_t size) {
  if (layout) return layout;
  return std::make_shared<DimLayout>(DimLayout{.size = size, .fingerprint = absl::HashOf(size)});
}

DimLayoutPtr DimLayout::Make(DimLayout layout) {
  if (layout.kind == Kind::kMerged) layout.parts = MergedParts(layout.parts);
  if (layout.kind == Kind::kBoth) layout.parts = DistinctParts(layout.parts);
  const bool is_source = layout.kind == Kind::kInput || layout.kind == Kind::kGathered;
  if (layout.size == 0 || (!is_source && std::ranges::all_of(layout.parts, IsWhole)))
    return nullptr;
  const bool combines = layout.kind == Kind::kMerged || layout.kind == Kind::kBoth;
  if (combines && layout.parts.size() == 1) return layout.parts[0];
  if (layout.kind == Kind::kWindowed) {
    if (DimLayoutPtr kept = KeptByWindow(layout)) return kept;
  }

  const bool is_input = layout.kind == Kind::kInput;
  if (is_input) layout.dimensions = {layout.input.id};
  layout.left = is_input && layout.input.left;
  layout.carries_rows = is_input && layout.input.role == RaggedDim::Role::kRows;
  layout.varies_by_row = is_input && layout.input.role == RaggedDim::Role::kPerRow;
  const auto& [slice, pad, window] = std::tie(layout.slice, layout.pad, layout.window);
  layout.fingerprint = absl::HashOf(layout.kind, layout.size, layout.input.id, slice.start,
                                    slice.limit, slice.stride, pad.low, pad.high, pad.interior,
                                    window.size, window.stride, window.low, window.high);
  for (const DimLayoutPtr& part : layout.parts) {
    layout.exact &= part->exact;
    layout.left |= part->left;
    layout.carries_rows |= part->carries_rows;
    layout.varies_by_row |= part->varies_by_row && layout.kind != Kind::kLongest;
    layout.depth = std::max(layout.depth, part->depth + 1);
    layout.fingerprint = absl::HashOf(layout.fingerprint, part->fingerprint);
    for (int id : part->dimensions) {
      if (std::ranges::count(layout.dimensions, id) == 0) layout.dimensions.push_back(id);
    }
  }
  layout.exact &= IsExact(layout);
  layout.share = ShareOf(layout);
  return layout.depth > kMaxDepth ? nullptr : std::make_shared<DimLayout>(std::move(layout));
}

int64_t TotalLength(const Runs& runs) {
  int64_t total = 0;
  for (const Run& run : runs) total += run.length;
  return total;
}

std::optional<Runs> RealRuns(const DimLayout& layout, const RealSizes& sizes,
                             std::optional<int64_t> count) {
  Evaluator evaluator(sizes);
  if (!count) return evaluator.Of(layout);
  RealSizes all_rows = sizes;
  all_rows.rows = -1;
  Evaluator counter(all_rows);
  if (TotalLength(counter.Of(layout)) == *count) return evaluator.Of(layout);
  if (layout.kind != Kind::kMerged)
    return Intersection(evaluator.Corner(layout, *count), Prefix(layout.size));

  // The count settles one factor that is in doubt: an inexact one, or else one that seemed whole.
  const bool blames_whole = layout.exact;
  const DimLayout* doubtful = nullptr;
  int64_t others = 1;
  for (const DimLayoutPtr& part : layout.parts) {
    if (blames_whole ? !IsWhole(part) : part->exact) {
      others *= TotalLength(counter.Of(*part));
    } else if (std::exchange(doubtful, part.get()) != nullptr) {
      return std::nullopt;
    }
  }
  if (*count == 0) return Runs();
  if (doubtful == nullptr || others == 0 || *count % others != 0) return std::nullopt;
  evaluator.Set(*doubtful, evaluator.Corner(*doubtful, *count / others));
  return evaluator.Of(layout);
}

}  // namespace tpusim
