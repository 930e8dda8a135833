#include "sim/check/arrangements.h"

#include <random>
#include <set>

#include "absl/functional/function_ref.h"
#include "ops/cpu/copy/box_list.h"

namespace tpusim {
namespace {

using Positions = RowCopy::Positions;

std::vector<ExampleId> RealRows(const StepData& data) {
  std::vector<ExampleId> rows;
  for (int64_t replica = 0; replica < data.replicas; ++replica) {
    for (int64_t row = 0; row < data.RowsOn(replica); ++row) {
      if (data.IsRealRow(replica, row)) rows.push_back({replica, row});
    }
  }
  return rows;
}

int64_t LengthOf(const StepData& data, ExampleId example) {
  int64_t length = 0;
  for (int dimension : data.rows.positions)
    length += std::ssize(data.PositionsOf(dimension, example));
  return length;
}

// Rows of steps that were stored at different widths keep to their side.
RowCopy WholeRow(const StepData& data, ExampleId row) {
  RowCopy copy{row};
  for (int dimension : data.rows.positions) {
    const DimensionSizes& sizes = data.dimensions[dimension];
    const int64_t width = sizes.on(row.replica);
    if (sizes.rows.empty() && data.scenario->dimensions[dimension].left) {
      copy.positions[dimension] = {Sequence(width), Sequence(width, sizes.largest - width)};
    }
  }
  return copy;
}

// Whether some cut into equal groups, in runs or in turns, has the same groups in both orders.
bool KeepsGroups(IntSpan order) {
  const int64_t count = std::ssize(order);
  for (int64_t groups = 2; groups < count; ++groups) {
    for (bool in_turns : {false, true}) {
      const auto group_of = [&](int64_t i) { return in_turns ? i % groups : i / (count / groups); };
      bool kept = count % groups == 0;
      Ints origins(kept ? groups : 0, -1);
      for (int64_t i = 0; i < count && kept; ++i) {
        int64_t& origin = origins[group_of(i)];
        kept = origin < 0 || origin == group_of(order[i]);
        origin = group_of(order[i]);
      }
      if (kept) return true;
    }
  }
  return std::ranges::is_sorted(order);
}

// Swaps entries until the order mixes every group, where that can be done.
Ints Mixed(Ints order) {
  constexpr int kMaxSwaps = 64;
  std::mt19937_64 random(order.size());
  for (int swaps = 0; swaps < kMaxSwaps && order.size() > 1 && KeepsGroups(order); ++swaps) {
    const size_t first = random() % order.size();
    std::swap(order[first], order[random() % order.size()]);
  }
  return order;
}

// Of each two neighbours, the one with fewer rows hands over all but one, as far as there is room.
Ints Skewed(Ints shares, int64_t room) {
  for (size_t i = 0; i + 1 < shares.size(); i += 2) {
    int64_t& fewer = shares[i + (shares[i] > shares[i + 1] ? 1 : 0)];
    int64_t& more = shares[i + (shares[i] > shares[i + 1] ? 0 : 1)];
    const int64_t moved = std::max<int64_t>(std::min(fewer - 1, room - more), 0);
    fewer -= moved;
    more += moved;
  }
  return shares;
}

NewRows InShares(absl::Span<const RowCopy> rows, IntSpan shares) {
  NewRows dealt;
  for (int64_t share : shares) {
    auto& on_replica = dealt.emplace_back();
    for (const RowCopy& row : rows.first(share)) on_replica.push_back({row});
    rows.remove_prefix(share);
  }
  return dealt;
}

// Padding that the program reads, such as labels of -100, says what counts. So where `model` or
// `own` has it, the control has `model`'s element.
void KeepMarks(const Input& input, const Tensor& model, const Tensor& own) {
  const auto is_mark = [&](const Tensor& tensor, int64_t i) {
    return std::equal(tensor.element(i), tensor.element(i + 1), input.pad_value.data());
  };
  for (int64_t i = 0, count = own.elements(); i < count; ++i) {
    if (is_mark(model, i) || is_mark(own, i))
      std::copy_n(model.element(i), own.width(), own.element(i));
  }
}

// Whether an input gives the length of each row.
bool HoldsLengths(const StepData& data, int64_t input, absl::Span<const ExampleId> rows) {
  return data.scenario->inputs[input].axes.size() == 1 &&
         std::ranges::any_of(data.rows.positions, [&](int dimension) {
           return std::ranges::all_of(rows, [&](ExampleId row) {
             return ToDouble(data.inputs[input].on(row.replica).at(row.row)) ==
                    static_cast<double>(data.PositionsOf(dimension, row).size());
           });
         });
}

struct Document {
  ExampleId id;
  std::map<int, Ints> positions;
};

using PackedRow = std::vector<Document>;

bool Fits(const StepData& data, const PackedRow& row) {
  return std::ranges::all_of(data.rows.positions, [&](int dimension) {
    int64_t length = 0;
    for (const Document& document : row) length += std::ssize(document.positions.at(dimension));
    return length <= data.dimensions[dimension].largest;
  });
}

// Moves a document to the other row, or else swaps two.
void Exchange(const StepData& data, PackedRow& a, PackedRow& b, size_t max_documents) {
  for (auto [from, to] : {std::pair(&a, &b), {&b, &a}}) {
    if (from->size() < 2 || to->size() == max_documents) continue;
    to->push_back(from->back());
    if (Fits(data, *to)) return from->pop_back();
    to->pop_back();
  }
  for (Document& one : a) {
    for (Document& other : b) {
      std::swap(one, other);
      if (a.size() + b.size() > 2 && Fits(data, a) && Fits(data, b)) return;
      std::swap(one, other);
    }
  }
}

// `spec` with some documents marked as padding. `choose` gets those of each row, and its number.
StepSpec Without(const StepSpec& spec, const StepData& data,
                 absl::FunctionRef<std::vector<int32_t>(std::vector<int32_t>, int64_t)> choose) {
  StepSpec thinned = spec;
  Worker worker;
  for (int dimension : data.rows.positions) {
    if (!data.scenario->dimensions[dimension].packed) continue;
    Tensors& all = thinned.dimensions[dimension].segments.tensors;
    for (int64_t replica = 0, number = 0; replica < std::ssize(all); ++replica) {
      const Tensor& ids = all[replica] =
          Materialize(all[replica], View::Dense(all[replica].dims()), worker);
      for (int64_t row = 0; row < ids.dims()[0]; ++row) {
        const int64_t count = ids.elements() / ids.dims()[0];
        int32_t* first = ids.data<int32_t>() + row * count;
        for (int32_t id : choose(data.DocumentsIn(replica, row), number++))
          std::replace(first, first + count, id, 0);
      }
    }
  }
  return thinned;
}

}  // namespace

std::vector<ShortExample> ShortExamples(const StepData& data, const StepSpec& spec) {
  std::map<int, int64_t> bounds;
  for (const PaddingMapEntry& entry : spec.padding_map) {
    const int dimension = data.scenario->inputs[entry.arg_index].axes[entry.shape_index].dimension;
    const bool is_leading =
        std::ranges::any_of(data.scenario->dimensions, [&](const Dimension& other) {
          return std::ranges::count(other.segment_axes, dimension, &Axis::dimension) > 0 &&
                 other.segment_axes.back().dimension != dimension;
        });
    const bool is_rows = !data.rows.positions.empty() && (dimension == data.rows.id || is_leading);
    if (!is_rows) bounds[dimension] = spec.padded[entry.arg_index].dims[entry.shape_index];
  }
  std::vector<ExampleId> ids;
  for (int64_t replica = 0; replica < data.replicas && data.rows.positions.empty(); ++replica)
    ids.push_back({replica});
  for (ExampleId row : data.rows.positions.empty() ? std::vector<ExampleId>() : RealRows(data)) {
    for (int32_t document : data.DocumentsIn(row.replica, row.row))
      ids.push_back({row.replica, row.row, document});
  }
  // A size of 1 broadcasts, which hides things. Padding in front or within shows the most.
  using Rank = std::tuple<bool, bool, int64_t>;
  std::multimap<Rank, ShortExample> ranked;
  for (ExampleId id : ids) {
    std::map<int, int64_t> sizes;
    Rank rank{false, true, 0};
    for (const auto& [dimension, bound] : bounds) {
      const Ints positions = data.PositionsOf(dimension, id);
      const int64_t size = sizes[dimension] = std::ssize(positions);
      std::get<0>(rank) |= size == 1;
      std::get<1>(rank) &=
          size == 0 || positions.back() == size - 1 || data.scenario->dimensions[dimension].packed;
      std::get<2>(rank) += size;
    }
    if (sizes == bounds ||
        std::ranges::any_of(sizes, [](const auto& size) { return size.second == 0; }))
      continue;
    ranked.emplace(rank, ShortExample{id, std::move(sizes)});
  }
  std::vector<ShortExample> examples;
  for (auto& [rank, example] : ranked) examples.push_back(std::move(example));
  return examples;
}

std::pair<StepData, StepData> Alone(const StepData& data, const ShortExample& example,
                                    int64_t rows) {
  StepData padded = data.WithOneReplica(example.id.replica);
  StepData unpadded = padded;
  if (!data.rows.positions.empty()) {
    const ExampleId id{0, example.id.row, example.id.document};
    RowCopy in_place{id};
    RowCopy in_front{id};
    for (int dimension : data.rows.positions) {
      const Ints positions = padded.PositionsOf(dimension, id);
      in_front.positions[dimension] = {positions, Sequence(std::ssize(positions))};
      if (data.scenario->dimensions[dimension].packed) {
        in_place.positions[dimension] = in_front.positions[dimension];
        in_place.document = in_front.document = 1;
      }
    }
    unpadded = padded.WithRows(InShares(std::vector(rows, in_front), {rows}), example.sizes);
    padded = padded.WithRows(InShares(std::vector(rows, in_place), {rows}));
  }
  for (const auto& [dimension, size] : example.sizes) {
    if (data.scenario->dimensions[dimension].segment_axes.size() == 1)
      unpadded = unpadded.Compacted(dimension);
  }
  return {std::move(padded), std::move(unpadded)};
}

std::optional<StepData> WithoutHoles(const StepData& data, bool to_back) {
  NewRows rows(data.replicas);
  bool has_holes = false;
  for (int dimension : data.rows.positions) {
    const Dimension& stated = data.scenario->dimensions[dimension];
    if (stated.packed || stated.left || stated.segment_axes.size() != 2) return std::nullopt;
  }
  for (int64_t replica = 0; replica < data.replicas; ++replica) {
    for (int64_t row = 0; row < data.RowsOn(replica); ++row) {
      RowCopy copy{ExampleId{replica, row}};
      for (int dimension : data.rows.positions) {
        const Ints real = data.PositionsOf(dimension, copy.source);
        has_holes |= !real.empty() && real.back() - real.front() >= std::ssize(real);
        const int64_t first = to_back ? data.dimensions[dimension].largest - std::ssize(real) : 0;
        copy.positions[dimension] = {real, Sequence(std::ssize(real), first)};
      }
      rows[replica].push_back({std::move(copy)});
    }
  }
  return has_holes ? std::optional(data.WithRows(rows)) : std::nullopt;
}

std::optional<StepData> Redealt(const StepData& data, int64_t room) {
  const std::vector<ExampleId> rows = RealRows(data);
  Ints lengths;
  Ints shares(data.replicas);
  for (ExampleId row : rows) {
    lengths.push_back(LengthOf(data, row));
    ++shares[row.replica];
  }
  if (rows.size() < 2) return std::nullopt;
  // Sorted by length, groups differ the most in what they hold.
  Ints order = Sequence(std::ssize(rows));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return lengths[i]; });
  std::vector<RowCopy> copies;
  for (int64_t i : Mixed(order)) copies.push_back(WholeRow(data, rows[i]));
  if (const Ints skewed = Skewed(shares, room); skewed != shares)
    return data.WithRows(InShares(copies, skewed));

  NewRows in_place(data.replicas);
  bool is_even = std::ranges::min(lengths) == std::ranges::max(lengths);
  auto next = copies.begin();
  for (int64_t replica = 0; replica < data.replicas; ++replica) {
    is_even &= shares[replica] == data.RowsOn(0) && shares[replica] == std::max(room, shares[0]);
    for (int64_t row = 0; row < data.RowsOn(replica); ++row) {
      in_place[replica].push_back(
          {data.IsRealRow(replica, row) ? *next++ : WholeRow(data, {replica, row})});
    }
  }
  return is_even ? std::nullopt : std::optional(data.WithRows(in_place));
}

