#include "sim/scenario/program_reader.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/import/hlo/parser.h"
#include "runtime/passes/pipeline.h"

namespace tpusim {
namespace {

template <class T>
absl::StatusOr<AttributeValue> AsAttribute(absl::StatusOr<T> value) {
  if (!value.ok()) return value.status();
  return AttributeValue(std::in_place_type<T>, *std::move(value));
}

absl::StatusOr<Ints> ReadOneOrMoreInts(const Json& json) {
  if (json.is_list()) return json.AsInts();
  ASSIGN_OR_RETURN(const int64_t one, json.AsInt());
  return Ints{one};
}

absl::StatusOr<std::vector<Ints>> ReadIntLists(const Json& json) {
  ASSIGN_OR_RETURN(const std::vector<Json> items, json.Items());
  std::vector<Ints> lists;
  for (const Json& item : items) {
    ASSIGN_OR_RETURN(lists.emplace_back(), item.AsInts());
  }
  return lists;
}

absl::StatusOr<Tensor> ReadConstant(const Json& op, const Json& value, TensorReader& tensors) {
  std::optional<DType> type;
  if (const std::optional<Json> stated = op.Find("dtype")) {
    ASSIGN_OR_RETURN(type, ReadType(*stated));
  }
  ASSIGN_OR_RETURN(Block block, tensors.Read(value, type));
  return std::move(block.tensor);
}

absl::StatusOr<AttributeValue> ReadAttribute(const Json& op, const Json& json, AttributeKind kind,
                                             TensorReader& tensors) {
  switch (kind) {
    case AttributeKind::kBool:
      return AsAttribute(json.AsBool());
    case AttributeKind::kInt:
      return AsAttribute(json.AsInt());
    case AttributeKind::kNumber:
      return AsAttribute(json.AsNumber());
    case AttributeKind::kString:
      return AsAttribute(json.AsString());
    case AttributeKind::kType:
      return AsAttribute(ReadType(json));
    case AttributeKind::kInts:
      return AsAttribute(ReadOneOrMoreInts(json));
    case AttributeKind::kIntLists:
      return AsAttribute(ReadIntLists(json));
    case AttributeKind::kTensor:
      break;
  }
  return AsAttribute(ReadConstant(op, json, tensors));
}

absl::Status ReadOperands(const Json& json, NamedOp& op) {
  ASSIGN_OR_RETURN(const std::vector<Json> items, json.Items());
  for (const Json& item : items) {
    if (item.is_string()) {
      op.inputs.emplace_back(*item.AsString());
    } else if (const std::optional<Number> number = NumberIn(item.raw())) {
      op.inputs.emplace_back(*number);
    } else {
      return item.Expected("a name or a number");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<NamedOp> ReadOp(const Json& unnamed, TensorReader& tensors) {
  NamedOp op;
  ASSIGN_OR_RETURN(op.name, unnamed.GetString("name"));
  const Json json = unnamed.Named(op.name);
  ASSIGN_OR_RETURN(op.op, json.GetString("op"));
  ASSIGN_OR_RETURN(const std::vector<AttributeSpec> specs, At(json.path(), AttributesOf(op.op)));
  std::vector<std::string> keys = {"name", "op", "inputs"};
  for (const AttributeSpec& spec : specs) keys.emplace_back(spec.name);
  RETURN_IF_ERROR(json.CheckKeys(keys));
  if (const std::optional<Json> inputs = json.Find("inputs")) {
    RETURN_IF_ERROR(ReadOperands(*inputs, op));
  }
  for (const AttributeSpec& spec : specs) {
    if (!spec.required && !json.Find(spec.name)) continue;
    ASSIGN_OR_RETURN(const Json value, json.Get(spec.name));
    ASSIGN_OR_RETURN(op.attributes[std::string(spec.name)],
                     ReadAttribute(json, value, spec.kind, tensors));
  }
  return op;
}

double ParameterElements(const HloFile& file) {
  double elements = 0;
  for (Value parameter : file.module.entry->parameters) {
    elements += static_cast<double>(parameter.shape().elements());
  }
  return elements;
}

absl::StatusOr<HloFile> ReadHloFile(const std::string& name, const ReadOptions& options,
                                    TensorReader& tensors) {
  if (options.parsed.contains(name)) return options.parsed.at(name);
  ASSIGN_OR_RETURN(const std::string path, tensors.Locate(name));
  const auto given = options.texts.find(name);
  ASSIGN_OR_RETURN(Module module, given == options.texts.end()
                                      ? LoadHlo(path, options)
                                      : ParseHlo(given->second, path, options));
  return HloFile{path, std::move(module)};
}

absl::StatusOr<std::vector<HloFile>> ReadHloFiles(const Json& json, const ReadOptions& options,
                                                  TensorReader& tensors) {
  const std::vector<Json> items = json.is_list() ? *json.Items() : std::vector{json};
  if (items.empty()) return json.Error("the list of files is empty");
  std::vector<HloFile> files;
  for (const Json& item : items) {
    ASSIGN_OR_RETURN(const std::string name, item.AsString());
    ASSIGN_OR_RETURN(files.emplace_back(), At(item.path(), ReadHloFile(name, options, tensors)));
  }
  return files;
}

absl::Status PairWithSharded(const Json& json, const ReadOptions& options, TensorReader& tensors,
                             std::vector<HloFile>& files) {
  ASSIGN_OR_RETURN(const std::vector<HloFile> sharded, ReadHloFiles(json, options, tensors));
  if (sharded.size() != files.size()) return json.Error("it needs one file for each in 'hlo'");
  for (size_t i = 0; i < files.size(); ++i) {
    if (!std::ranges::equal(files[i].module.entry->parameters, sharded[i].module.entry->parameters,
                            {}, &Value::rank, &Value::rank)) {
      return json.Error(sharded[i].path, " does not take shards of what ", files[i].path, " takes");
    }
    files[i].sharded = sharded[i].module;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> NamesIn(const Json& list) {
  ASSIGN_OR_RETURN(const std::vector<Json> items, list.Items());
  std::vector<std::string> names;
  for (const Json& item : items) {
    ASSIGN_OR_RETURN(names.emplace_back(),
                     item.is_string() ? item.AsString() : item.GetString("name"));
  }
  return names;
}

absl::StatusOr<Placeholders> ReadGraph(const Json& root, const Json& file,
                                       const ReadOptions& options, TensorReader& tensors,
                                       Scenario& scenario) {
  std::vector<std::string> inputs;
  if (const std::optional<Json> list = root.Find("inputs")) {
    ASSIGN_OR_RETURN(inputs, NamesIn(*list));
  }
  ASSIGN_OR_RETURN(const Json list, root.Get("outputs"));
  ASSIGN_OR_RETURN(const std::vector<std::string> outputs, NamesIn(list));
  ASSIGN_OR_RETURN(const std::string name, file.AsString());
  ASSIGN_OR_RETURN(const std::string path, At(file.path(), tensors.Locate(name)));
  ASSIGN_OR_RETURN(const Json json,
                   At(file.path(), Json::Load(path, {.max_memory = options.max_memory})));
  ASSIGN_OR_RETURN(GraphDef graph, At(path, ReadGraphDef(json, inputs, outputs)));
  scenario.ops = std::move(graph.ops);
  Placeholders placeholders;
  for (const Placeholder& fed : graph.placeholders) placeholders[fed.name] = fed;
  return placeholders;
}

// "%x.1" is "x".
absl::string_view PlainName(absl::string_view name) {
  name = absl::StripPrefix(name, "%");
  const size_t last = name.find_last_not_of("0123456789");
  const bool numbered = last < name.size() - 1 && name[last] == '.';
  return numbered ? name.substr(0, last) : name;
}

// Empty unless each name is that of a parameter of its own.
Ints BindByName(const std::vector<std::string>& names, const Module& module) {
  constexpr int64_t kAmbiguous = -1;
  absl::flat_hash_map<absl::string_view, int64_t> parameters;
  for (int64_t i = 0; i < std::ssize(module.entry->parameters); ++i) {
    const std::shared_ptr<const Origin>& origin = module.entry->parameters[i]->origin;
    if (!origin) continue;
    for (absl::string_view name : {absl::string_view(origin->name), PlainName(origin->name)}) {
      int64_t& index = parameters.try_emplace(name, i).first->second;
      if (index != i) index = kAmbiguous;
    }
  }
  Ints binding;
  std::vector<bool> taken(module.entry->parameters.size());
  for (const std::string& name : names) {
    auto found = parameters.find(absl::StripPrefix(name, "%"));
    if (found == parameters.end()) found = parameters.find(PlainName(name));
    if (found == parameters.end() || found->second == kAmbiguous || taken[found->second]) return {};
    taken[found->second] = true;
    binding.push_back(found->second);
  }
  return binding;
}

}  // namespace

absl::StatusOr<Module> ParseHlo(absl::string_view text, const std::string& path,
                                const ReadOptions& options, bool partition) {
  text = WithoutByteOrderMark(text);
  const bool is_converted = options.convert_stablehlo && IsStableHlo(text);
  std::string converted;
  if (is_converted) {
    ASSIGN_OR_RETURN(converted, At(path, options.convert_stablehlo(text, partition)));
  }
  absl::StatusOr<Module> module = ImportHlo(is_converted ? converted : text, options.shapes_only);
  REQUIRE(module.ok(), path, is_converted ? ", as HLO:" : ":", module.status().message());
  return module;
}

absl::StatusOr<Module> LoadHlo(const std::string& path, const ReadOptions& options,
                               bool partition) {
  ASSIGN_OR_RETURN(const Bytes text, ReadTextBytes(path));
  return ParseHlo(text.view(), path, options, partition);
}

absl::StatusOr<Placeholders> ReadProgram(const Json& root, const ReadOptions& options,
                                         TensorReader& tensors, Scenario& scenario) {
  if (!root.Find("program")) return Placeholders{};
  ASSIGN_OR_RETURN(const Json json, root.Get("program"));
  if (json.is_list()) {
    ASSIGN_OR_RETURN(const std::vector<Json> items, json.Items());
    for (const Json& item : items) {
      ASSIGN_OR_RETURN(scenario.ops.emplace_back(), ReadOp(item, tensors));
    }
    return Placeholders{};
  }
  if (!json.is_object())
    return json.Expected(R"(a list of ops, {"hlo": ...} or {"graph_def": ...})");
  RETURN_IF_ERROR(json.CheckKeys({"hlo", "sharded_hlo", "graph_def"}));
  const std::optional<Json> hlo = json.Find("hlo");
  if (hlo.has_value() == json.Find("graph_def").has_value()) {
    return json.Error("give either 'hlo' or 'graph_def'");
  }
  if (hlo) {
    ASSIGN_OR_RETURN(scenario.hlo_files, ReadHloFiles(*hlo, options, tensors));
    if (const std::optional<Json> sharded = json.Find("sharded_hlo")) {
      RETURN_IF_ERROR(PairWithSharded(*sharded, options, tensors, scenario.hlo_files));
    }
    std::ranges::stable_sort(scenario.hlo_files, {}, ParameterElements);
    return Placeholders{};
  }
  ASSIGN_OR_RETURN(const Json file, json.Get("graph_def"));
  return ReadGraph(root, file, options, tensors, scenario);
}

absl::StatusOr<Ints> BindInputs(const std::vector<std::string>& names, const Scenario& scenario) {
  const Ints in_order = Sequence(std::ssize(names));
  Ints agreed = in_order;
  for (const HloFile& file : scenario.hlo_files) {
    const Values& parameters = file.module.entry->parameters;
    REQUIRE(names.size() <= parameters.size(), "inputs: there are ", names.size(), ", but ",
            file.path, " has ", Plural(std::ssize(parameters), "parameter"));
    Ints binding = BindByName(names, file.module);
    if (binding.empty()) binding = in_order;
    if (!names.empty() && std::ranges::max(binding) >= std::ssize(names)) {
      const int64_t unbound = Complement(std::ssize(names), binding)[0];
      return Invalid("inputs: they bind by name, and none is for parameter ", unbound, ", ",
                     parameters[unbound]->Describe(), ", of ", file.path);
    }
    REQUIRE(&file == scenario.hlo_files.data() || binding == agreed,
            "inputs: they bind to the parameters of ", file.path,
            " in another order than to those of ", scenario.hlo_files[0].path);
    agreed = std::move(binding);
  }
  return agreed;
}

}  // namespace tpusim
