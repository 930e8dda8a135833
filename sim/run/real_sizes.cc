#include "sim/run/real_sizes.h"

#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"
#include "sim/run/feed.h"

namespace tpusim {
namespace {

constexpr int64_t kUnknown = -1;

// An entry of a list that has one for each replica, or one for all.
template <class T>
const T& On(const std::vector<T>& list, size_t replica) {
  return list[list.size() == 1 ? 0 : replica];
}

// Gathers what each source says about each dimension. Row lengths come first, because they give
// the sizes of two dimensions: their own and that of the rows.
class Resolver {
 public:
  Resolver(StepSpec& spec, const Carried& carried)
      : spec_(spec), scenario_(*spec.scenario), witnesses_(scenario_.dimensions.size()) {
    spec.dimensions.assign(scenario_.dimensions.size(), {});
    feeds_.reserve(scenario_.inputs.size());
    for (int64_t i = 0; i < std::ssize(scenario_.inputs); ++i)
      feeds_.emplace_back(i, spec, carried);
  }

  absl::Status Run() {
    for (size_t i = 0; i < scenario_.dimensions.size(); ++i) NoteStatedSizes(i);
    for (size_t i = 0; i < scenario_.dimensions.size(); ++i) RETURN_IF_ERROR(NoteSegments(i));
    RETURN_IF_ERROR(ForEachAxis(&Resolver::NoteJaggedRows));
    RETURN_IF_ERROR(ForEachAxis(&Resolver::NoteFullRows));
    RETURN_IF_ERROR(ForEachAxis(&Resolver::NoteSize));
    RETURN_IF_ERROR(ForEachAxis(&Resolver::FillInGuesses));
    for (size_t i = 0; i < scenario_.dimensions.size(); ++i) Summarize(i);
    return absl::OkStatus();
  }

 private:
  using Pass = absl::Status (Resolver::*)(const Input&, const Feed&, int);

  absl::Status ForEachAxis(Pass pass) {
    for (size_t i = 0; i < feeds_.size(); ++i) {
      const Input& input = scenario_.inputs[i];
      for (int d = 0; d < std::ssize(input.axes); ++d) {
        RETURN_IF_ERROR(At(input.place, (this->*pass)(input, feeds_[i], d)));
      }
    }
    return absl::OkStatus();
  }

  void NoteStatedSizes(size_t index) {
    const Dimension& dimension = scenario_.dimensions[index];
    DimensionSizes& sizes = spec_.dimensions[index];
    if (!dimension.sizes.empty()) sizes.real = dimension.sizes[spec_.step % dimension.sizes.size()];
    const Feed lengths(dimension.row_lengths, spec_);
    for (int64_t replica = 0; replica < lengths.count(); ++replica) {
      const int32_t* first = lengths.tensor(replica).data<int32_t>() + lengths.view(replica).offset;
      sizes.rows.emplace_back(first, first + lengths.size(replica, 0));
    }
    witnesses_[index] = dimension.per_row ? "its 'per_row'" : "its 'sizes'";
  }

  absl::Status NoteSegments(size_t index) {
    const Dimension& dimension = scenario_.dimensions[index];
    const Feed feed(dimension.segments, spec_);
    if (feed.count() == 0) return absl::OkStatus();
    const std::string place = absl::StrCat("the mask of ", NameOf(static_cast<int>(index)));
    for (int d = 0; d < std::ssize(dimension.segment_axes); ++d) {
      Ints sizes;
      for (int64_t r = 0; r < feed.count(); ++r) sizes.push_back(feed.size(r, d));
      RETURN_IF_ERROR(At(place, Merge(dimension.segment_axes[d], d, std::move(sizes), "the mask")));
    }
    Worker worker;
    for (int64_t r = 0; r < feed.count(); ++r) {
      spec_.dimensions[index].segments.tensors.push_back(
          Densify(feed.tensor(r), feed.view(r), worker));
    }
    return absl::OkStatus();
  }

  bool TakesRowsFromData(Axis axis) const {
    return scenario_.IsPerRow(axis) &&
           scenario_.dimensions[axis.dimension].row_lengths.kind == Source::Kind::kNone;
  }

  absl::Status NoteJaggedRows(const Input& input, const Feed& /*feed*/, int d) {
    if (!TakesRowsFromData(input.axes[d])) return absl::OkStatus();
    const Feed source(input.source, spec_);  // What is carried is a rectangle.
    for (int64_t replica = 0; replica < source.count(); ++replica) {
      const bool is_file = !source.row_lengths(replica, d) && source.knows(replica, d);
      if (is_file && source.size(replica, 0) > 0) return absl::OkStatus();
    }
    return NoteRows(input, source, d);
  }

  // Where no lists are jagged, a rectangle has rows of full length.
  absl::Status NoteFullRows(const Input& input, const Feed& feed, int d) {
    const Axis axis = input.axes[d];
    if (!TakesRowsFromData(axis) || !spec_.dimensions[axis.dimension].rows.empty()) {
      return absl::OkStatus();
    }
    return NoteRows(input, feed, d);
  }

  absl::Status NoteRows(const Input& input, const Feed& feed, int d) {
    std::vector<Ints> rows;
    for (int64_t replica = 0; replica < feed.count(); ++replica) {
      const std::optional<IntSpan> lengths = feed.row_lengths(replica, d);
      rows.push_back(lengths ? Ints(lengths->begin(), lengths->end())
                             : Ints(feed.size(replica, 0), feed.size(replica, d)));
    }
    const int index = input.axes[d].dimension;
    std::vector<Ints>& known = spec_.dimensions[index].rows;
    if (rows.empty()) return absl::OkStatus();
    if (known.empty()) {
      known = std::move(rows);
      witnesses_[index] = input.place;
      return absl::OkStatus();
    }
    for (size_t replica = 0; replica < std::max(known.size(), rows.size()); ++replica) {
      const Ints& mine = On(rows, replica);
      const Ints& theirs = On(known, replica);
      const auto [a, b] = std::ranges::mismatch(mine, theirs);
      REQUIRE(a == mine.end() || b == theirs.end(), "on replica ", replica, ", row ",
              a - mine.begin(), " has length ", *a, " in ", NameOf(index), ", but ", *b, " in ",
              witnesses_[index]);
    }
    return absl::OkStatus();
  }

