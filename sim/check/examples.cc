#include "sim/check/examples.h"

#include <map>
#include <set>

namespace tpusim {
namespace {

using Kind = DimLayout::Kind;

bool Mentions(const PaddedDim& dim, int id) {
  return dim.layout && std::ranges::count(dim.layout->dimensions, id) > 0;
}

// Whether `id` lies below a formula of this kind.
bool IsBelow(const DimLayout& layout, int id, Kind kind) {
  if (std::ranges::count(layout.dimensions, id) == 0) return false;
  return layout.kind == kind || std::ranges::any_of(layout.parts, [&](const DimLayoutPtr& part) {
           return IsBelow(*part, id, kind);
         });
}

int64_t AxesBelow(const PaddedDims& dims, int id, Kind kind) {
  return std::ranges::count_if(
      dims, [&](const PaddedDim& dim) { return dim.layout && IsBelow(*dim.layout, id, kind); });
}

// Whether each index of the dimension has one known place, so that they can be told apart.
bool KeepsApart(const PaddedDims& dims, int id) {
  const int64_t axes =
      std::ranges::count_if(dims, [&](const PaddedDim& dim) { return Mentions(dim, id); });
  const int64_t chunked = AxesBelow(dims, id, Kind::kMinor);
  const bool moved = AxesBelow(dims, id, Kind::kWindowed) + AxesBelow(dims, id, Kind::kJoined) > 0;
  return !moved && chunked <= 1 && chunked == AxesBelow(dims, id, Kind::kMajor) &&
         axes == 1 + chunked;
}

Runs Merged(Runs runs, int64_t size) {
  std::ranges::sort(runs, {}, &Run::start);
  Runs merged;
  for (const Run& run : runs) {
    const int64_t end = std::min(run.start + run.length, size);
    if (end <= run.start) continue;
    if (merged.empty() || run.start > merged.back().start + merged.back().length) {
      merged.push_back({run.start, 0});
    }
    merged.back().length = std::max(merged.back().length, end - merged.back().start);
  }
  return merged;
}

bool IsPooled(const PaddedDim& dim) { return dim.owner && dim.owner->kind != Owner::Kind::kSender; }

bool HaveOneOwner(const PaddedDim& a, const PaddedDim& b) {
  return a.owner == b.owner || (a.owner && b.owner && *a.owner == *b.owner);
}

// The replicas whose sizes the dimension has, in the order of their group. None if that is unknown.
Ints SourcesOf(const PaddedDim& dim, int64_t replica) {
  if (!dim.owner) return {replica};
  if (!IsPooled(dim)) return {dim.owner->senders[replica]};
  for (const Ints& group : dim.owner->groups.lists()) {
    if (Contains(group, replica)) return group;
  }
  return {};
}

// The axes in front of a dimension that its lengths or segments differ along.
absl::Span<const Axis> LeadingAxes(const Scenario& scenario, const Input& input, Axis axis) {
  if (scenario.IsPerRow(axis)) return {input.axes.data(), 1};
  if (!scenario.HasSegments(axis)) return {};
  const std::vector<Axis>& axes = scenario.dimensions[axis.dimension].segment_axes;
  return {axes.data(), axes.size() - 1};
}

}  // namespace

Rows::Rows(const Scenario& scenario) {
  for (const Input& input : scenario.inputs) {
    for (Axis own : input.axes) {
      const absl::Span<const Axis> leading = LeadingAxes(scenario, input, own);
      if (leading.empty() || axis.value_or(leading[0]) != leading[0]) continue;
      axis = leading[0];
      if (std::ranges::count(positions, own.dimension) == 0) positions.push_back(own.dimension);
    }
  }
  for (const Input& input : scenario.inputs) {
    if (!axis && input.source.kind == Source::Kind::kSplit)
      axis = input.axes[input.source.split_axis];
  }
  if (axis) id = axis->fixed() ? static_cast<int>(scenario.dimensions.size()) : axis->dimension;
}

// Evaluates the axes that have one replica's sizes, for each of that replica's examples.
class ExampleMap::Splitter {
 public:
  // The axes that are not to be evaluated have no layout in `dims`.
  Splitter(const ExampleMap& map, const PaddedDims& dims, const CountOf& count_of, int64_t source,
           int64_t member)
      : map_(map),
        scenario_(*map.spec_.scenario),
        dims_(dims),
        count_of_(count_of),
        source_(source) {
    for (const DimensionSizes& dimension : map.spec_.dimensions) {
      whole_.sizes.push_back(dimension.on(source));
    }
    whole_.sizes.push_back(kMaxDimension);
    whole_.longest = whole_.sizes;
    whole_.starts.assign(whole_.sizes.size(), -1);
    whole_.member = member;
    // An axis that data flow could not follow has sizes that are known from traces.
    const bool is_opaque = std::ranges::any_of(
        dims, [](const PaddedDim& dim) { return dim.layout && dim.layout->kind == Kind::kWhole; });
    for (int id = 0; id < std::ssize(scenario_.dimensions); ++id) {
      if (is_opaque ||
          std::ranges::any_of(dims, [&](const PaddedDim& dim) { return Mentions(dim, id); })) {
        followed_.push_back(id);
      }
    }
  }

