#include "sim/scenario/source_reader.h"

#include <cmath>

#include "ops/base/text.h"

namespace tpusim {
namespace {

// A tensor's JSON, and where it goes.
struct Slot {
  Json json;
  size_t step;
  size_t replica;
};

absl::Status AddSlots(const Json& json, const std::string& key, ReplicaCount& replicas,
                      Source& source, std::vector<Slot>& slots) {
  ASSIGN_OR_RETURN(const Json member, json.Get(key));
  if (key == "per_step") {
    ASSIGN_OR_RETURN(const std::vector<Json> steps, member.Items());
    if (steps.empty()) return member.Error("the list is empty");
    for (const Json& step : steps) {
      RETURN_IF_ERROR(step.CheckKeys({"value", "per_replica", "split"}));
      ASSIGN_OR_RETURN(const auto inner, FindSourceKey(step, {"value", "per_replica", "split"}));
      if (!inner) return step.Error("give 'value', 'per_replica' or 'split'");
      if ((inner == "split") != steps[0].Find("split").has_value()) {
        return step.Error("either all steps are 'split' or none is");
      }
      RETURN_IF_ERROR(AddSlots(step, *inner, replicas, source, slots));
    }
    return absl::OkStatus();
  }
  source.kind = key == "split" ? Source::Kind::kSplit : Source::Kind::kListed;
  std::vector<Json> items = {member};
  if (key == "per_replica") {
    ASSIGN_OR_RETURN(items, member.Items());
    RETURN_IF_ERROR(replicas.Note(std::ssize(items), member.path()));
  }
  for (size_t i = 0; i < items.size(); ++i) slots.push_back({items[i], source.blocks.size(), i});
  source.blocks.emplace_back(items.size());
  return absl::OkStatus();
}

// Gives an empty list the dimensions below it, from the stated shape or from another tensor.
void Complete(Block& block, const DataRules& rules, const Tensor& example) {
  Shape shape = block.tensor.shape();
  const int rank = rules.axes ? static_cast<int>(rules.axes->size()) : example.rank();
  for (int d = shape.rank(); d < rank; ++d) {
    if (rules.axes && (*rules.axes)[d].fixed()) {
      shape.dims.push_back((*rules.axes)[d].size);
    } else {
      const bool per_row = (rules.per_row_axes >> d & 1) != 0;
      shape.dims.push_back(per_row || d >= example.rank() ? 0 : example.dims()[d]);
    }
  }
  block.tensor = block.tensor.Alias(shape);
}

absl::Status CheckShape(const Tensor& tensor, const DataRules& rules, const Tensor& example,
                        int split_axis) {
  RETURN_IF_ERROR(tensor.shape().Validate());
  const int64_t rank = rules.axes ? std::ssize(*rules.axes) : example.rank();
  REQUIRE(tensor.rank() == rank, "the data ", ListText(tensor.dims()), " has rank ", tensor.rank(),
          ", but ", rules.axes ? "'shape'" : "other data of this input", " has rank ", rank);
  REQUIRE(split_axis < rank, "a scalar has no rows to split");
  for (int d = 0; rules.axes && d < rank; ++d) {
    const Axis axis = (*rules.axes)[d];
    REQUIRE(!axis.fixed() || d == split_axis || axis.size == tensor.dims()[d], "dimension ", d,
            " of the data has size ", tensor.dims()[d], ", but 'shape' fixes it at ", axis.size);
  }
  return absl::OkStatus();
}

// Rows of different lengths lie along dimension 0, so that is where such data is split.
int SplitAxis(const DataRules& rules) {
  if (!rules.axes || rules.per_row_axes != 0 || rules.has_segments) return 0;
  const auto ragged = std::ranges::find(*rules.axes, false, &Axis::fixed);
  return ragged == rules.axes->end() ? 0 : static_cast<int>(ragged - rules.axes->begin());
}

absl::Status ReadBound(const Json& json, absl::string_view key, DType type, double& bound) {
  const std::optional<Json> member = json.Find(key);
  if (!member) return absl::OkStatus();
  ASSIGN_OR_RETURN(bound, member->AsDouble());
  if (!std::isfinite(bound)) return member->Expected("a finite number");
  // No integer is drawn at `high`, so it may lie just past the type's range.
  if (key == "high" && !IsInexact(type) && bound == ToDouble(Highest(type)) + 1) {
    return absl::OkStatus();
  }
  return ReadScalar(*member, type).status();
}

}  // namespace

absl::Status ReplicaCount::Note(int64_t count, const std::string& place) {
  REQUIRE(count >= 1, place, ": there must be at least one replica");
  REQUIRE(count <= kMaxReplicas, place, ": ", count, " replicas are above the limit of ",
          kMaxReplicas);
  REQUIRE(count == count_.value_or(count), place, ": this is for ", Plural(count, "replica"),
          ", but ", place_, " is for ", *count_);
  if (!count_) place_ = place;
  count_ = count;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string>> FindSourceKey(const Json& json,
                                                         const std::vector<std::string>& keys) {
  std::optional<std::string> found;
  for (const std::string& key : keys) {
    if (!json.Find(key)) continue;
    if (found)
      return json.Error(Quoted(*found), " and ", Quoted(key), " are two sources; give one");
    found = key;
  }
  return found;
}

absl::StatusOr<Source> ReadData(const Json& json, const std::string& key, DataRules& rules,
                                TensorReader& tensors, ReplicaCount& replicas) {
  Source source;
  source.split_axis = SplitAxis(rules);
  std::vector<Slot> slots;
  RETURN_IF_ERROR(AddSlots(json, key, replicas, source, slots));
  const bool split = source.kind == Source::Kind::kSplit;

  // Files come first, because lists take their type.
  std::stable_partition(slots.begin(), slots.end(),
                        [](const Slot& slot) { return TensorReader::StatesItsType(slot.json); });
  const Block* example = nullptr;
  for (const Slot& slot : slots) {
    Block& block = source.blocks[slot.step][slot.replica];
    ASSIGN_OR_RETURN(block, tensors.Read(slot.json, rules.type, rules.per_row_axes));
    rules.type = block.tensor.type();
    if (example == nullptr || block.guessed_from > example->guessed_from) example = &block;
  }
  const Tensor like = example->tensor;
  for (const Slot& slot : slots) {
    Block& block = source.blocks[slot.step][slot.replica];
    if (block.guessed_from < kMaxRank) Complete(block, rules, like);
    RETURN_IF_ERROR(At(slot.json.path(),
                       CheckShape(block.tensor, rules, like, split ? source.split_axis : -1)));
  }
  return source;
}

absl::StatusOr<RandomSpec> ReadRandom(const Json& json, DType type, absl::string_view input_name) {
  RETURN_IF_ERROR(json.CheckKeys({"distribution", "low", "high", "stddev", "seed"}));
  RandomSpec spec;
  const bool has_range = json.Find("low") || json.Find("high");
  spec.normal = IsInexact(type) && !has_range;
  if (const std::optional<Json> distribution = json.Find("distribution")) {
    ASSIGN_OR_RETURN(const int choice, distribution->AsChoice({"normal", "uniform"}));
    spec.normal = choice == 0;
  }
  if (spec.normal && !IsInexact(type)) return json.Error(TypeName(type), " can only be 'uniform'");
  if (spec.normal ? has_range : json.Find("stddev").has_value()) {
    return json.Error("'low' and 'high' go with 'uniform', and 'stddev' goes with 'normal'");
  }
  if (!IsInexact(type)) spec.high = 2;
  RETURN_IF_ERROR(ReadBound(json, "low", type, spec.low));
  RETURN_IF_ERROR(ReadBound(json, "high", type, spec.high));
  RETURN_IF_ERROR(ReadBound(json, "stddev", type, spec.stddev));
  if (spec.low >= spec.high) {
    return json.Error("'low' is ", spec.low, " and must be below 'high', which is ", spec.high);
  }
  if (spec.stddev < 0) return json.Error("'stddev' is ", spec.stddev, " and cannot be negative");
  if (json.Find("seed")) {
    ASSIGN_OR_RETURN(spec.seed, json.GetInt("seed", Json::kMin));
  } else {
    constexpr uint64_t kFnvPrime = 0x100000001b3;
    for (char c : input_name) spec.seed = (spec.seed ^ static_cast<uint8_t>(c)) * kFnvPrime;
  }
  return spec;
}

}  // namespace tpusim
