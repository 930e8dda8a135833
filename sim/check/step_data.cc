#include "sim/check/step_data.h"

#include "ops/cpu/copy/box_list.h"

namespace tpusim {
namespace {

using Positions = RowCopy::Positions;

// Copies the listed indices along each axis. Where there is no list, all that both have.
void CopyIndices(const Tensor& from, const Tensor& to, absl::Span<const Positions* const> lists,
                 int64_t from_index = 0, int64_t to_index = 0, int d = 0) {
  const IntSpan from_rest = IntSpan(from.dims()).subspan(d);
  const IntSpan to_rest = IntSpan(to.dims()).subspan(d);
  if (from_rest == to_rest &&
      std::ranges::count(lists.subspan(d), nullptr) == std::ssize(to_rest)) {
    const int64_t block = Product(to_rest);
    std::copy_n(from.element(from_index * block), block * to.width(), to.element(to_index * block));
    return;
  }
  const Positions* list = lists[d];
  const int64_t count = list != nullptr ? std::ssize(list->to) : std::min(from_rest[0], to_rest[0]);
  for (int64_t i = 0; i < count; ++i) {
    CopyIndices(from, to, lists, from_index * from_rest[0] + (list != nullptr ? list->from[i] : i),
                to_index * to_rest[0] + (list != nullptr ? list->to[i] : i), d + 1);
  }
}

// Calls `change` with each list that has an entry for every replica, or one for all.
template <class Data, class Change>
void ForEachList(StepData& data, Data& other, const Change& change) {
  for (size_t i = 0; i < data.inputs.size(); ++i)
    change(data.inputs[i].tensors, other.inputs[i].tensors);
  for (size_t d = 0; d < data.dimensions.size(); ++d) {
    change(data.dimensions[d].real, other.dimensions[d].real);
    change(data.dimensions[d].rows, other.dimensions[d].rows);
    change(data.dimensions[d].segments.tensors, other.dimensions[d].segments.tensors);
  }
}

void Summarize(std::vector<DimensionSizes>& dimensions) {
  for (DimensionSizes& sizes : dimensions) {
    const auto [smallest, largest] = std::ranges::minmax(sizes.real);
    sizes.largest = largest;
    sizes.ragged |= smallest != largest;
  }
}

// Builds the tensors of the new rows.
class RowGatherer {
 public:
  RowGatherer(const StepData& old, const NewRows& rows, const std::vector<DimensionSizes>& sizes)
      : old_(old), rows_(rows), sizes_(sizes) {}

  // With `holds_ids`, what is not 0 becomes the document's new id.
  PerReplica Gather(const PerReplica& stored, absl::Span<const Axis> axes, int row_axis,
                    const Tensor& pad_value, bool holds_ids) {
    PerReplica gathered;
    for (int64_t replica = 0; replica < std::ssize(rows_); ++replica) {
      Dims dims;
      for (Axis axis : axes)
        dims.push_back(axis.fixed() ? axis.size : sizes_[axis.dimension].on(replica));
      dims[row_axis] = std::ssize(rows_[replica]);
      const Tensor& to = gathered.tensors.emplace_back(Filled(dims, pad_value, worker_));
      for (int64_t row = 0; row < dims[row_axis]; ++row) {
        for (const RowCopy& copy : rows_[replica][row]) {
          const Positions one_row{{copy.source.row}, {row}};
          std::vector<const Positions*> lists;
          for (Axis axis : axes) {
            const auto found = copy.positions.find(axis.dimension);
            lists.push_back(found == copy.positions.end() ? nullptr : &found->second);
          }
          lists[row_axis] = &one_row;
          CopyIndices(stored.on(copy.source.replica), to, lists);
          if (holds_ids && copy.document != 0 && lists[1] != nullptr)
            Renumber(to, row, lists[1]->to, copy.document);
        }
      }
    }
    return gathered;
  }

  // Segment ids are often given to the program, in more than one input.
  bool HoldsIds(const PerReplica& stored, absl::Span<const Axis> axes) const {
    if (axes.size() != 2 || axes[1].fixed() || !old_.scenario->dimensions[axes[1].dimension].packed)
      return false;
    for (int64_t replica = 0; replica < old_.replicas; ++replica) {
      const Tensor& ids = old_.dimensions[axes[1].dimension].segments.on(replica);
      for (int64_t i = 0, count = ids.elements(); i < count; ++i) {
        const double value = ToDouble(stored.on(replica).at(i));
        if (value != 0 && value != ids.data<int32_t>()[i]) return false;
      }
    }
    return true;
  }

 private:
  static void Renumber(const Tensor& ids, int64_t row, IntSpan positions, int64_t document) {
    for (int64_t position : positions) {
      const int64_t at = row * ids.dims()[1] + position;
      // No row gets more documents than some row had, so the type holds the id.
      if (ToDouble(ids.at(at)) != 0)
        StoreNumber(document, ids.type(), ids.element(at)).IgnoreError();
    }
  }

