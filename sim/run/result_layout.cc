#include "sim/run/result_layout.h"

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "runtime/passes/pipeline.h"

namespace tpusim {
namespace {

using Role = RaggedDim::Role;

int FixedRowsId(const Scenario& scenario) { return static_cast<int>(scenario.dimensions.size()); }

// By dimension: for one that is `per_row`, the id of its rows; otherwise -1.
std::vector<int> RowsIds(const Scenario& scenario) {
  std::vector<int> rows(scenario.dimensions.size(), -1);
  for (const Input& input : scenario.inputs) {
    for (Axis axis : input.axes) {
      if (!scenario.IsPerRow(axis)) continue;
      rows[axis.dimension] =
          input.axes[0].fixed() ? FixedRowsId(scenario) : input.axes[0].dimension;
    }
  }
  return rows;
}

PaddedDim DimOf(const Scenario& scenario, int id, int64_t size) {
  const bool is_known = id < FixedRowsId(scenario);
  const Role role = is_known && scenario.dimensions[id].per_row     ? Role::kPerRow
                    : std::ranges::count(RowsIds(scenario), id) > 0 ? Role::kRows
                                                                    : Role::kPlain;
  return InputDim({id, role, is_known && scenario.dimensions[id].left}, size);
}

RealSizes SizesOf(Ints sizes) {
  sizes.push_back(kMaxDimension);  // All of a fixed number of rows are real.
  return {.sizes = sizes, .longest = sizes};
}

RealSizes SizesOn(const StepSpec& spec, int64_t replica) {
  Ints sizes;
  for (const DimensionSizes& dimension : spec.dimensions)
    sizes.push_back(dimension.real.empty() ? 0 : dimension.on(replica));
  return SizesOf(std::move(sizes));
}

// A run of real indices, and where it goes when the padding is taken out.
struct Move {
  int64_t from, to, length;
};

// `runs` lie within `all`, which become one run from 0.
std::vector<Move> Compacted(const Runs& runs, const Runs& all) {
  std::vector<Move> moves;
  int64_t before = 0;
  auto outer = all.begin();
  for (const Run& run : runs) {
    for (; outer != all.end() && outer->start + outer->length <= run.start; ++outer)
      before += outer->length;
    if (outer == all.end() || run.start < outer->start) continue;
    const int64_t length = std::min(run.length, outer->start + outer->length - run.start);
    moves.push_back({run.start, before + run.start - outer->start, length});
  }
  return moves;
}

void AddBoxes(absl::Span<const std::vector<Move>> moves, RealPart::Box& box, RealPart& part) {
  if (moves.empty()) return part.boxes.push_back(box);
  const size_t d = box.sizes.size() - moves.size();
  for (const Move& move : moves[0]) {
    std::tie(box.from[d], box.to[d], box.sizes[d]) = std::tie(move.from, move.to, move.length);
    AddBoxes(moves.subspan(1), box, part);
  }
}

View BoxView(IntSpan dims, IntSpan corner, IntSpan sizes) {
  View view = View::Dense(dims);
  for (int d = 0; d < view.rank(); ++d) view.Narrow(d, corner[d], sizes[d]);
  return view;
}

}  // namespace

// Holds the analysis of one result against its shapes at other sizes.
class ResultLayout::Settler {
 public:
  Settler(const StepSpec& spec, int output) : scenario_(*spec.scenario) {
    const Shape& shape = spec.module().entry->results[output].shape();
    layout_.output_ = &scenario_.outputs[output];
    layout_.padded_ = shape.dims;
    bounds_ = BoundsIn(spec, spec.module());
    for (const HloFile& file : scenario_.hlo_files)
      AddSample(BoundsIn(spec, file.module), file.module.entry->results[output].shape().dims);
    const UnpaddedShapes& unpadded = layout_.output_->unpadded;
    for (const auto& [stated, dims] : unpadded.shapes) {
      Ints sizes = bounds_;
      for (size_t i = 0; i < stated.size(); ++i) sizes[unpadded.dimensions[i]] = stated[i];
      AddSample(std::move(sizes), dims);
    }
    is_dynamic_ = !shape.is_static();
    is_like_weights_ = std::ranges::any_of(
        spec.padded, [&](const Shape& input) { return input.is_static() && input == shape; });
  }

