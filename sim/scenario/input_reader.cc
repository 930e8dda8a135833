#include "sim/scenario/input_reader.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "sim/scenario/packed_inputs.h"

namespace tpusim {
namespace {

absl::Status CheckLengths(const Tensor& lengths) {
  REQUIRE(lengths.rank() == 1, "expected a vector of lengths, not ", lengths.shape().ToString());
  for (int32_t length : absl::MakeConstSpan(lengths.data<int32_t>(), lengths.elements())) {
    REQUIRE(length >= 0, "the length ", length, " is negative");
  }
  return absl::OkStatus();
}

// A mask of any type has one document in each row.
Tensor SegmentsOfMask(const Tensor& given) {
  Tensor ids(given.shape().WithType(DType::kS32));
  for (int64_t i = 0, count = given.elements(); i < count; ++i) {
    ids.data<int32_t>()[i] = ToDouble(given.at(i)) != 0 ? 1 : 0;
  }
  return ids;
}

absl::Status ReadFlag(const Json& json, absl::string_view key, bool& flag) {
  if (const std::optional<Json> member = json.Find(key)) {
    ASSIGN_OR_RETURN(flag, member->AsBool());
  }
  return absl::OkStatus();
}

absl::Status CheckFits(const Input& input, const Placeholder& placeholder) {
  REQUIRE(input.type == placeholder.type, "it is ", TypeName(input.type),
          ", but the graph's placeholder is ", TypeName(placeholder.type));
  const auto fits = [](Axis axis, int64_t size) {
    return !axis.fixed() || size < 0 || size == axis.size;
  };
  REQUIRE(!placeholder.dims || std::ranges::equal(input.axes, *placeholder.dims, fits),
          "it does not have the shape of the graph's placeholder, ", ListText(*placeholder.dims));
  return absl::OkStatus();
}

std::vector<std::string> SourceKeys() {
  return {"value",   "per_replica", "split",       "random",      "fill",
          "size_of", "per_step",    "segments_of", "positions_of"};
}

absl::StatusOr<std::vector<std::string>> ReadNames(std::vector<Json>& inputs) {
  std::vector<std::string> keys = SourceKeys();
  keys.insert(keys.end(), {"name", "dtype", "shape", "pad_value", "trust_padding", "keep_in_range",
                           "random_key"});
  std::vector<std::string> names;
  absl::flat_hash_set<std::string> taken;
  for (Json& input : inputs) {
    const absl::StatusOr<std::string> name = input.GetString("name");
    if (name.ok()) input = input.Named(*name);
    RETURN_IF_ERROR(input.CheckKeys(keys));
    RETURN_IF_ERROR(name.status());
    if (!taken.insert(*name).second) return input.Error("an earlier input has this name too");
    names.push_back(*name);
  }
  return names;
}

}  // namespace

absl::StatusOr<PadPolicy> ReadPadPolicy(const Json& json) {
  PadPolicy policy;
  if (json.is_string()) {
    ASSIGN_OR_RETURN(const int choice, json.AsChoice({"max", "power_of_two", "none"}));
    if (choice == 1) policy.kind = PadPolicy::Kind::kPowerOfTwo;
    if (choice == 2) policy.kind = PadPolicy::Kind::kNone;
    return policy;
  }
  if (json.is_number()) {
    ASSIGN_OR_RETURN(const int64_t bound, json.AsInt(0, kMaxDimension));
    return PadPolicy{.kind = PadPolicy::Kind::kBuckets, .buckets = {bound}};
  }
  RETURN_IF_ERROR(json.CheckKeys({"multiple_of", "buckets"}));
  const std::optional<Json> buckets = json.Find("buckets");
  if (buckets.has_value() == json.Find("multiple_of").has_value()) {
    return json.Error("give either 'multiple_of' or 'buckets'");
  }
  if (!buckets) {
    ASSIGN_OR_RETURN(policy.multiple, json.GetInt("multiple_of", 1, kMaxDimension));
    return policy;
  }
  policy.kind = PadPolicy::Kind::kBuckets;
  ASSIGN_OR_RETURN(policy.buckets, buckets->AsInts(0, kMaxDimension));
  if (policy.buckets.empty()) return buckets->Error("the list is empty");
  std::ranges::sort(policy.buckets);
  return policy;
}

Axis InputReader::AddDimension(const std::string& name, bool inferred) {
  const auto index = static_cast<int>(scenario_.dimensions.size());
  scenario_.dimensions.push_back({.name = name, .inferred = inferred});
  if (!name.empty()) by_name_[name] = index;
  return {.dimension = index};
}

absl::StatusOr<int> InputReader::FindDimension(const Json& json) const {
  ASSIGN_OR_RETURN(const std::string name, json.AsString());
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  std::vector<std::string> known;
  for (const Dimension& dimension : scenario_.dimensions) {
    if (!dimension.name.empty()) known.push_back(dimension.name);
  }
  return json.Error("there is no dimension ", Quoted(name), Suggestion(name, known));
}

absl::Status InputReader::ReadDimensions(const Json& json) {
  ASSIGN_OR_RETURN(const auto members, json.Members());
  for (const auto& [name, member] : members) {
    RETURN_IF_ERROR(ReadDimension(member, AddDimension(name).dimension));
  }
  return absl::OkStatus();
}

absl::Status InputReader::ReadDimension(const Json& json, int index) {
  RETURN_IF_ERROR(
      json.CheckKeys({"pad_to", "sizes", "per_row", "side", "pack", "mask", "segments"}));
  Dimension& dimension = scenario_.dimensions[index];
  if (const std::optional<Json> pad_to = json.Find("pad_to")) {
    ASSIGN_OR_RETURN(dimension.pad_to, ReadPadPolicy(*pad_to));
  }
  if (const std::optional<Json> per_row = json.Find("per_row")) {
    RETURN_IF_ERROR(ReadRowLengths(*per_row, dimension));
  }
  if (const std::optional<Json> side = json.Find("side")) {
    ASSIGN_OR_RETURN(const int choice, side->AsChoice({"right", "left"}));
    dimension.left = choice == 1;
  }
  RETURN_IF_ERROR(ReadFlag(json, "pack", dimension.packed));
  if (dimension.packed &&
      (!dimension.per_row || dimension.pad_to.buckets.size() != 1 || dimension.left)) {
    return json.Error(
        "'pack' needs 'per_row' for the documents' lengths and a number in 'pad_to' for the rows', "
        "and pads on the right");
  }
  if (json.Find("mask") || json.Find("segments")) return ReadSegments(json, dimension);
  const std::optional<Json> sizes = json.Find("sizes");
  if (!sizes) return absl::OkStatus();
  if (dimension.per_row) return sizes->Error("with 'per_row', the rows give the sizes");
  return ReadSizes(*sizes, index);
}

absl::Status InputReader::ReadSizes(const Json& json, int index) {
  if (json.Find("file")) {
    ASSIGN_OR_RETURN(const Block lengths, tensors_.Read(json, DType::kS32));
    RETURN_IF_ERROR(At(json.path(), CheckLengths(lengths.tensor)));
    if (lengths.tensor.elements() == 0) return json.Error("the file holds no sizes");
    to_deal_.emplace_back(index, lengths.tensor);
    return absl::OkStatus();
  }
  if (json.is_object()) RETURN_IF_ERROR(json.CheckKeys({"file", "column"}));
  ASSIGN_OR_RETURN(std::vector<Json> steps, json.Items());
  if (steps.empty() || !steps[0].is_list()) steps = {json};
  for (const Json& step : steps) {
    ASSIGN_OR_RETURN(Ints sizes, step.AsInts(0, kMaxDimension));
    RETURN_IF_ERROR(replicas_.Note(std::ssize(sizes), step.path()));
    scenario_.dimensions[index].sizes.push_back(std::move(sizes));
  }
  return absl::OkStatus();
}

absl::StatusOr<Source> InputReader::ReadSizeData(const Json& json, std::optional<DType> type) {
  const std::vector<std::string> keys = {"value", "per_replica", "split", "per_step"};
  RETURN_IF_ERROR(json.CheckKeys(keys));
  ASSIGN_OR_RETURN(const std::optional<std::string> key, FindSourceKey(json, keys));
  if (!key) return json.Error("give one of ", absl::StrJoin(keys, ", "));
  DataRules rules{.type = type};
  return ReadData(json, *key, rules, tensors_, replicas_);
}

absl::Status InputReader::ReadSegments(const Json& json, Dimension& dimension) {
  ASSIGN_OR_RETURN(const auto key, FindSourceKey(json, {"mask", "segments", "per_row", "sizes"}));
  ASSIGN_OR_RETURN(const Json source, json.Get(*key));
  dimension.packed = key == "segments";
  ASSIGN_OR_RETURN(
      dimension.segments,
      ReadSizeData(source, dimension.packed ? std::optional(DType::kS32) : std::nullopt));
  for (std::vector<Block>& step : dimension.segments.blocks) {
    for (Block& block : step) {
      if (!dimension.packed) block.tensor = SegmentsOfMask(block.tensor);
    }
  }
  return absl::OkStatus();
}

absl::Status InputReader::ReadRowLengths(const Json& json, Dimension& dimension) {
  if (json.is_bool()) {
    dimension.per_row = *json.AsBool();
    return absl::OkStatus();
  }
  dimension.per_row = true;
  ASSIGN_OR_RETURN(dimension.row_lengths, ReadSizeData(json, DType::kS32));
  for (const std::vector<Block>& step : dimension.row_lengths.blocks) {
    for (const Block& block : step) RETURN_IF_ERROR(At(json.path(), CheckLengths(block.tensor)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Axis>> InputReader::ReadShape(const Json& json, bool of_input) {
  ASSIGN_OR_RETURN(const std::vector<Json> items, json.Items());
  if (items.size() > kMaxRank) {
    return json.Error("rank ", items.size(), " is above the limit of ", kMaxRank);
  }
  std::vector<Axis> axes;
  for (const Json& item : items) {
    Axis& axis = axes.emplace_back();
    if (item.is_null()) {
      axis = of_input ? AddDimension("") : Axis{.size = -1};
    } else if (!item.is_string()) {
      ASSIGN_OR_RETURN(axis.size, item.AsInt(0, kMaxDimension));
    } else if (of_input && !by_name_.contains(*item.AsString())) {
      axis = AddDimension(*item.AsString());
    } else {
      ASSIGN_OR_RETURN(axis.dimension, FindDimension(item));
    }
    if (of_input && scenario_.HasSegments(axis)) rows_axes_.try_emplace(axis.dimension, axes[0]);
    if (!of_input || !scenario_.IsPerRow(axis)) continue;
    if (axes.size() == 1) return item.Error("a 'per_row' dimension cannot come before its rows");
    rows_axes_.try_emplace(axis.dimension, axes[0]);
  }
  return axes;
}

absl::StatusOr<std::vector<Axis>> InputReader::ReadOutputShape(const Json& json) {
  ASSIGN_OR_RETURN(std::vector<Axis> axes, ReadShape(json, /*of_input=*/false));
  // pmap's leading 1 may be left out anyway, and without it the rows are dimension 0.
  const auto per_row = std::ranges::find_if(axes, [&](Axis a) { return scenario_.IsPerRow(a); });
  if (per_row != axes.end() && axes[0] == Axis{.size = 1} &&
      axes[1] == RowsAxisOf(per_row->dimension)) {
    axes.erase(axes.begin());
  }
  return axes;
}

absl::StatusOr<UnpaddedShapes> InputReader::ReadUnpaddedShapes(const Json& json) const {
  ASSIGN_OR_RETURN(const std::vector<Json> items, json.Items());
  UnpaddedShapes unpadded;
  for (const Json& item : items) {
    RETURN_IF_ERROR(item.CheckKeys({"sizes", "shape"}));
    ASSIGN_OR_RETURN(const Json named, item.Get("sizes"));
    ASSIGN_OR_RETURN(const auto members, named.Members());
    Ints dimensions;
    Ints sizes;
    for (const auto& [name, size] : members) {
      const auto found = by_name_.find(name);
      if (found == by_name_.end()) return named.Error("no dimension is called ", Quoted(name));
      dimensions.push_back(found->second);
      ASSIGN_OR_RETURN(sizes.emplace_back(), size.AsInt(0, kMaxDimension));
    }
    if (unpadded.shapes.empty()) unpadded.dimensions = dimensions;
    if (dimensions != unpadded.dimensions)
      return named.Error("must name the same dimensions as the first");
    ASSIGN_OR_RETURN(const Json shape, item.Get("shape"));
    ASSIGN_OR_RETURN(const Ints dims, shape.AsInts(0, kMaxDimension));
    unpadded.shapes[sizes].assign(dims.begin(), dims.end());
  }
  return unpadded;
}

Axis InputReader::RowsAxisOf(int dimension) {
  if (!rows_axes_.contains(dimension)) rows_axes_[dimension] = AddDimension("", /*inferred=*/true);
  return rows_axes_[dimension];
}

absl::Status InputReader::ReadInputs(const Json& json, const Placeholders& placeholders,
                                     const std::optional<Json>& carry) {
  ASSIGN_OR_RETURN(std::vector<Json> items, json.Items());
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadNames(items));
  ASSIGN_OR_RETURN(const Ints binding, BindInputs(names, scenario_));
  scenario_.inputs.resize(items.size());
  // All shapes come first, because `size_of` may name a dimension of a later input.
  for (size_t i = 0; i < items.size(); ++i) {
    Input& input = scenario_.inputs[binding[i]];
    input.name = names[i];
    input.place = items[i].path();
    if (const std::optional<Json> shape = items[i].Find("shape")) {
      ASSIGN_OR_RETURN(input.axes, ReadShape(*shape, /*of_input=*/true));
    }
  }
  for (size_t i = 0; i < items.size(); ++i) {
    std::optional<DType> type;
    if (const std::optional<Json> stated = items[i].Find("dtype")) {
      ASSIGN_OR_RETURN(type, ReadType(*stated));
    } else if (!scenario_.hlo_files.empty()) {
      type = scenario_.hlo_files[0].module.entry->parameters[binding[i]].type();
    } else if (placeholders.contains(names[i])) {
      type = placeholders.at(names[i]).type;
    }
    const bool carried = carry && carry->Find(names[i]);
    RETURN_IF_ERROR(ReadInput(items[i], static_cast<int>(binding[i]), type, carried));
    if (const auto fed = placeholders.find(names[i]); fed != placeholders.end()) {
      RETURN_IF_ERROR(At(items[i].path(), CheckFits(scenario_.inputs[binding[i]], fed->second)));
    }
  }
  return absl::OkStatus();
}

absl::Status InputReader::ReadInput(const Json& json, int index, std::optional<DType> type,
                                    bool carried) {
  Input& input = scenario_.inputs[index];
  ASSIGN_OR_RETURN(const std::optional<std::string> key, FindSourceKey(json, SourceKeys()));
  input.type = type.value_or(key && key->ends_with("_of") ? DType::kS32 : DType::kF32);
  if (key == "size_of") {
    RETURN_IF_ERROR(ReadSizeOf(json, input));
  } else if (key == "segments_of" || key == "positions_of") {
    RETURN_IF_ERROR(ReadSegmentsOf(json, *key, input));
  } else if (key && key != "fill" && key != "random") {
    RETURN_IF_ERROR(ReadDataInput(json, *key, type, carried, input));
  } else if (!json.Find("shape")) {
    if (!key && scenario_.hlo_files.empty()) {
      return json.Error("it needs a source: one of ", absl::StrJoin(SourceKeys(), ", "));
    }
    input.axes = AxesOfParameter(index);
  }
  if (const std::optional<Json> fill = json.Find("fill")) {
    ASSIGN_OR_RETURN(Tensor value, ReadScalar(*fill, input.type));
    input.source = {.kind = Source::Kind::kFill, .blocks = {{{std::move(value)}}}};
  }
  if (const std::optional<Json> random = json.Find("random")) {
    input.source.kind = Source::Kind::kRandom;
    ASSIGN_OR_RETURN(input.source.random, ReadRandom(*random, input.type, input.name));
  }
  input.pad_value = Tensor::Scalar(input.type, int64_t{0});
  if (const std::optional<Json> pad_value = json.Find("pad_value")) {
    ASSIGN_OR_RETURN(input.pad_value, ReadScalar(*pad_value, input.type));
  }
  RETURN_IF_ERROR(ReadFlag(json, "trust_padding", input.trust_padding));
  RETURN_IF_ERROR(ReadFlag(json, "keep_in_range", input.keep_in_range));
  return ReadFlag(json, "random_key", input.random_key);
}

absl::Status InputReader::ReadDataInput(const Json& json, const std::string& key,
                                        std::optional<DType> type, bool carried, Input& input) {
  DataRules rules{.type = type, .axes = json.Find("shape") ? &input.axes : nullptr};
  for (size_t d = 0; d < input.axes.size(); ++d) {
    if (scenario_.IsPerRow(input.axes[d])) rules.per_row_axes |= 1U << d;
  }
  rules.has_segments = scenario_.HasSegments(input.axes);
  ASSIGN_OR_RETURN(input.source, ReadData(json, key, rules, tensors_, replicas_));
  const Tensor& first = input.source.blocks[0][0].tensor;
  input.type = first.type();
  for (int d = 0; rules.axes == nullptr && d < first.rank(); ++d) {
    input.axes.push_back(InferAxis(input.source, d, carried));
  }
  return absl::OkStatus();
}

Axis InputReader::InferAxis(const Source& source, int d, bool carried) {
  const int64_t size = source.blocks[0][0].tensor.dims()[d];
  bool varies = carried || (source.kind == Source::Kind::kSplit && d == source.split_axis);
  bool between_replicas = false;
  for (const std::vector<Block>& step : source.blocks) {
    for (const Block& block : step) {
      varies |= block.tensor.dims()[d] != size;
      between_replicas |= block.tensor.dims()[d] != step[0].tensor.dims()[d];
    }
  }
  if (!varies) return {.size = size};
  // HLO has the same parameters in every step, so what is ragged in one step is ragged in all.
  return AddDimension("", /*inferred=*/!between_replicas || scenario_.hlo_files.empty());
}

std::vector<Axis> InputReader::AxesOfParameter(int index) {
  if (scenario_.hlo_files.empty()) return {};
  Shape shape = scenario_.hlo_files[0].module.entry->parameters[index].shape();
  shape.bounded_mask = 0;
  for (const HloFile& file : scenario_.hlo_files) {
    const Shape& other = file.module.entry->parameters[index].shape();
    if (other.rank() == shape.rank()) shape.Cover({other.type, other.dims});
  }
  std::vector<Axis> axes(shape.rank());
  for (int d = 0; d < shape.rank(); ++d) {
    axes[d] = shape.bounded(d) ? AddDimension("") : Axis{.size = shape.dims[d]};
  }
  return axes;
}

absl::Status InputReader::ReadSizeOf(const Json& json, Input& input) {
  ASSIGN_OR_RETURN(const Json name, json.Get("size_of"));
  input.source.kind = Source::Kind::kSizeOf;
  ASSIGN_OR_RETURN(input.source.dimension, FindDimension(name));
  const Dimension& dimension = scenario_.dimensions[input.source.dimension];
  const int mask_rank =
      dimension.segments.blocks.empty() ? 0 : dimension.segments.blocks[0][0].tensor.rank();
  if (mask_rank > 2) return name.Error("its mask has more axes than rows and positions");
  const bool per_row = dimension.per_row || mask_rank == 2;
  if (json.Find("shape") && input.axes.size() != (per_row ? 1 : 0)) {
    return json.Error("'size_of' gives ", per_row ? "a vector" : "a scalar",
                      ", which 'shape' is not");
  }
  if (per_row && input.axes.empty()) input.axes = {RowsAxisOf(input.source.dimension)};
  return absl::OkStatus();
}

absl::Status InputReader::ReadSegmentsOf(const Json& json, const std::string& key, Input& input) {
  ASSIGN_OR_RETURN(const Json name, json.Get(key));
  input.source.kind = key == "segments_of" ? Source::Kind::kSegmentsOf : Source::Kind::kPositionsOf;
  ASSIGN_OR_RETURN(input.source.dimension, FindDimension(name));
  const Axis axis{.dimension = input.source.dimension};
  if (!scenario_.IsPerRow(axis) && !scenario_.HasSegments(axis)) {
    return name.Error("this dimension needs 'per_row', 'mask' or 'segments'");
  }
  if (!json.Find("shape")) input.axes = {RowsAxisOf(axis.dimension), axis};
  if (input.axes.size() != 2 || input.axes[1] != axis) {
    return json.Error(Quoted(key), " gives rows of this dimension, which 'shape' does not");
  }
  return absl::OkStatus();
}

absl::Status InputReader::FindSegmentAxes(int index) {
  Dimension& dimension = scenario_.dimensions[index];
  const int rank = dimension.segments.blocks[0][0].tensor.rank();
  const Axis own{.dimension = index};
  for (const Input& input : scenario_.inputs) {
    const auto found = std::ranges::find(input.axes, own);
    if (found == input.axes.end()) continue;
    REQUIRE(rank >= 1 && found - input.axes.begin() >= rank - 1, input.place,
            ": its 'shape' does not begin with the axes of the mask, which has rank ", rank);
    std::vector<Axis> axes(input.axes.begin(), input.axes.begin() + rank - 1);
    axes.push_back(own);
    REQUIRE(dimension.segment_axes.empty() || axes == dimension.segment_axes, input.place,
            ": its 'shape' begins with other axes than an earlier input's");
    dimension.segment_axes = std::move(axes);
  }
  REQUIRE(!dimension.segment_axes.empty(), "no input's 'shape' names it");
  return absl::OkStatus();
}

absl::Status InputReader::Finish() {
  for (int i = 0; i < std::ssize(scenario_.dimensions); ++i) {
    const Dimension& dimension = scenario_.dimensions[i];
    if (!dimension.packed && !scenario_.HasSegments(Axis{.dimension = i})) continue;
    RETURN_IF_ERROR(At("dims." + dimension.name, dimension.per_row
                                                     ? PackInputs(i, scenario_, tensors_)
                                                     : FindSegmentAxes(i)));
  }
  for (const auto& [index, lengths] : to_deal_) {
    std::vector<Ints>& steps = scenario_.dimensions[index].sizes;
    steps.assign(CeilDiv(lengths.elements(), scenario_.replicas), Ints(scenario_.replicas));
    for (int64_t i = 0; i < lengths.elements(); ++i) {
      steps[i / scenario_.replicas][i % scenario_.replicas] = lengths.data<int32_t>()[i];
    }
  }
  if (scenario_.hlo_files.empty()) return absl::OkStatus();
  for (const Input& input : scenario_.inputs) {
    if (input.source.kind != Source::Kind::kSplit) continue;
    const Axis axis = input.axes[input.source.split_axis];
    for (int64_t step : {int64_t{0}, scenario_.BatchesIn(input.source) - 1}) {
      const Ints shares = scenario_.SharesOf(input.source, step);
      if (!axis.fixed() && shares.front() != shares.back()) {
        scenario_.dimensions[axis.dimension].inferred = false;
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tpusim