  const StepData& old_;
  const NewRows& rows_;
  const std::vector<DimensionSizes>& sizes_;
  Worker worker_;
};

Ints NewLengths(const DimensionSizes& old, int dimension,
                const std::vector<std::vector<RowCopy>>& rows) {
  Ints lengths;
  for (const std::vector<RowCopy>& row : rows) {
    int64_t& length = lengths.emplace_back();
    for (const RowCopy& copy : row) {
      const auto listed = copy.positions.find(dimension);
      length += listed == copy.positions.end() ? old.rows_on(copy.source.replica)[copy.source.row]
                                               : std::ssize(listed->second.to);
    }
  }
  return lengths;
}

}  // namespace

StepData StepData::Take(const StepSpec& spec, const Carried& carried,
                        absl::Span<const Argument> arguments, Worker& worker) {
  const Scenario& scenario = *spec.scenario;
  StepData data{&scenario, Rows(scenario), scenario.replicas, carried, spec.dimensions};
  data.inputs.resize(scenario.inputs.size());
  for (int64_t i = 0; i < std::ssize(scenario.inputs); ++i) {
    const Input& input = scenario.inputs[i];
    const bool is_fixed = std::ranges::all_of(input.axes, &Axis::fixed) && data.RowAxisOf(i) < 0;
    if (input.describes_padding() || (is_fixed && arguments[i].shared) ||
        Contains(spec.module().shapeless_parameters, i))
      continue;
    data.inputs[i].tensors.clear();
    for (int64_t replica = 0; replica < (arguments[i].shared ? 1 : scenario.replicas); ++replica) {
      const Tensor padded = arguments[i].make(replica, worker);
      const View view = View::Dense(IntSpan(padded.dims()).last(input.axes.size()));
      data.inputs[i].tensors.push_back(CutRegion(padded, view, spec.RegionOf(i, replica), worker));
    }
  }
  return data;
}

int64_t StepData::RowsOn(int64_t replica) const {
  return rows.axis->fixed() ? rows.axis->size : dimensions[rows.id].on(replica);
}

bool StepData::IsRealRow(int64_t replica, int64_t row) const {
  return !scenario->HasSegments(*rows.axis) ||
         dimensions[rows.id].segments.on(replica).data<int32_t>()[row] != 0;
}

int StepData::RowAxisOf(int64_t index) const {
  const Input& input = scenario->inputs[index];
  if (!rows.axis || input.axes.empty()) return -1;
  const auto own = std::ranges::find(input.axes, *rows.axis);
  if (!rows.axis->fixed() && own != input.axes.end())
    return static_cast<int>(own - input.axes.begin());
  const auto is_position = [&](Axis axis) {
    return std::ranges::count(rows.positions, axis.dimension) > 0;
  };
  if (std::ranges::any_of(input.axes, is_position)) return 0;
  if (input.source.kind != Source::Kind::kSplit) return -1;
  // Inputs without a `shape` have a dimension each, and are dealt alike.
  const Axis axis = input.axes[input.source.split_axis];
  for (int64_t replica = 0; replica < replicas; ++replica) {
    if ((axis.fixed() ? axis.size : dimensions[axis.dimension].on(replica)) != RowsOn(replica))
      return -1;
  }
  return input.source.split_axis;
}

bool StepData::RowsCanMove() const {
  for (int64_t i = 0; i < std::ssize(inputs) && rows.axis; ++i) {
    const std::vector<Axis>& axes = scenario->inputs[i].axes;
    const int row_axis = RowAxisOf(i);
    for (int d = 0; d < std::ssize(axes) && row_axis >= 0; ++d) {
      if (d == row_axis || axes[d].fixed() || scenario->IsPerRow(axes[d])) continue;
      const Ints& sizes = dimensions[axes[d].dimension].real;
      const bool differs = std::ranges::min(sizes) != std::ranges::max(sizes);
      if (axes[d] == axes[row_axis] || (differs && !scenario->HasSegments(axes[d]))) return false;
    }
  }
  return rows.axis.has_value();
}

Ints StepData::PositionsOf(int dimension, ExampleId example) const {
  const DimensionSizes& sizes = dimensions[dimension];
  const bool has_rows = std::ranges::count(rows.positions, dimension) > 0;
  const int64_t width = sizes.on(example.replica);
  if (sizes.segments.tensors.empty()) {
    return Sequence(has_rows ? sizes.rows_on(example.replica)[example.row] : width);
  }
  const Tensor& ids = sizes.segments.on(example.replica);
  const int64_t count = has_rows ? ids.elements() / ids.dims()[0] : ids.elements();
  const int32_t* first = ids.data<int32_t>() + (has_rows ? example.row * count : 0);
  const int32_t wanted = scenario->dimensions[dimension].packed ? example.document : 0;
  Ints positions;
  for (int64_t position = 0; position < width; ++position) {
    bool is_real = false;
    for (int64_t at = position; at < count; at += width)
      is_real |= wanted != 0 ? first[at] == wanted : first[at] != 0;
    if (is_real) positions.push_back(position);
  }
  return positions;
}

std::vector<int32_t> StepData::DocumentsIn(int64_t replica, int64_t row) const {
  std::vector<int32_t> documents;
  bool packed = false;
  for (int dimension : rows.positions) {
    if (!scenario->dimensions[dimension].packed) continue;
    packed = true;
    const Tensor& ids = dimensions[dimension].segments.on(replica);
    const int64_t count = ids.elements() / ids.dims()[0];
    for (int32_t id : absl::MakeConstSpan(ids.data<int32_t>() + row * count, count)) {
      if (id != 0 && std::find(documents.rbegin(), documents.rend(), id) == documents.rend())
        documents.push_back(id);
    }
  }
  return packed ? documents : std::vector<int32_t>{0};
}

StepData StepData::WithRows(const NewRows& new_rows, const std::map<int, int64_t>& widths) const {
  StepData moved = *this;
  Ints counts;
  for (const auto& on_replica : new_rows) counts.push_back(std::ssize(on_replica));
  for (int dimension : rows.positions) {
    DimensionSizes& sizes = moved.dimensions[dimension];
    if (sizes.rows.empty()) {
      sizes.real = {widths.contains(dimension) ? widths.at(dimension) : sizes.largest};
      continue;
    }
    sizes.rows.clear();
    sizes.real.clear();
    for (const auto& on_replica : new_rows) {
      const Ints& lengths =
          sizes.rows.emplace_back(NewLengths(dimensions[dimension], dimension, on_replica));
      sizes.real.push_back(lengths.empty() ? 0 : std::ranges::max(lengths));
    }
  }
  RowGatherer gatherer(*this, new_rows, moved.dimensions);
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const Input& input = scenario->inputs[i];
    const int row_axis = RowAxisOf(i);
    if (row_axis < 0) continue;
    if (const Axis axis = input.axes[row_axis]; !axis.fixed())
      moved.dimensions[axis.dimension].real = counts;
    if (inputs[i].tensors.empty()) continue;
    moved.inputs[i] = gatherer.Gather(inputs[i], input.axes, row_axis, input.pad_value,
                                      gatherer.HoldsIds(inputs[i], input.axes));
  }
  for (size_t d = 0; d < dimensions.size(); ++d) {
    const std::vector<Axis>& axes = scenario->dimensions[d].segment_axes;
    if (axes.empty() || axes[0] != *rows.axis) continue;
    moved.dimensions[d].segments =
        gatherer.Gather(dimensions[d].segments, axes, 0, Tensor::Scalar(DType::kS32, int64_t{0}),
                        scenario->dimensions[d].packed && axes.size() == 2);
  }
  Summarize(moved.dimensions);
  return moved;
}