  // False if the real elements could lie in several ways.
  bool AddTo(std::map<ExampleId, std::vector<Runs>>& parts) {
    const Rows& rows = map_.rows_;
    const auto first = std::ranges::find_first_of(followed_, rows.positions);
    if (first == followed_.end()) return AddLine(/*line=*/-1, whole_, {source_}, parts);
    const DimensionSizes& sizes = map_.spec_.dimensions[*first];
    const Dims lines = sizes.rows.empty()
                           ? ToDims(IntSpan(sizes.segments.on(source_).dims())
                                        .first(sizes.segments.on(source_).rank() - 1))
                           : Dims{std::ssize(sizes.rows_on(source_))};
    const std::vector<Axis>& leading = scenario_.dimensions[*first].segment_axes;
    std::vector<bool> pinned = {KeepsApart(dims_, rows.id)};
    for (size_t d = 1; d < lines.size(); ++d) {
      pinned.push_back(!leading[d].fixed() && KeepsApart(dims_, leading[d].dimension));
    }
    const Dims strides = View::Dense(lines).strides;
    for (int64_t line = 0; line < Product(lines); ++line) {
      if (!IsRealRow(line / strides[0])) continue;
      RealSizes at = whole_;
      ExampleId example{source_, pinned[0] ? 0 : -1};
      for (size_t d = 0; d < lines.size() && pinned[0]; ++d) {
        if (!pinned[d]) continue;
        const int64_t index = line / strides[d] % lines[d];
        example.row += index * strides[d];
        if (d == 0) {
          std::tie(at.rows, at.row) = std::pair(rows.id, index);
        } else {
          at.starts[leading[d].dimension] = index;
          at.sizes[leading[d].dimension] = 1;
        }
      }
      if (!AddLine(line, std::move(at), example, parts)) return false;
    }
    return true;
  }

 private:
  bool IsRealRow(int64_t row) const {
    if (!scenario_.HasSegments(*map_.rows_.axis)) return true;
    return map_.spec_.dimensions[map_.rows_.id].segments.on(source_).data<int32_t>()[row] != 0;
  }

  bool AddLine(int64_t line, RealSizes at, ExampleId example,
               std::map<ExampleId, std::vector<Runs>>& parts) const {
    std::map<int, std::vector<Piece>> pieces;
    std::set<int32_t> documents;
    for (int id : followed_) {
      if (id == at.rows || at.starts[id] >= 0) continue;
      const bool is_along_rows = std::ranges::count(map_.rows_.positions, id) > 0;
      pieces[id] = map_.PiecesOf(id, source_, is_along_rows ? line : -1);
      for (const Piece& piece : pieces[id]) documents.insert(piece.document);
    }
    if (documents.size() > 1) documents.erase(0);
    if (documents.empty()) documents.insert(0);
    for (int32_t document : documents) {
      if (example.row >= 0) example.document = document;
      std::vector<Runs>& axes = parts[example];
      axes.resize(dims_.size());
      for (size_t k = 0; Place(pieces, document, k, at) || k == 0; ++k) {
        if (!AddRuns(at, axes)) return false;
      }
    }
    return true;
  }

