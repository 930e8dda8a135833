#include "ops/import/named/named_ops.h"

#include "absl/strings/numbers.h"
#include "ops/base/text.h"
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

absl::StatusOr<const NamedOpDef*> FindOp(absl::string_view name) {
  static const auto table = [] {
    std::map<absl::string_view, NamedOpDef> by_name;
    for (const NamedOpDefs& family :
         {NamedCollectiveOps(), NamedElementwiseOps(), NamedPadOps(), NamedProductOps(),
          NamedReductionOps(), NamedShapeOps(), NamedWindowOps()}) {
      for (const NamedOpDef& def : family) by_name.emplace(def.name, def);
    }
    return by_name;
  }();
  if (const auto found = table.find(name); found != table.end()) return &found->second;
  std::vector<std::string> known;
  for (const auto& entry : table) known.emplace_back(entry.first);
  return Invalid("unknown op ", Quoted(name), Suggestion(name, known));
}

absl::Status CheckAttributes(const NamedOp& op, const NamedOpDef& def) {
  for (const auto& [name, value] : op.attributes) {
    const auto spec = std::ranges::find(def.attributes, name, &AttributeSpec::name);
    REQUIRE(spec != def.attributes.end(), "unknown attribute ", Quoted(name));
    REQUIRE(value.index() == static_cast<size_t>(spec->kind), name, " is of the wrong kind");
  }
  for (const AttributeSpec& spec : def.attributes) {
    REQUIRE(!spec.required || op.attributes.contains(std::string(spec.name)),
            "needs the attribute ", spec.name);
  }
  return absl::OkStatus();
}

absl::Status CheckType(Accepts accepts, DType type) {
  REQUIRE(accepts != Accepts::kNumbers || type != DType::kPred, "takes numbers, not pred");
  REQUIRE(accepts != Accepts::kFloats || IsInexact(type), "takes floats, not ", TypeName(type));
  REQUIRE(accepts != Accepts::kPreds || type == DType::kPred, "takes pred, not ", TypeName(type));
  return absl::OkStatus();
}

// An input or an op.
struct Node {
  Origin origin;
  const NamedOp* op = nullptr;
  int64_t wanted_results = 1;
  Values results;
  enum class State : uint8_t { kWaiting, kOpen, kLowered } state = State::kWaiting;
};

// What "top:1" stands for.
struct Reference {
  Node* node;
  int64_t index;
};

class ProgramLowering {
 public:
  explicit ProgramLowering(int64_t replicas) : everyone_({Sequence(replicas)}) {}

  absl::StatusOr<ComputationPtr> Run(absl::Span<const NamedInput> inputs,
                                     absl::Span<const NamedOp> ops,
                                     absl::Span<const std::string> outputs) {
    for (const NamedInput& input : inputs) RETURN_IF_ERROR(Declare(input.name, "input", nullptr));
    for (const NamedOp& op : ops) RETURN_IF_ERROR(Declare(op.name, op.op, &op));
    RETURN_IF_ERROR(NoteUses(outputs));
    AddParameters(inputs);
    for (Node& node : nodes_) RETURN_IF_ERROR(LowerWithInputs(node));
    Values results;
    for (const std::string& output : outputs) {
      ASSIGN_OR_RETURN(results.emplace_back(), At("outputs", ValueOf(output)));
    }
    return b_.Finish(std::move(results));
  }

 private:
  absl::Status Declare(const std::string& name, const std::string& kind, const NamedOp* op) {
    nodes_.push_back({.origin = {name, kind}, .op = op});
    REQUIRE(by_name_.emplace(name, &nodes_.back()).second, "the name ", Quoted(name),
            " is used twice");
    return absl::OkStatus();
  }

  // A name may itself end in ":0", so the whole of it is tried first.
  absl::StatusOr<Reference> Resolve(const std::string& name) const {
    if (const auto whole = by_name_.find(name); whole != by_name_.end()) {
      return Reference{whole->second, 0};
    }
    const size_t colon = name.rfind(':');
    const auto stem = by_name_.find(name.substr(0, colon));
    if (uint32_t index = 0;
        stem != by_name_.end() && absl::SimpleAtoi(name.substr(colon + 1), &index)) {
      return Reference{stem->second, index};
    }
    std::vector<std::string> known;
    for (const Node& node : nodes_) known.push_back(node.origin.name);
    return Invalid("no input or op is named ", Quoted(name), Suggestion(name, known));
  }

  absl::Status NoteUse(const std::string& name) {
    ASSIGN_OR_RETURN(const Reference used, Resolve(name));
    used.node->wanted_results = std::max(used.node->wanted_results, used.index + 1);
    return absl::OkStatus();
  }

  absl::Status NoteUses(absl::Span<const std::string> outputs) {
    for (const Node& node : nodes_) {
      for (const std::string* name : InputNames(node)) {
        RETURN_IF_ERROR(At(node.origin.ToString(), NoteUse(*name)));
      }
    }
    for (const std::string& output : outputs) RETURN_IF_ERROR(At("outputs", NoteUse(output)));
    return absl::OkStatus();
  }

