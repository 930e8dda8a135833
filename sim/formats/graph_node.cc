#include "sim/formats/graph_node.h"

#include <set>

#include "absl/strings/str_split.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

using NamedAttributes = std::map<std::string, AttributeValue>;
using Names = std::vector<std::string>;

constexpr int kAllOthers = -1;

// Attributes that change no value: those that repeat the inputs' types, number or shape, hints for
// gradients and devices, and those that only make TensorFlow refuse or allow more.
bool IsHarmless(const std::string& attribute) {
  static const std::set<std::string> harmless = absl::StrSplit(
      "T Ta Tb TI Taxis Tidx Tindices Tk Tmultiples Tpaddings Tparams Tperm Tshape Tdim SrcT Index "
      "index_type dtype N split_count shape grad_a grad_b grad_x grad_y message use_cudnn_on_gpu "
      "sorted validate_indices incompatible_shape_error",
      ' ');
  return attribute.starts_with('_') || harmless.contains(attribute);
}

class Translator;

// How a graph op maps onto a named op.
struct Rule {
  std::string op;  // The named op.
  int tensors;     // The first inputs, which stay inputs.
  // The named attributes that the remaining inputs, all constants, give.
  Names constants = {};
  // The node's attributes to take, each as (its name, the named attribute).
  std::vector<std::pair<std::string, std::string>> attributes = {};
  // Where that is not all: takes the op as the rule makes it, and emits what the node needs.
  absl::Status (Translator::*finish)(NamedOp) = nullptr;
};

class Translator {
 public:
  Translator(const Graph& graph, const GraphNode& node) : graph_(graph), node_(node) {}

  absl::StatusOr<NodeTranslation> Run() {
    ASSIGN_OR_RETURN(const Rule* rule, FindRule());
    ASSIGN_OR_RETURN(NamedOp op, Apply(*rule));
    RETURN_IF_ERROR((this->*(rule->finish ? rule->finish : &Translator::Finish))(std::move(op)));
    RETURN_IF_ERROR(CheckAllAttributesRead());
    return std::move(result_);
  }

 private:
  static std::map<std::string, Rule> Rules();

  absl::StatusOr<const Rule*> FindRule() const {
    static const std::map<std::string, Rule> rules = Rules();
    if (const auto rule = rules.find(node_.op); rule != rules.end()) return &rule->second;
    if (node_.op == "Placeholder") return node_.json.Error("no input feeds this placeholder");
    const bool needs_freezing = node_.op == "ReadVariableOp" || node_.op == "VariableV2" ||
                                node_.op.ends_with("PartitionedCall");
    return node_.json.Error("the op ", Quoted(node_.op), " is not supported; ",
                            needs_freezing
                                ? "freeze the graph with convert_variables_to_constants_v2"
                                : "export the function as HLO instead");
  }