StepData StepData::WithOneReplica(int64_t replica) const {
  StepData one = Replicas(replica, 1);
  one.replicas = replicas;
  return one;
}

StepData StepData::Compacted(int dimension) const {
  const Ints real = PositionsOf(dimension, {0});
  const Positions positions{real, Sequence(std::ssize(real))};
  const auto compacted = [&](const PerReplica& stored, absl::Span<const Axis> axes) {
    Shape shape = stored.on(0).shape();
    std::vector<const Positions*> lists;
    for (Axis axis : axes) {
      if (axis.dimension == dimension) shape.dims[lists.size()] = std::ssize(real);
      lists.push_back(axis.dimension == dimension ? &positions : nullptr);
    }
    const Tensor to(shape);
    CopyIndices(stored.on(0), to, lists);
    return PerReplica{{to}};
  };
  StepData data = *this;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<Axis>& axes = scenario->inputs[i].axes;
    if (inputs[i].tensors.empty() || std::ranges::count(axes, dimension, &Axis::dimension) == 0)
      continue;
    data.inputs[i] = compacted(inputs[i], axes);
  }
  DimensionSizes& sizes = data.dimensions[dimension];
  sizes.segments = compacted(sizes.segments, scenario->dimensions[dimension].segment_axes);
  sizes.real = {std::ssize(real)};
  Summarize(data.dimensions);
  return data;
}

StepData StepData::FollowedBy(const StepData& other) const {
  StepData both = *this;
  both.replicas += other.replicas;
  ForEachList(both, other, [&](auto& list, const auto& more) {
    if (list.empty() || more.empty()) return list.clear();
    list.resize(replicas, list[0]);
    for (int64_t r = 0; r < other.replicas; ++r) list.push_back(more[more.size() == 1 ? 0 : r]);
  });
  Summarize(both.dimensions);
  return both;
}

StepData StepData::Replicas(int64_t first, int64_t count) const {
  StepData some = *this;
  some.replicas = count;
  ForEachList(some, *this, [&](auto& list, const auto& all) {
    if (all.size() > 1) list.assign(all.begin() + first, all.begin() + first + count);
  });
  Summarize(some.dimensions);
  return some;
}

}  // namespace tpusim