  static std::vector<const std::string*> InputNames(const Node& node) {
    std::vector<const std::string*> names;
    if (node.op == nullptr) return names;
    for (const auto& input : node.op->inputs) {
      if (const auto* name = std::get_if<std::string>(&input)) names.push_back(name);
    }
    return names;
  }

  absl::StatusOr<Value> ValueOf(const std::string& name) const {
    ASSIGN_OR_RETURN(const Reference used, Resolve(name));
    const auto count = std::ssize(used.node->results);
    REQUIRE(used.index < count, "there is no ", Quoted(name), ": ", used.node->origin.ToString(),
            " has ", Plural(count, "result"));
    return used.node->results[used.index];
  }

  // Dimensions of one name all take the first one's size, which shows the compiler that they are
  // equal: nothing has to stretch, and loops over them fuse.
  void AddParameters(absl::Span<const NamedInput> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      b_.set_origin(std::make_shared<Origin>(nodes_[i].origin));
      nodes_[i].results = {b_.Parameter({inputs[i].shape.type, inputs[i].shape.dims})};
      nodes_[i].state = Node::State::kLowered;
    }
    absl::flat_hash_map<std::string, Value> named_sizes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const NamedInput& input = inputs[i];
      Value& value = nodes_[i].results[0];
      for (int d = 0; d < input.shape.rank(); ++d) {
        if (!input.shape.bounded(d)) continue;
        b_.set_origin(
            std::make_shared<Origin>(Origin{absl::StrCat(input.name, ".size", d), "input"}));
        Value size = b_.Parameter({DType::kS32, {}});
        if (d < std::ssize(input.dim_names) && !input.dim_names[d].empty()) {
          size = named_sizes.emplace(input.dim_names[d], size).first->second;
        }
        b_.set_origin(value->origin);
        value = b_.SetSize(value, d, size);
      }
    }
  }

  // Depth first, on a stack of its own: a chain can be millions of ops long.
  absl::Status LowerWithInputs(Node& root) {
    for (std::vector<Node*> stack{&root}; !stack.empty();) {
      Node& node = *stack.back();
      if (node.state != Node::State::kWaiting) {
        if (node.state == Node::State::kOpen) RETURN_IF_ERROR(Lower(node));
        stack.pop_back();
        continue;
      }
      node.state = Node::State::kOpen;
      for (const std::string* name : InputNames(node)) {
        ASSIGN_OR_RETURN(const Reference used, Resolve(*name));
        REQUIRE(used.node->state != Node::State::kOpen, node.origin.ToString(), ": its input ",
                Quoted(*name), " closes a cycle");
        stack.push_back(used.node);
      }
    }
    return b_.status();
  }

  absl::Status Lower(Node& node) {
    b_.set_origin(std::make_shared<Origin>(node.origin));
    if (const absl::Status status = LowerOp(node); !status.ok()) b_.Fail(status);
    node.state = Node::State::kLowered;
    return b_.status();
  }

  absl::Status LowerOp(Node& node) {
    const NamedOp& op = *node.op;
    ASSIGN_OR_RETURN(const NamedOpDef* def, FindOp(op.op));
    RETURN_IF_ERROR(CheckAttributes(op, *def));
    REQUIRE(def->inputs != kAnyArity || !op.inputs.empty(), "needs an input");
    REQUIRE(def->inputs == kAnyArity || def->inputs == std::ssize(op.inputs), "takes ",
            Plural(def->inputs, "input"), ", not ", op.inputs.size());
    std::vector<OpContext::Input> inputs;
    for (const auto& input : op.inputs) {
      if (const auto* number = std::get_if<Number>(&input)) {
        inputs.emplace_back(*number);
        continue;
      }
      ASSIGN_OR_RETURN(const Value value, ValueOf(std::get<std::string>(input)));
      RETURN_IF_ERROR(CheckType(def->accepts, value.type()));
      inputs.emplace_back(value);
    }
    OpContext context(b_, op, std::move(inputs), everyone_, node.wanted_results);
    RETURN_IF_ERROR(def->lower(context));
    node.results = std::move(context.results);
    return absl::OkStatus();
  }

  Builder b_;
  CoreLists everyone_;
  std::deque<Node> nodes_;  // The inputs, then the ops.
  absl::flat_hash_map<std::string, Node*> by_name_;
};

}  // namespace

absl::StatusOr<std::vector<AttributeSpec>> AttributesOf(absl::string_view op) {
  ASSIGN_OR_RETURN(const NamedOpDef* def, FindOp(op));
  return def->attributes;
}

absl::StatusOr<Module> LowerNamedOps(absl::Span<const NamedInput> inputs,
                                     absl::Span<const NamedOp> ops,
                                     absl::Span<const std::string> outputs, int64_t replicas) {
  ASSIGN_OR_RETURN(ComputationPtr entry, ProgramLowering(replicas).Run(inputs, ops, outputs));
  return Module{.name = "program", .entry = std::move(entry)};
}

}  // namespace tpusim