  ResultLayout Settle(PaddedDims dims) && {
    layout_.dims_ = std::move(dims);
    const std::vector<Axis> stated = layout_.output_->axes.value_or(std::vector<Axis>());
    for (int d = 0; d < std::ssize(layout_.dims_); ++d) {
      const int64_t axis = d + std::ssize(stated) - std::ssize(layout_.dims_);
      if (axis >= 0 && !stated[axis].fixed()) {
        layout_.dims_[d] = DimOf(scenario_, stated[axis].dimension, layout_.padded_[d]);
      } else if (std::ranges::any_of(
                     samples_, [&](const Sample& s) { return s.dims[d] != layout_.padded_[d]; })) {
        SettleVarying(d);
      } else if (!HoldsUnseen(layout_.dims_[d].layout)) {
        layout_.dims_[d] = IsAllRows(d) ? DimOf(scenario_, layout_.dims_[d].layout->dimensions[0],
                                                layout_.padded_[d])
                                        : PaddedDim();
      }
    }
    ChooseOwner();
    ChooseRows();
    return std::move(layout_);
  }

 private:
  // The result's shape when the scenario's dimensions have these sizes.
  struct Sample {
    Ints sizes;
    Dims dims;
  };

  void AddSample(Ints sizes, const Dims& dims) {
    if (dims.size() == layout_.padded_.size()) samples_.push_back({std::move(sizes), dims});
  }

  // Whether a dimension that no sample has changed has padding all the same. Not if it stayed as
  // all its sources changed. Otherwise only a sure formula counts, since padding that is not there
  // would hide a leak; and the new value of a table of positions is real to its end.
  bool HoldsUnseen(const DimLayoutPtr& layout) const {
    if (!layout) return false;
    const auto was_changed = [&](int id) {
      return id == FixedRowsId(scenario_) || std::ranges::any_of(samples_, [&](const Sample& s) {
               return s.sizes[id] != bounds_[id];
             });
    };
    const bool is_fixed_rows =
        layout->dimensions.size() == 1 && layout->dimensions[0] == FixedRowsId(scenario_);
    // The axis that an all-gather stacks its members on follows no dimension, but tells them apart.
    if (is_dynamic_ || is_fixed_rows || layout->dimensions.empty()) return true;
    return !std::ranges::all_of(layout->dimensions, was_changed) && layout->exact &&
           !is_like_weights_;
  }

  // Rows that are never padded are the same in every sample, even if they were cut and joined.
  bool IsAllRows(int d) const {
    const DimLayoutPtr& layout = layout_.dims_[d].layout;
    if (!layout || layout->dimensions.size() != 1 || layout_.dims_[d].owner) return false;
    const int id = layout->dimensions[0];
    const auto has_these_rows = [&](const Dimension& other) {
      return other.segment_axes.size() > 1 && other.segment_axes[0].dimension == id;
    };
    const auto is_at_bound = [&](const Sample& s) { return s.sizes[id] == layout_.padded_[d]; };
    const auto varies = [&](const Sample& s) { return s.dims != layout_.padded_; };
    return std::ranges::any_of(scenario_.dimensions, has_these_rows) &&
           std::ranges::all_of(samples_, is_at_bound) && std::ranges::any_of(samples_, varies);
  }

  void SettleVarying(int d) {
    PaddedDim& dim = layout_.dims_[d];
    if (dim.owner && dim.owner->kind != Owner::Kind::kSender) return;
    const auto explains = [&](const DimLayout& layout) {
      return std::ranges::all_of(samples_, [&](const Sample& sample) {
        // A formula knows nothing beyond the bounds of its own program.
        const bool is_beyond = std::ranges::any_of(layout.dimensions, [&](int id) {
          return id < FixedRowsId(scenario_) && sample.sizes[id] > bounds_[id];
        });
        return is_beyond || TotalLength(*RealRuns(layout, SizesOf(sample.sizes))) == sample.dims[d];
      });
    };
    if (dim.layout && dim.layout->exact && explains(*dim.layout)) return;
    layout_.counted_ |= 1U << d;
    if (dim.layout && (dim.layout->kind == DimLayout::Kind::kMerged || IsOfPieces(*dim.layout)))
      return;
    // What is always as long as a dimension lies as that does, whatever data flow makes of it.
    for (int id = 0; id < FixedRowsId(scenario_); ++id) {
      const auto same = [&](const Sample& sample) { return sample.sizes[id] == sample.dims[d]; };
      if (bounds_[id] != layout_.padded_[d] || !std::ranges::all_of(samples_, same)) continue;
      const bool lost_rows =
          dim.layout && !dim.layout->varies_by_row && scenario_.dimensions[id].per_row;
      if (!lost_rows) dim.layout = DimOf(scenario_, id, layout_.padded_[d]).layout;
      return;
    }
    dim.layout = DimLayout::OrWhole(dim.layout, layout_.padded_[d]);
  }