std::pair<StepData, StepData> EvenlyDealt(const StepData& data) {
  const std::vector<ExampleId> rows = RealRows(data);
  const ExampleId model =
      std::ranges::max(rows, {}, [&](ExampleId row) { return LengthOf(data, row); });
  int64_t share = 0;
  for (int64_t replica = 0; replica < data.replicas; ++replica)
    share = std::max(share, data.RowsOn(replica));
  const Ints shares(data.replicas, share);

  // Each row gets the model's layout, and fills it by repeating its own data.
  const RowCopy whole = WholeRow(data, model);
  std::vector<RowCopy> copies;
  for (int64_t i = 0; i < share * data.replicas; ++i) {
    RowCopy& copy = copies.emplace_back(RowCopy{rows[i % rows.size()]});
    for (int dimension : data.rows.positions) {
      const Ints own = data.PositionsOf(dimension, copy.source);
      Positions& positions = copy.positions[dimension] = {{}, data.PositionsOf(dimension, model)};
      if (own.empty() && !positions.to.empty()) {
        copy = whole;
        break;
      }
      for (size_t k = 0; k < positions.to.size(); ++k) {
        positions.from.push_back(own[k % own.size()]);
        if (whole.positions.contains(dimension))
          positions.to[k] += whole.positions.at(dimension).to[0];
      }
    }
  }
  StepData even = data.WithRows(InShares(copies, shares));
  const StepData models = data.WithRows(InShares(std::vector(copies.size(), whole), shares));
  even.dimensions = models.dimensions;
  const bool packed = std::ranges::any_of(data.scenario->dimensions, &Dimension::packed);
  for (int64_t i = 0; i < std::ssize(data.inputs); ++i) {
    const Input& input = data.scenario->inputs[i];
    if (data.RowAxisOf(i) < 0 || data.inputs[i].tensors.empty()) continue;
    if ((input.trust_padding && packed) || HoldsLengths(data, i, rows)) {
      even.inputs[i] = models.inputs[i];
    } else if (input.trust_padding) {
      for (int64_t r = 0; r < data.replicas; ++r)
        KeepMarks(input, models.inputs[i].on(r), even.inputs[i].on(r));
    }
  }
  std::vector<RowCopy> mixed;
  for (int64_t i : Mixed(Sequence(std::ssize(copies)))) mixed.push_back({{i / share, i % share}});
  return {even, even.WithRows(InShares(mixed, shares))};
}