  absl::Status NoteSize(const Input& input, const Feed& feed, int d) {
    const Axis axis = input.axes[d];
    if (input.source.kind == Source::Kind::kSizeOf) {
      RETURN_IF_ERROR(NoteRowCounts(input, input.source.dimension));
    }
    if (scenario_.IsPerRow(axis)) {
      RETURN_IF_ERROR(NoteRowCounts(input, axis.dimension));
      return CheckRowsFit(feed, d, axis.dimension);
    }
    Ints sizes(feed.count());
    for (int64_t replica = 0; replica < feed.count(); ++replica) {
      sizes[replica] = feed.knows(replica, d) ? feed.size(replica, d) : kUnknown;
    }
    return Merge(axis, d, std::move(sizes), input.place);
  }

  absl::Status NoteRowCounts(const Input& input, int index) {
    Ints counts;
    for (const Ints& rows : spec_.dimensions[index].rows) counts.push_back(std::ssize(rows));
    return At(absl::StrCat("the rows of ", NameOf(index)),
              Merge(input.axes[0], 0, std::move(counts), witnesses_[index]));
  }

  absl::Status CheckRowsFit(const Feed& feed, int d, int index) const {
    const std::vector<Ints>& known = spec_.dimensions[index].rows;
    if (known.empty() || feed.count() == 0) return absl::OkStatus();
    for (int64_t replica = 0; replica < std::max(std::ssize(known), feed.count()); ++replica) {
      const Ints& lengths = On(known, replica);
      const std::optional<IntSpan> jagged = feed.row_lengths(replica, d);
      for (int64_t row = 0; row < std::min(std::ssize(lengths), feed.size(replica, 0)); ++row) {
        const int64_t stored = jagged ? (*jagged)[row] : feed.size(replica, d);
        REQUIRE(lengths[row] <= stored, "on replica ", replica, ", row ", row, " has length ",
                lengths[row], " in ", NameOf(index), ", but the data holds only ", stored);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Merge(Axis axis, int d, Ints sizes, absl::string_view witness) {
    if (axis.fixed()) {
      for (size_t replica = 0; replica < sizes.size(); ++replica) {
        REQUIRE(sizes[replica] == axis.size || sizes[replica] == kUnknown, "on replica ", replica,
                ", dimension ", d, " has size ", sizes[replica], ", but it is fixed at ", axis.size,
                "; to have it padded, name it in 'shape'");
      }
      return absl::OkStatus();
    }
    if (sizes.empty()) return absl::OkStatus();
    Ints& known = spec_.dimensions[axis.dimension].real;
    if (known.empty()) {
      known = std::move(sizes);
      witnesses_[axis.dimension] = witness;
      return absl::OkStatus();
    }
    Ints merged(std::max(known.size(), sizes.size()));
    for (size_t replica = 0; replica < merged.size(); ++replica) {
      const int64_t mine = On(sizes, replica);
      const int64_t theirs = On(known, replica);
      REQUIRE(mine == theirs || std::min(mine, theirs) == kUnknown, "on replica ", replica, ", ",
              NameOf(axis.dimension), " has size ", mine, ", but ", theirs, " in ",
              witnesses_[axis.dimension]);
      merged[replica] = std::max(mine, theirs);
    }
    // One source that is the same everywhere shows that the dimension is.
    const auto is_common = [](const Ints& list) { return list.size() == 1 && list[0] != kUnknown; };
    if (is_common(known) || is_common(sizes)) merged.resize(1);
    known = std::move(merged);
    return absl::OkStatus();
  }

  absl::Status FillInGuesses(const Input& input, const Feed& feed, int d) {
    if (input.axes[d].fixed() || feed.count() == 0) return absl::OkStatus();
    Ints& known = spec_.dimensions[input.axes[d].dimension].real;
    for (int64_t replica = 0; replica < std::ssize(known); ++replica) {
      if (known[replica] == kUnknown) known[replica] = feed.size(replica, d);
    }
    return absl::OkStatus();
  }

  void Summarize(size_t index) {
    DimensionSizes& sizes = spec_.dimensions[index];
    for (const Ints& rows : sizes.rows) {
      sizes.real.push_back(rows.empty() ? 0 : std::ranges::max(rows));
    }
    sizes.assumed = sizes.real.empty();
    if (sizes.assumed) sizes.real = {0};
    const auto [smallest, largest] = std::ranges::minmax(sizes.real);
    sizes.largest = largest;
    sizes.ragged = !scenario_.dimensions[index].inferred || smallest != largest || sizes.assumed;
  }

  std::string NameOf(int index) const {
    const std::string& name = scenario_.dimensions[index].name;
    return name.empty() ? "an unnamed dimension" : "dimension " + Quoted(name);
  }

  StepSpec& spec_;
  const Scenario& scenario_;
  std::vector<Feed> feeds_;
  std::vector<absl::string_view> witnesses_;  // By dimension: what first gave its sizes.
};

}  // namespace

absl::Status ResolveRealSizes(StepSpec& spec, const Carried& carried) {
  return Resolver(spec, carried).Run();
}

}  // namespace tpusim