  static bool IsOfPieces(const DimLayout& layout) {
    const bool adds =
        layout.kind == DimLayout::Kind::kJoined || layout.kind == DimLayout::Kind::kPadded;
    return adds && std::ranges::all_of(layout.parts, &DimLayout::exact);
  }

  // The first dimension that is one replica's decides. Failing that, the first of a group's does.
  void ChooseOwner() {
    for (bool pooled : {false, true}) {
      for (int d = 0; d < std::ssize(layout_.dims_); ++d) {
        if (!layout_.dims_[d].layout || layout_.IsPooled(d) != pooled) continue;
        layout_.owner_ = layout_.dims_[d].owner;
        return;
      }
    }
  }

  // Rows keep their own lengths if just one dimension holds them, each in a known place.
  void ChooseRows() {
    const auto carries_rows = [](const PaddedDim& dim) {
      return dim.layout && dim.layout->carries_rows;
    };
    const auto varies = [](const PaddedDim& dim) {
      return dim.layout && dim.layout->varies_by_row;
    };
    const PaddedDims& dims = layout_.dims_;
    if (std::ranges::count_if(dims, carries_rows) != 1 || std::ranges::none_of(dims, varies))
      return;
    const DimLayout& carrier = *std::ranges::find_if(dims, carries_rows)->layout;
    const auto is_sure = [](const DimLayoutPtr& part) {
      return part->exact || !part->carries_rows;
    };
    if (!carrier.exact &&
        (carrier.kind != DimLayout::Kind::kMerged || !std::ranges::all_of(carrier.parts, is_sure)))
      return;
    const std::vector<int> rows = RowsIds(scenario_);
    for (int id : carrier.dimensions) {
      if (std::ranges::count(rows, id) > 0) layout_.rows_ = id;
    }
  }