std::optional<Repacking> Repacked(const StepData& data, bool across_rows) {
  const std::vector<ExampleId> rows = RealRows(data);
  std::vector<PackedRow> packed(rows.size());
  std::set<int32_t> ids;
  size_t max_documents = 0;
  bool ids_are_unique = true;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (int32_t id : data.DocumentsIn(rows[i].replica, rows[i].row)) {
      Document& document =
          *packed[i].insert(packed[i].begin(), {ExampleId{rows[i].replica, rows[i].row, id}});
      for (int dimension : data.rows.positions)
        document.positions[dimension] = data.PositionsOf(dimension, document.id);
      ids_are_unique &= ids.insert(id).second;
    }
    max_documents = std::max(max_documents, packed[i].size());
  }
  for (size_t i = 0; i < rows.size() / 2 && across_rows; ++i) {
    Exchange(data, packed[i], packed[rows.size() - 1 - i], max_documents);
  }
  if (max_documents < 2) return std::nullopt;

  NewRows new_rows(data.replicas);
  for (int64_t replica = 0; replica < data.replicas; ++replica)
    new_rows[replica].resize(data.RowsOn(replica));
  std::map<ExampleId, ExampleId> moves;
  for (size_t i = 0; i < rows.size(); ++i) {
    std::map<int, int64_t> ends;
    std::vector<RowCopy>& row = new_rows[rows[i].replica][rows[i].row];
    for (const Document& document : packed[i]) {
      // Ids that count through the whole batch name the document, and others its place in the row.
      const int32_t id = ids_are_unique && rows.size() > 1 ? document.id.document
                                                           : static_cast<int32_t>(row.size() + 1);
      RowCopy& copy = row.emplace_back(RowCopy{.source = document.id, .document = id});
      for (const auto& [dimension, positions] : document.positions) {
        copy.positions[dimension] = {positions, Sequence(std::ssize(positions), ends[dimension])};
        ends[dimension] += std::ssize(positions);
      }
      moves[document.id] = {rows[i].replica, rows[i].row, id};
    }
  }
  return Repacking{data.WithRows(new_rows), std::move(moves)};
}

std::optional<StepSpec> WithoutNeighbours(const StepSpec& spec, const StepData& data) {
  bool has_neighbours = false;
  StepSpec thinned =
      Without(spec, data, [&](const std::vector<int32_t>& documents, int64_t /*row*/) {
        std::vector<int32_t> chosen;
        for (size_t k = 0; documents.size() > 1 && k < documents.size(); k += 2)
          chosen.push_back(documents[k]);
        has_neighbours |= !chosen.empty();
        return chosen;
      });
  return has_neighbours ? std::optional(std::move(thinned)) : std::nullopt;
}

StepSpec WithoutEveryOtherRow(const StepSpec& spec, const StepData& data) {
  return Without(spec, data, [](const std::vector<int32_t>& documents, int64_t row) {
    return row % 2 == 0 ? documents : std::vector<int32_t>();
  });
}

}  // namespace tpusim