  absl::Status CheckAllAttributesRead() const {
    const std::optional<Json> attributes = node_.json.Find("attr");
    if (!attributes) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto members, attributes->Members());
    for (const auto& [name, value] : members) {
      if (read_.contains(name) || IsHarmless(name)) continue;
      return value.Error("this attribute of ", node_.op,
                         " is not supported; export the function as HLO instead");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<NamedOp> Apply(const Rule& rule) {
    const auto constants = std::ssize(rule.constants);
    const int64_t tensors = rule.tensors == kAllOthers
                                ? std::max<int64_t>(std::ssize(node_.inputs) - constants, 1)
                                : rule.tensors;
    if (std::ssize(node_.inputs) != tensors + constants) {
      return node_.json.Error(node_.op, " takes ", Plural(tensors + constants, "input"), ", not ",
                              node_.inputs.size());
    }
    result_.uses.assign(node_.inputs.begin(), node_.inputs.begin() + tensors);
    NamedOp op{node_.name, rule.op, {result_.uses.begin(), result_.uses.end()}};
    ASSIGN_OR_RETURN(const std::vector<AttributeSpec> specs, AttributesOf(rule.op));
    const auto kind = [&](const std::string& name) {
      return std::ranges::find(specs, name, &AttributeSpec::name)->kind;
    };
    for (int i = 0; i < constants; ++i) {
      const std::string& name = rule.constants[i];
      if (name.empty()) continue;
      ASSIGN_OR_RETURN(op.attributes[name], ConstantInput(tensors + i, kind(name)));
    }
    for (const auto& [from, to] : rule.attributes) {
      ASSIGN_OR_RETURN(std::optional<AttributeValue> value, ReadAttribute(from, kind(to)));
      if (value) op.attributes[to] = *std::move(value);
    }
    return op;
  }

  // Nothing if the node leaves the attribute to its default.
  absl::StatusOr<std::optional<AttributeValue>> ReadAttribute(const std::string& name,
                                                              AttributeKind kind) {
    using enum AttributeKind;
    const char* field = kind == kBool     ? "b"
                        : kind == kInt    ? "i"
                        : kind == kString ? "s"
                        : kind == kType   ? "type"
                                          : "list";
    const std::optional<Json> attributes = node_.json.Find("attr");
    const std::optional<Json> stated = attributes ? attributes->Find(name) : std::nullopt;
    if (!stated) return std::nullopt;
    read_.insert(name);
    RETURN_IF_ERROR(stated->CheckKeys({field}));
    const std::optional<Json> json = stated->Find(field);
    if (!json) return std::nullopt;
    AttributeValue value;
    if (kind == kBool) {
      ASSIGN_OR_RETURN(value, json->AsBool());
    } else if (kind == kInt) {
      ASSIGN_OR_RETURN(value, proto::ReadInt(*json));
    } else if (kind == kString) {
      ASSIGN_OR_RETURN(value, proto::ReadBytes(*json));
    } else if (kind == kType) {
      ASSIGN_OR_RETURN(value, proto::ReadType(*json));
    } else {
      RETURN_IF_ERROR(json->CheckKeys({"i"}));
      ASSIGN_OR_RETURN(const std::vector<Json> items, proto::Repeated(*json, "i"));
      if (items.empty()) return std::nullopt;
      Ints& list = value.emplace<Ints>();
      for (const Json& item : items) {
        ASSIGN_OR_RETURN(list.emplace_back(), proto::ReadInt(item));
      }
    }
    return value;
  }

  template <class T>
  absl::StatusOr<T> Attribute(const std::string& name, T otherwise) {
    const auto kind = static_cast<AttributeKind>(AttributeValue(otherwise).index());
    ASSIGN_OR_RETURN(const std::optional<AttributeValue> value, ReadAttribute(name, kind));
    return value ? std::get<T>(*value) : otherwise;
  }

  static absl::StatusOr<proto::TensorValue> ValueOf(const GraphNode& constant) {
    const std::optional<Json> tensor = constant.Attribute("value", "tensor");
    if (!tensor) return constant.json.Error("needs the attribute value");
    return proto::TensorValue::Read(*tensor);
  }

  // The constant behind an input, looking through Identity nodes.
  absl::StatusOr<proto::TensorValue> Constant(int64_t input) const {
    std::string source = node_.inputs[input];
    for (int hops = 0; hops < kMaxNesting; ++hops) {
      ASSIGN_OR_RETURN(const GraphNode* node, At(node_.json.path(), graph_.Find(source)));
      if (node->op == "Const" && !node->fed) return ValueOf(*node);
      if (node->op != "Identity" || node->inputs.empty() || node->fed) break;
      source = node->inputs[0];
    }
    return node_.json.Error("input ", input, " of ", node_.op, ", ", Quoted(node_.inputs[input]),
                            ", must be a constant");
  }

  absl::StatusOr<AttributeValue> ConstantInput(int64_t input, AttributeKind kind) const {
    using enum AttributeKind;
    ASSIGN_OR_RETURN(const proto::TensorValue value, Constant(input));
    const Shape& shape = value.shape;
    const bool suits = kind == kIntLists ? shape.rank() == 2 && shape.dims[0] <= kMaxReplicas
                       : kind == kInts   ? shape.rank() <= 1
                                         : shape.elements() == 1;
    if (!suits || shape.elements() > 2 * kMaxReplicas ||
        (kind != kNumber && !IsInteger(shape.type))) {
      return node_.json.Error("input ", input, " of ", node_.op, " cannot be ", shape.ToString());
    }
    if (kind == kNumber) return AttributeValue(value.at(0));
    if (kind == kInt) return ToInt(value.at(0));
    std::vector<Ints> rows(kind == kInts ? 1 : shape.dims[0]);
    for (int64_t i = 0; i < shape.elements(); ++i) {
      rows[i * std::ssize(rows) / shape.elements()].push_back(ToInt(value.at(i)));
    }
    return kind == kInts ? AttributeValue(rows[0]) : AttributeValue(rows);
  }

  // Emits an op on the way to the node's result, and returns its name.
  std::string Emit(NamedOp op) {
    op.name = absl::StrCat(node_.name, "#", result_.ops.size() + 1);
    return result_.ops.emplace_back(std::move(op)).name;
  }

  std::string Emit(std::string op, const Names& inputs, NamedAttributes attributes = {}) {
    return Emit({"", std::move(op), {inputs.begin(), inputs.end()}, std::move(attributes)});
  }

  absl::Status Finish(NamedOp op) {
    result_.ops.push_back(std::move(op));
    return absl::OkStatus();
  }

  absl::Status FinishWith(std::string op, const Names& inputs, NamedAttributes attributes = {}) {
    return Finish(
        {node_.name, std::move(op), {inputs.begin(), inputs.end()}, std::move(attributes)});
  }

  // A short list of values is padded when the program runs, where its size counts against the limit
  // on memory.
  absl::Status FinishConst(NamedOp op) {
    ASSIGN_OR_RETURN(const proto::TensorValue value, ValueOf(node_));
    read_.insert("value");
    const int64_t missing = value.shape.elements() - value.stated.elements();
    op.attributes["value"] = missing == 0 ? value.stated.Alias(value.shape) : value.stated;
    if (missing == 0) return Finish(std::move(op));
    const std::string flat = Emit("Pad", {Emit(std::move(op))},
                                  {{"paddings", std::vector<Ints>{{0, missing}}},
                                   {"constant_value", value.at(value.stated.elements())}});
    return FinishWith("Reshape", {flat}, {{"shape", Join({value.shape.dims})}});
  }

  absl::Status FinishCast(NamedOp op) {
    ASSIGN_OR_RETURN(const bool truncates, Attribute("Truncate", false));
    if (truncates) return node_.json.Error("Truncate is not supported: a Cast rounds to nearest");
    return Finish(std::move(op));
  }

  // TensorFlow converts the operands to the result's type, and multiplies in that.
  absl::Status FinishBatchMatMul(NamedOp op) {
    ASSIGN_OR_RETURN(const auto type, ReadAttribute("Tout", AttributeKind::kType));
    for (size_t i = 0; type && i < op.inputs.size(); ++i) {
      op.inputs[i] = Emit("Cast", {node_.inputs[i]}, {{"dtype", *type}});
    }
    return Finish(std::move(op));
  }

  absl::Status FinishIdentityN(NamedOp op) {
    for (size_t i = 1; i < op.inputs.size(); ++i) {
      result_.ops.push_back({absl::StrCat(node_.name, ":", i), op.op, {op.inputs[i]}});
    }
    op.inputs.resize(1);
    return Finish(std::move(op));
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the table fixes the signature.
  absl::Status FinishAddN(NamedOp) {
    std::string sum = node_.inputs[0];
    for (size_t i = 1; i < node_.inputs.size(); ++i) sum = Emit("Add", {sum, node_.inputs[i]});
    return FinishWith("Identity", {sum});
  }

  // The first Concat has its axis in front.
  absl::Status FinishConcatV1(NamedOp op) {
    ASSIGN_OR_RETURN(op.attributes["axis"], ConstantInput(0, AttributeKind::kInt));
    op.inputs.erase(op.inputs.begin());
    return Finish(std::move(op));
  }

  // Runs an op that lines its inputs up at the first dimension. With the dimensions reversed, that
  // is NumPy's broadcasting.
  absl::Status FinishReversed(const std::string& op, Names inputs) {
    for (std::string& input : inputs) input = Emit("Transpose", {input});
    return FinishWith("Transpose", {Emit(op, inputs)});
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the table fixes the signature.
  absl::Status FinishSelectV1(NamedOp op) { return FinishReversed(op.op, node_.inputs); }

  absl::StatusOr<bool> ChannelsFirst() {
    ASSIGN_OR_RETURN(const auto format, Attribute<std::string>("data_format", "NHWC"));
    if (format == "NHWC" || format == "NCHW") return format == "NCHW";
    return node_.json.Error("data_format must be NHWC or NCHW, not ", Quoted(format));
  }

  absl::Status FinishBiasAdd(NamedOp op) {
    ASSIGN_OR_RETURN(const bool channels_first, ChannelsFirst());
    if (!channels_first) return Finish(std::move(op));
    return FinishReversed(op.op, {node_.inputs[0], Emit("ExpandDims", {node_.inputs[1]})});
  }

  // A graph lists strides and the like for all four dimensions, in the data's order.
  absl::Status FinishImageOp(NamedOp op) {
    ASSIGN_OR_RETURN(const bool channels_first, ChannelsFirst());
    const Ints to_nhwc = channels_first ? Ints{0, 2, 3, 1} : Sequence(4);
    for (auto& [name, value] : op.attributes) {
      auto* list = std::get_if<Ints>(&value);
      if (list == nullptr) continue;
      if (list->size() != 4 || Pick(*list, {to_nhwc[0], to_nhwc[3]}) != Ints{1, 1}) {
        return node_.json.Error(name, " ", ListText(*list),
                                " needs four entries, with 1 for the batch and the channels");
      }
      *list = Pick(*list, {to_nhwc[1], to_nhwc[2]});
    }
    std::string image = node_.inputs[0];
    ASSIGN_OR_RETURN(const Ints pads, Attribute<Ints>("explicit_paddings", {}));
    if (!pads.empty()) {
      ASSIGN_OR_RETURN(const auto padding, Attribute<std::string>("padding", ""));
      if (op.op != "Conv2D" || padding != "EXPLICIT" || pads.size() != 8) {
        return node_.json.Error(
            "explicit_paddings needs eight entries, and a Conv2D whose padding is EXPLICIT");
      }
      std::vector<Ints> pairs;
      for (size_t i = 0; i < pads.size(); i += 2) pairs.push_back({pads[i], pads[i + 1]});
      image = Emit("Pad", {image}, {{"paddings", pairs}});
      op.attributes["padding"] = std::string("VALID");
    }
    op.inputs[0] = channels_first ? Emit("Transpose", {image}, {{"perm", to_nhwc}}) : image;
    if (!channels_first) return Finish(std::move(op));
    return FinishWith("Transpose", {Emit(std::move(op))}, {{"perm", InversePermutation(to_nhwc)}});
  }

  absl::Status FinishArgMax(NamedOp op) {
    ASSIGN_OR_RETURN(const DType type, Attribute("output_type", DType::kS64));
    return FinishWith("Cast", {Emit(std::move(op))}, {{"dtype", type}});
  }

  absl::Status FinishOneHot(NamedOp op) {
    result_.uses = node_.inputs;
    const std::string hot = Emit("Cast", {Emit(std::move(op))}, {{"dtype", DType::kPred}});
    return FinishWith("Select", {hot, node_.inputs[2], node_.inputs[3]});
  }

  absl::Status FinishGather(NamedOp op) {
    ASSIGN_OR_RETURN(const int64_t batch_dims, Attribute<int64_t>("batch_dims", 0));
    if (batch_dims != 0) return node_.json.Error("batch_dims must be 0, not ", batch_dims);
    return Finish(std::move(op));
  }

  absl::Status FinishTopK(NamedOp op) {
    ASSIGN_OR_RETURN(const DType type, Attribute("index_type", DType::kS32));
    if (type == DType::kS32) return Finish(std::move(op));
    const std::string top = Emit(std::move(op));
    result_.ops.push_back({node_.name + ":1", "Cast", {top + ":1"}, {{"dtype", type}}});
    return FinishWith("Identity", {top});
  }

  absl::Status FinishFill(NamedOp op) {
    ASSIGN_OR_RETURN(op.attributes["multiples"], ConstantInput(0, AttributeKind::kInts));
    const Ints ones(std::get<Ints>(op.attributes["multiples"]).size(), 1);
    op.inputs = {Emit("Reshape", {node_.inputs[1]}, {{"shape", ones}})};
    return Finish(std::move(op));
  }

  // tf.shape(x)[axis] is a real size.
  absl::Status FinishStridedSlice(NamedOp op) {
    ASSIGN_OR_RETURN(const GraphNode* shape, At(node_.json.path(), graph_.Find(node_.inputs[0])));
    if (shape->op != "Shape" || shape->fed) return Finish(std::move(op));
    ASSIGN_OR_RETURN(const int64_t shrink, Attribute<int64_t>("shrink_axis_mask", 0));
    ASSIGN_OR_RETURN(const int64_t ellipsis, Attribute<int64_t>("ellipsis_mask", 0));
    ASSIGN_OR_RETURN(const int64_t new_axis, Attribute<int64_t>("new_axis_mask", 0));
    if (shape->inputs.size() != 1 || shrink != 1 || ellipsis != 0 || new_axis != 0) {
      return node_.json.Error("of tf.shape(x), only one entry at a time can be taken");
    }
    ASSIGN_OR_RETURN(const AttributeValue axis, ConstantInput(1, AttributeKind::kInt));
    ASSIGN_OR_RETURN(const DType type, Attribute("T", DType::kS32));
    result_.uses = shape->inputs;
    return FinishWith("Cast", {Emit("DimSize", shape->inputs, {{"axis", axis}})},
                      {{"dtype", type}});
  }

  absl::Status FinishReduceScatter(NamedOp op) {
    ASSIGN_OR_RETURN(const auto combiner, Attribute<std::string>("reduce_op", "Add"));
    if (combiner != "Add") return node_.json.Error("reduce_op must be Add, not ", Quoted(combiner));
    return Finish(std::move(op));
  }

  const Graph& graph_;
  const GraphNode& node_;
  std::set<std::string> read_;  // The attributes that have had their effect.
  NodeTranslation result_;
};

std::map<std::string, Rule> Translator::Rules() {
  using T = Translator;
  const auto same = [](const Names& names) {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (const std::string& name : names) pairs.emplace_back(name, name);
    return pairs;
  };
  const auto pool = same({"ksize", "strides", "padding"});
  std::map<std::string, Rule> rules{
      {"Const", {"Const", 0, {}, {}, &T::FinishConst}},
      {"Cast", {"Cast", 1, {}, {{"DstT", "dtype"}}, &T::FinishCast}},
      {"IdentityN", {"Identity", kAllOthers, {}, {}, &T::FinishIdentityN}},
      {"AddV2", {"Add", 2}},
      {"AddN", {"Add", kAllOthers, {}, {}, &T::FinishAddN}},
      {"BiasAdd", {"Add", 2, {}, {}, &T::FinishBiasAdd}},
      {"RealDiv", {"Div", 2}},
      {"Select", {"Select", 3, {}, {}, &T::FinishSelectV1}},
      {"SelectV2", {"Select", 3}},
      {"Pad", {"Pad", 1, {"paddings"}}},
      {"PadV2", {"Pad", 1, {"paddings", "constant_value"}}},
      {"MirrorPad", {"MirrorPad", 1, {"paddings"}, same({"mode"})}},
      {"Pack", {"Pack", kAllOthers, {}, same({"axis"})}},
      {"Unpack", {"Unpack", 1, {}, same({"axis", "num"})}},
      {"Concat", {"Concat", kAllOthers, {}, {}, &T::FinishConcatV1}},
      {"ConcatV2", {"Concat", kAllOthers, {"axis"}}},
      {"ExpandDims", {"ExpandDims", 1, {"axis"}}},
      {"Squeeze", {"Squeeze", 1, {}, {{"squeeze_dims", "axis"}}}},
      {"ReverseV2", {"Reverse", 1, {"axis"}}},
      {"Slice", {"Slice", 1, {"begin", "size"}}},
      {"Reshape", {"Reshape", 1, {"shape"}}},
      {"Transpose", {"Transpose", 1, {"perm"}}},
      {"Tile", {"Tile", 1, {"multiples"}}},
      {"Fill", {"Tile", 2, {}, {}, &T::FinishFill}},
      {"Gather", {"Gather", 2}},
      {"GatherV2", {"Gather", 2, {"axis"}, {}, &T::FinishGather}},
      {"OneHot", {"OneHot", 1, {"depth", "", ""}, same({"axis"}), &T::FinishOneHot}},
      {"StridedSlice",
       {"StridedSlice",
        1,
        {"begin", "end", "strides"},
        same({"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}),
        &T::FinishStridedSlice}},
      {"ArgMax", {"ArgMax", 1, {"axis"}, {}, &T::FinishArgMax}},
      {"Cumsum", {"Cumsum", 1, {"axis"}, same({"exclusive", "reverse"})}},
      {"XlaSort", {"Sort", 1}},
      {"TopK", {"TopK", 1, {}, same({"k"})}},
      {"TopKV2", {"TopK", 1, {"k"}, {}, &T::FinishTopK}},
      {"MatMul", {"MatMul", 2, {}, same({"transpose_a", "transpose_b"})}},
      {"Einsum", {"Einsum", kAllOthers, {}, same({"equation"})}},
      {"Conv2D", {"Conv2D", 2, {}, same({"strides", "dilations", "padding"}), &T::FinishImageOp}},
      {"MaxPool", {"MaxPool", 1, {}, pool, &T::FinishImageOp}},
      {"MaxPoolV2", {"MaxPool", 1, {"ksize", "strides"}, same({"padding"}), &T::FinishImageOp}},
      {"AvgPool", {"AvgPool", 1, {}, pool, &T::FinishImageOp}},
      {"CrossReplicaSum", {"CrossReplicaSum", 1, {"groups"}}},
      {"AllToAll",
       {"AllToAll",
        1,
        {"groups"},
        {{"split_dimension", "split_axis"}, {"concat_dimension", "concat_axis"}}}},
      {"XlaReduceScatter", {"ReduceScatter", 1, {"groups", "axis"}, {}, &T::FinishReduceScatter}},
      {"CollectivePermute", {"CollectivePermute", 1, {"pairs"}}},
      {"XlaReplicaId", {"ReplicaId", 0}},
  };
  for (const char* op :
       {"Identity", "Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault"}) {
    rules[op] = {"Identity", 1};
  }
  for (const char* op : {"Neg", "Abs", "Exp", "Log", "Sqrt", "Rsqrt", "Square", "Tanh", "Sigmoid",
                         "Relu", "Erf", "Floor", "LogicalNot", "Softmax", "LogSoftmax"}) {
    rules[op] = {op, 1};
  }
  for (const char* op :
       {"Add", "Sub", "Mul", "Div", "TruncateDiv", "Maximum", "Minimum", "Pow", "Equal", "NotEqual",
        "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr"}) {
    rules[op] = {op, 2};
  }
  for (const char* op : {"Sum", "Mean", "Max", "Min", "Prod"})
    rules[op] = {op, 1, {"axis"}, same({"keep_dims"})};
  rules["Any"] = rules["Max"];
  rules["All"] = rules["Min"];
  for (const char* op : {"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"}) {
    rules[op] = {"MatMul",
                 2,
                 {},
                 {{"adj_x", "transpose_a"}, {"adj_y", "transpose_b"}},
                 &T::FinishBatchMatMul};
  }
  return rules;
}

}  // namespace

std::optional<Json> GraphNode::Attribute(absl::string_view attribute,
                                         absl::string_view field) const {
  std::optional<Json> found = json;
  for (absl::string_view key : {absl::string_view("attr"), attribute, field}) {
    if (found) found = found->Find(key);
  }
  return found;
}

absl::StatusOr<const GraphNode*> Graph::Find(const std::string& tensor) const {
  for (const std::string& name : {tensor, tensor.substr(0, tensor.rfind(':'))}) {
    if (const auto node = nodes.find(name); node != nodes.end()) return &node->second;
  }
  Names known;
  for (const auto& entry : nodes) known.push_back(entry.first);
  return Invalid("the graph has no node ", Quoted(tensor), Suggestion(tensor, known));
}

absl::StatusOr<NodeTranslation> TranslateNode(const Graph& graph, const GraphNode& node) {
  return Translator(graph, node).Run();
}

}  // namespace tpusim