  // Sets each dimension to the k-th piece of the document, or else its last. False if none has k.
  bool Place(const std::map<int, std::vector<Piece>>& pieces, int32_t document, size_t k,
             RealSizes& at) const {
    bool is_new = false;
    for (const auto& [id, all] : pieces) {
      Run run;
      size_t seen = 0;
      for (const Piece& piece : all) {
        if ((piece.document == document || piece.document == 0) && seen++ <= k) run = piece.run;
      }
      is_new |= seen > k;
      const bool in_corner = scenario_.dimensions[id].left
                                 ? run.start + run.length == map_.bounds_[id]
                                 : run.start == 0;
      at.sizes[id] = run.length;
      at.starts[id] = in_corner ? -1 : run.start;
    }
    return is_new;
  }

  bool AddRuns(const RealSizes& at, std::vector<Runs>& axes) const {
    const bool left =
        std::ranges::any_of(followed_, [&](int id) { return scenario_.dimensions[id].left; });
    for (int d = 0; d < std::ssize(dims_); ++d) {
      const DimLayoutPtr& layout = dims_[d].layout;
      if (!layout) continue;
      std::optional<Runs> runs = RealRuns(*layout, at, count_of_ ? count_of_(d, at) : std::nullopt);
      if (!runs) return false;
      for (Run run : *runs) {
        if (left && layout->kind == Kind::kWhole) run.start = layout->size - run.length;
        axes[d].push_back(run);
      }
    }
    return true;
  }