  const Scenario& scenario_;
  ResultLayout layout_;
  Ints bounds_;  // By dimension.
  std::vector<Sample> samples_;
  bool is_dynamic_ = false;
  bool is_like_weights_ = false;
};

Ints BoundsIn(const StepSpec& spec, const Module& module) {
  const Scenario& scenario = *spec.scenario;
  Ints bounds(scenario.dimensions.size());
  for (size_t i = 0; i < scenario.inputs.size(); ++i) {
    const std::vector<Axis>& axes = scenario.inputs[i].axes;
    const bool is_stated = i < module.entry->parameters.size() &&
                           !Contains(module.shapeless_parameters, static_cast<int64_t>(i)) &&
                           module.entry->parameters[i].rank() >= std::ssize(axes);
    const Dims& dims = is_stated ? module.entry->parameters[i].dims() : spec.padded[i].dims;
    for (size_t d = 0; d < axes.size(); ++d) {
      if (!axes[d].fixed()) bounds[axes[d].dimension] = dims[dims.size() - axes.size() + d];
    }
  }
  return bounds;
}

std::vector<PaddedDims> ParameterPadding(const StepSpec& spec) {
  const Scenario& scenario = *spec.scenario;
  std::vector<PaddedDims> parameters(scenario.inputs.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (Contains(spec.module().shapeless_parameters, static_cast<int64_t>(i))) continue;
    const std::vector<Axis>& axes = scenario.inputs[i].axes;
    const Dims& dims = spec.padded[i].dims;
    const bool has_rows =
        std::ranges::any_of(axes, [&](Axis axis) { return scenario.IsPerRow(axis); }) ||
        scenario.HasSegments(axes);
    // The parameter may have a leading 1 that its input lacks.
    parameters[i].resize(spec.module().entry->parameters[i].rank() - axes.size());
    for (int d = 0; d < std::ssize(axes); ++d) {
      const bool is_followed =
          spec.padded[i].bounded(d) ||
          (d == 0 && has_rows && (axes[0].fixed() || !scenario.HasSegments(axes)));
      const int id = axes[d].fixed() ? FixedRowsId(scenario) : axes[d].dimension;
      parameters[i].push_back(is_followed ? DimOf(scenario, id, dims[d]) : PaddedDim());
    }
  }
  return parameters;
}

absl::StatusOr<std::shared_ptr<const std::vector<ResultLayout>>> ResultLayout::Of(
    const StepSpec& spec) {
  StepProgram& program = *spec.program;
  if (program.result_layouts && program.laid_out_for == spec.padding_map)
    return program.result_layouts;
  ASSIGN_OR_RETURN(const ComputationPtr entry, InlineModule(spec.module(), spec.scenario->cores()));
  const ValueMap<PaddedDims> padding =
      FollowPadding(*entry, ParameterPadding(spec), spec.scenario->replicas);
  std::vector<ResultLayout> layouts;
  for (int i = 0; i < std::ssize(entry->results); ++i)
    layouts.push_back(Settler(spec, i).Settle(padding[entry->results[i]]));
  program.laid_out_for = spec.padding_map;
  return program.result_layouts =
             std::make_shared<const std::vector<ResultLayout>>(std::move(layouts));
}

bool ResultLayout::IsPooled(int d) const {
  return dims_[d].owner && dims_[d].owner->kind != Owner::Kind::kSender;
}

bool ResultLayout::has_padding() const {
  return std::ranges::any_of(dims_, [](const PaddedDim& dim) { return dim.layout != nullptr; });
}

bool ResultLayout::keeps_padding() const {
  for (int d = 0; d < std::ssize(dims_); ++d) {
    if (dims_[d].layout && (IsPooled(d) || !SameOwner(dims_[d].owner, owner_))) return true;
  }
  return false;
}

// Where the function does not take these sizes, larger ones do if they differ only in dimensions
// that this one does not come from. Failing that the formula stands, if there is one.
std::optional<int64_t> ResultLayout::CountAt(int d, const RealSizes& sizes) const {
  if ((counted_ >> d & 1) == 0) return std::nullopt;
  const UnpaddedShapes& unpadded = output_->unpadded;
  const Ints key = Pick(sizes.sizes, unpadded.dimensions);
  std::optional<int64_t> count;
  for (auto entry = unpadded.shapes.lower_bound(key); entry != unpadded.shapes.end(); ++entry) {
    const auto& [stated, shape] = *entry;
    bool serves = shape.size() == dims_.size();
    for (size_t i = 0; i < key.size() && serves; ++i) {
      const bool matters =
          std::ranges::count(dims_[d].layout->dimensions, unpadded.dimensions[i]) > 0;
      serves = matters ? stated[i] == key[i] : stated[i] >= key[i];
    }
    if (serves) count = std::min(count.value_or(shape[d]), shape[d]);
    if (stated == key) break;
  }
  return count;
}

absl::StatusOr<std::vector<Runs>> ResultLayout::RunsAt(const RealSizes& sizes, bool pooled) const {
  std::vector<Runs> all;
  for (int d = 0; d < std::ssize(dims_); ++d) {
    const PaddedDim& dim = dims_[d];
    if (!dim.layout || IsPooled(d) != pooled || !SameOwner(dim.owner, owner_)) {
      all.push_back(padded_[d] > 0 ? Runs{{0, padded_[d]}} : Runs());
      continue;
    }
    std::optional<Runs> runs = RealRuns(*dim.layout, sizes, CountAt(d, sizes));
    REQUIRE(runs, "dimension ", d,
            " joins several that are padded, and where its real elements lie is not known; return "
            "the array before it is flattened, or state the output's shape");
    all.push_back(*std::move(runs));
  }
  return all;
}

absl::StatusOr<RealPart> ResultLayout::PartFrom(const StepSpec& spec, int64_t source,
                                                int64_t member, bool pooled) const {
  RealSizes sizes = SizesOn(spec, source);
  sizes.member = member;
  ASSIGN_OR_RETURN(const std::vector<Runs> whole, RunsAt(sizes, pooled));
  RealPart part;
  for (const Runs& runs : whole) part.dims.push_back(TotalLength(runs));
  RealPart::Box box{part.dims, part.dims, part.dims};
  std::vector<std::vector<Move>> moves(whole.size());
  if (rows_ < 0) {
    for (size_t d = 0; d < whole.size(); ++d) moves[d] = Compacted(whole[d], whole[d]);
    AddBoxes(moves, box, part);
    return part;
  }
  const std::vector<int> rows_ids = RowsIds(*spec.scenario);
  const auto lengths_of = [&](size_t id) -> const Ints& {
    return spec.dimensions[id].rows_on(source);
  };
  const size_t first = std::ranges::find(rows_ids, rows_) - rows_ids.begin();
  sizes.rows = rows_;
  for (sizes.row = 0; sizes.row < std::ssize(lengths_of(first)); ++sizes.row) {
    sizes.sizes = sizes.longest;
    ASSIGN_OR_RETURN(const std::vector<Runs> longest, RunsAt(sizes, pooled));
    for (size_t id = first; id < rows_ids.size(); ++id) {
      if (rows_ids[id] == rows_) sizes.sizes[id] = lengths_of(id)[sizes.row];
    }
    ASSIGN_OR_RETURN(const std::vector<Runs> own, RunsAt(sizes, pooled));
    for (size_t d = 0; d < whole.size(); ++d) {
      moves[d] = Compacted(own[d], whole[d]);
      // A row that is padded on the left comes out at the front of its place too.
      if (moves[d].empty() || !dims_[d].layout || !dims_[d].layout->left || longest[d].size() != 1)
        continue;
      const int64_t gap = own[d][0].start - longest[d][0].start;
      for (Move& move : moves[d]) move.to -= gap;
    }
    AddBoxes(moves, box, part);
  }
  return part;
}

absl::StatusOr<RealPart> ResultLayout::PartOf(const StepSpec& spec, int64_t replica) const {
  const bool was_sent = owner_ && owner_->kind == Owner::Kind::kSender;
  if (owner_ && !was_sent)
    return RealPart{padded_, {{Dims(padded_.size()), Dims(padded_.size()), padded_}}};
  return PartFrom(spec, was_sent ? owner_->senders[replica] : replica, /*member=*/0,
                  /*pooled=*/false);
}

absl::StatusOr<PerReplica> ResultLayout::Cut(const StepSpec& spec, const PerReplica& result,
                                             Worker& worker) const {
  if (!has_padding()) return result;
  const bool same_everywhere = std::ranges::all_of(
      spec.dimensions,
      [](const DimensionSizes& sizes) { return sizes.real.size() <= 1 && sizes.rows.size() <= 1; });
  const bool is_pooled = owner_ && owner_->kind != Owner::Kind::kSender;
  PerReplica cut{
      Tensors(result.shared() && (same_everywhere || is_pooled) ? 1 : spec.scenario->replicas)};
  for (int64_t replica = 0; replica < std::ssize(cut.tensors); ++replica) {
    const Tensor& whole = result.on(replica);
    ASSIGN_OR_RETURN(const RealPart part, PartOf(spec, replica));
    Tensor& real = cut.tensors[replica] = whole;
    const bool is_one_box = part.boxes.size() == 1 && part.boxes[0].sizes == part.dims;
    if (is_one_box && part.dims == whole.dims()) continue;
    real = is_one_box ? worker.Allocate({whole.type(), part.dims})
                      : Filled(part.dims, Tensor::Scalar(whole.type(), int64_t{0}), worker);
    for (const RealPart::Box& box : part.boxes) {
      BoxCopy(real.width(), BoxView(part.dims, box.to, box.sizes),
              BoxView(whole.dims(), box.from, box.sizes))(real.data(), whole.data());
    }
  }
  return cut;
}

// Along the rows that a `split` deals out, or else along the first dimension that is cut.
Joining ResultLayout::JoiningOf(const Scenario& scenario) const {
  Ints split;
  for (const Input& input : scenario.inputs) {
    if (input.source.kind == Source::Kind::kSplit)
      split.push_back(input.axes[input.source.split_axis].dimension);
  }
  Joining joining;
  int best = 0;
  for (int d = 0; d < std::ssize(dims_); ++d) {
    const DimLayoutPtr& layout = dims_[d].layout;
    if (!layout) continue;
    bool is_split = false;
    bool is_per_row = layout->kind == DimLayout::Kind::kWhole;
    for (int id : layout->dimensions) {
      is_split |= Contains(split, id);
      is_per_row |= id < FixedRowsId(scenario) && scenario.dimensions[id].per_row;
    }
    joining.may_differ |= uint32_t{is_per_row} << d;
    const int fitness = is_split ? 3 : layout->carries_rows ? 2 : is_per_row ? 0 : 1;
    if (fitness > best) std::tie(best, joining.axis) = std::pair(fitness, d);
  }
  return joining;
}

std::set<Ints> SizesOfEachRow(const StepSpec& spec, int64_t replica) {
  Ints sizes = SizesOn(spec, replica).sizes;
  sizes.pop_back();
  std::set<Ints> distinct = {sizes};
  for (size_t row = 0, found = 1; found > 0; ++row) {
    found = 0;
    for (size_t id = 0; id < sizes.size(); ++id) {
      const DimensionSizes& dimension = spec.dimensions[id];
      if (dimension.rows.empty() || row >= dimension.rows_on(replica).size()) continue;
      sizes[id] = dimension.rows_on(replica)[row];
      ++found;
    }
    distinct.insert(sizes);
  }
  return distinct;
}

}  // namespace tpusim