  const ExampleMap& map_;
  const Scenario& scenario_;
  const PaddedDims& dims_;
  const CountOf& count_of_;
  const int64_t source_;
  RealSizes whole_;
  std::vector<int> followed_;
};

ExampleMap::ExampleMap(const StepSpec& spec)
    : spec_(spec),
      rows_(*spec.scenario),
      bounds_(spec.dimensions.size()),
      dynamic_(bounds_.size()) {
  for (size_t i = 0; i < spec.padded.size(); ++i) {
    const std::vector<Axis>& axes = spec.scenario->inputs[i].axes;
    for (size_t d = 0; d < axes.size(); ++d) {
      if (axes[d].fixed()) continue;
      bounds_[axes[d].dimension] = spec.padded[i].dims[d];
      if (!spec.module().entry->parameters[i].shape().is_static())
        dynamic_[axes[d].dimension] = true;
    }
  }
}

// A `line` of -1 stands for all of them.
std::vector<ExampleMap::Piece> ExampleMap::PiecesOf(int id, int64_t replica, int64_t line) const {
  const Dimension& dimension = spec_.scenario->dimensions[id];
  const DimensionSizes& sizes = spec_.dimensions[id];
  const int64_t width =
      sizes.rows.empty() || line < 0 ? sizes.on(replica) : sizes.rows_on(replica)[line];
  const int64_t end = dynamic_[id] ? sizes.on(replica) : bounds_[id];
  const int64_t offset = dimension.left ? end - width : 0;
  if (sizes.segments.tensors.empty()) return {{{offset, width}}};
  const Tensor& ids = sizes.segments.on(replica);
  const bool is_one_line = line >= 0 && (line + 1) * width <= ids.elements();
  std::vector<Piece> pieces;
  for (int64_t at = is_one_line ? line * width : 0,
               limit = is_one_line ? at + width : ids.elements();
       at < limit; ++at) {
    const int32_t segment = ids.data<int32_t>()[at];
    if (segment == 0) continue;
    if (at % width == 0 || ids.data<int32_t>()[at - 1] != segment) {
      pieces.push_back({{offset + at % width, 0}, dimension.packed && is_one_line ? segment : 0});
    }
    ++pieces.back().run.length;
  }
  return pieces;
}

std::optional<std::vector<Part>> ExampleMap::PartsOf(const PaddedDims& dims, IntSpan shape,
                                                     int64_t replica,
                                                     const CountOf& count_of) const {
  // The axes of one owner are split by example. Those of others are the same in every part.
  const auto rank_of = [](const PaddedDim& dim) { return !dim.layout ? 0 : IsPooled(dim) ? 1 : 2; };
  const PaddedDim leader = dims.empty() ? PaddedDim() : std::ranges::max(dims, {}, rank_of);
  std::vector<Runs> common(dims.size());
  PaddedDims split(dims.size());
  const auto evaluate = [&](const PaddedDims& axes, const Ints& sources,
                            std::map<ExampleId, std::vector<Runs>>& parts) {
    for (int64_t member = 0; member < std::ssize(sources); ++member) {
      if (!Splitter(*this, axes, count_of, sources[member], member).AddTo(parts)) return false;
    }
    return true;
  };
  for (size_t d = 0; d < dims.size(); ++d) {
    const Ints sources = dims[d].layout ? SourcesOf(dims[d], replica) : Ints();
    if (sources.empty()) {
      common[d] = {{0, shape[d]}};
    } else if (HaveOneOwner(dims[d], leader)) {
      split[d] = dims[d];
    } else {
      PaddedDims alone(dims.size());
      alone[d] = dims[d];
      std::map<ExampleId, std::vector<Runs>> parts;
      if (!evaluate(alone, sources, parts)) return std::nullopt;
      for (const auto& [example, axes] : parts)
        std::ranges::copy(axes[d], std::back_inserter(common[d]));
    }
  }
  std::map<ExampleId, std::vector<Runs>> by_example;
  if (std::ranges::count(split, 0, rank_of) == std::ssize(split)) {
    by_example[{}].resize(dims.size());
  } else if (!evaluate(split, SourcesOf(leader, replica), by_example)) {
    return std::nullopt;
  }
  std::vector<Part> parts;
  for (auto& [example, axes] : by_example) {
    for (size_t d = 0; d < dims.size(); ++d)
      axes[d] = Merged(split[d].layout ? axes[d] : common[d], shape[d]);
    parts.push_back({example, std::move(axes)});
  }
  return parts;
}

bool ExampleMap::HasRows(const PaddedDims& dims) const {
  return std::ranges::any_of(dims, [&](const PaddedDim& dim) { return Mentions(dim, rows_.id); });
}

bool ExampleMap::HasPositions(const PaddedDims& dims) const {
  return std::ranges::any_of(dims, [&](const PaddedDim& dim) {
    if (!dim.layout) return false;
    const auto is_position = [&](int id) { return id != rows_.id || rows_.positions.empty(); };
    return dim.layout->kind == Kind::kWhole ||
           std::ranges::any_of(dim.layout->dimensions, is_position);
  });
}

bool ExampleMap::TellsDocuments(const PaddedDims& dims) const {
  return KeepsApart(dims, rows_.id) && std::ranges::any_of(rows_.positions, [&](int id) {
           return spec_.scenario->dimensions[id].packed &&
                  std::ranges::any_of(dims,
                                      [&](const PaddedDim& dim) { return Mentions(dim, id); });
         });
}

bool ExampleMap::IsFragment(const PaddedDims& dims) {
  return std::ranges::any_of(dims, [&](const PaddedDim& dim) {
    return dim.layout && std::ranges::any_of(dim.layout->dimensions, [&](int id) {
             return AxesBelow(dims, id, Kind::kMinor) > AxesBelow(dims, id, Kind::kMajor);
           });
  });
}

}  // namespace tpusim
