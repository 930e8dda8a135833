#include "ops/import/hlo/parser.h"

#include <map>

#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "ops/base/text.h"
#include "ops/import/hlo/attribute_text.h"
#include "ops/import/hlo/source_tables.h"
#include "ops/import/hlo/statement.h"

namespace tpusim {
namespace {

// The position in `Instruction::called` that an attribute fills.
std::optional<size_t> CalleeSlot(absl::string_view attribute) {
  if (attribute == "to_apply" || attribute == "calls" || attribute == "condition" ||
      attribute == "select" || attribute == "true_computation") {
    return 0;
  }
  if (attribute == "body" || attribute == "scatter" || attribute == "false_computation") return 1;
  return std::nullopt;
}

// Attributes of a module that have no effect on its results.
constexpr auto kHarmlessInHeader = std::to_array<absl::string_view>(
    {"alias_passthrough_params", "allow_spmd_sharding_propagation_to_output",
     "allow_spmd_sharding_propagation_to_parameters", "backend_config", "debug_attributes",
     "frontend_attributes", "is_scheduled", "origin_recovery_table"});

class Parser {
 public:
  Parser(absl::string_view text, bool shapes_only)
      : lexer_(text), text_(text), shapes_only_(shapes_only) {}

  absl::StatusOr<Module> Parse() {
    REQUIRE(!IsStableHlo(text_), "1:1: ", kStableHloAdvice);
    ParseHeader();
    sources_.Parse(lexer_);
    bool has_entry = false;
    while (!lexer_.AtEnd()) {
      const bool is_entry = lexer_.TakeWord("ENTRY");
      if (is_entry && has_entry) lexer_.Fail("there is a second ENTRY");
      ParseComputation(/*may_be_entry=*/!has_entry);
      has_entry |= is_entry;
    }
    if (!module_.entry) lexer_.FailExpecting("a computation");
    RETURN_IF_ERROR(lexer_.status());
    REQUIRE(module_.entry->inlined_size() <= kMaxInstructions, "1:1: inlining gives ",
            module_.entry->inlined_size(), " instructions, above the limit of ", kMaxInstructions);
    const bool acts_per_core = module_.entry->has_collectives() || module_.entry->reads_core_id();
    module_.awaits_partitioning = has_shardings_ && !partitioned_ && !acts_per_core;
    module_.cuts_fixed_operands = true;
    std::erase_if(module_.host_parameters,
                  [&](int64_t index) { return index >= std::ssize(module_.entry->parameters); });
    return std::move(module_);
  }

 private:
  // The names and parameters of the computation being read.
  struct Scope {
    StatementBuilder builder;
    absl::node_hash_map<absl::string_view, Definition> definitions;
    std::deque<Definition> elements;  // Of tuples, where an operand picks one.
    std::map<int64_t, const Definition*> parameters;
    const Definition* root = nullptr;
    const Definition* last = nullptr;
  };

  void ParseHeader() {
    if (!lexer_.TakeWord("HloModule")) return;
    module_.name = std::string(lexer_.Name());
    while (lexer_.Take(",")) {
      const absl::string_view key = lexer_.Name();
      lexer_.Expect("=");
      if (key == "replica_count" || key == "num_partitions") {
        (key == "replica_count" ? module_.replica_count : module_.partition_count) =
            ParseCoreCount();
      } else if (key == "input_output_alias" || key == "buffer_donor") {
        ParseDonations();
      } else if (key == "entry_computation_layout") {
        FindHostParameters(lexer_.SkipValue());
      } else if (std::ranges::count(kHarmlessInHeader, key) == 0) {
        lexer_.Fail("a module has no attribute " + Quoted(key));
      } else {
        const absl::string_view value = lexer_.SkipValue();
        if (key == "frontend_attributes") module_.frontend_attributes = std::string(value);
        partitioned_ |= key == "is_scheduled" && value == "true";
      }
    }
    if (Product({module_.replica_count, module_.partition_count}) > kMaxReplicas) {
      lexer_.Fail(
          absl::StrCat("the module asks for more than the limit of ", kMaxReplicas, " cores"));
    }
  }

  int64_t ParseCoreCount() {
    const int64_t count = lexer_.Integer();
    if (count < 1 || count > kMaxReplicas)
      lexer_.Fail(absl::StrCat(count, " cores are not within 1 to ", kMaxReplicas));
    return count;
  }

  // {(f32[8]{0:S(5)}, f32[8]{0})->f32[8]{0}}
  void FindHostParameters(absl::string_view layouts) {
    Lexer lexer(layouts);
    lexer.Expect("{");
    absl::Status ignored;
    const TypeTree parameters = ParseTypeTree(lexer, ignored);
    const std::vector<const TypeTree*> leaves = parameters.Leaves();
    for (int64_t i = 0; i < std::ssize(leaves); ++i) {
      if (leaves[i]->layout.is_on_host) module_.host_parameters.push_back(i);
    }
  }

  // { {0}: (2, {}, may-alias), ... }, or { (2, {}), ... }
  void ParseDonations() {
    lexer_.List("{", "}", [&] {
      if (lexer_.Peek() == '{') lexer_.Integers();
      lexer_.Take(":");
      lexer_.Expect("(");
      const int64_t parameter = lexer_.Integer();
      lexer_.Expect(",");
      donations_.emplace_back(parameter, lexer_.Integers());
      if (lexer_.Take(",")) lexer_.Word();
      lexer_.Expect(")");
    });
  }

  void ParseComputation(bool may_be_entry) {
    const size_t start = lexer_.position();
    const absl::string_view name = lexer_.Name();
    if (lexer_.Peek() == '(') {  // The signature says nothing that the instructions do not.
      lexer_.List("(", ")", [&] { lexer_.SkipValue(); });
      lexer_.Expect("->");
      absl::Status ignored;
      ParseTypeTree(lexer_, ignored);
    }
    Scope scope;
    lexer_.List("{", "}", [&] { ParseInstruction(scope); });
    if (scope.last == nullptr)
      lexer_.FailAt(start, "the computation " + Quoted(name) + " is empty");
    Values parameters;
    int64_t expected = 0;
    for (const auto& [number, parameter] : scope.parameters) {
      if (number != expected++)
        lexer_.FailAt(start, absl::StrCat(Quoted(name), " lacks parameter ", expected - 1));
      parameters.insert(parameters.end(), parameter->values.begin(), parameter->values.end());
    }
    while (lexer_.Take(",")) SkipComputationAttribute();
    if (!lexer_.ok()) return;
    scope.builder.OrderParameters(std::move(parameters));
    const ComputationPtr computation =
        *scope.builder.Finish((scope.root != nullptr ? scope.root : scope.last)->values);
    if (computation->depth() >= kMaxNesting)
      lexer_.FailAt(start, absl::StrCat("calls nest deeper than the limit of ", kMaxNesting));
    if (!computations_.emplace(name, computation).second)
      lexer_.FailAt(start, "a second computation is named " + Quoted(name));
    if (!may_be_entry) return;
    module_.entry = computation;
    partitioned_ |= absl::StrContains(name, "_spmd");
    FindDonated(scope, *computation);
  }

  void SkipComputationAttribute() {
    const absl::string_view key = lexer_.Name();
    if (key != "execution_thread" && key != "backend_config")
      lexer_.Fail("a computation has no attribute " + Quoted(key));
    lexer_.Expect("=");
    lexer_.SkipValue();
  }

  void FindDonated(const Scope& scope, const Computation& entry) {
    module_.donated_parameters.clear();
    if (donations_.empty() || donations_.back().first >= std::ssize(scope.parameters)) return;
    ValueMap<int64_t> position(entry);
    position.Set(entry.parameters, Sequence(std::ssize(entry.parameters)));
    for (const auto& [number, path] : donations_) {
      const auto parameter = scope.parameters.find(number);
      if (parameter == scope.parameters.end()) continue;
      const TypeTree* type = &parameter->second->type;
      int leaf = 0;
      for (int64_t index : path) {
        if (index < 0 || index >= std::ssize(type->elements)) break;
        type = &type->elements[index];
        leaf += type->first_leaf;
      }
      if (!type->is_tuple)
        module_.donated_parameters.push_back(position[parameter->second->values[leaf]]);
    }
  }

  void ParseInstruction(Scope& scope) {
    const size_t start = lexer_.position();
    auto origin = std::make_shared<Origin>();
    origin->line = lexer_.line();
    const bool is_root = lexer_.TakeWord("ROOT");
    const absl::string_view name = lexer_.Name();
    lexer_.Expect("=");
    absl::Status unsupported;
    Definition definition{ParseTypeTree(lexer_, unsupported)};
    Statement statement{lexer_.Name(), &definition.type};
    const int64_t parameter = ParseOperands(scope, statement, unsupported.ok());
    unsupported.Update(ParseAttributes(statement, *origin));
    if (!lexer_.ok()) return;

    origin->name = std::string(name);
    origin->op = std::string(statement.opcode);
    if (!definition.type.layout.tiles.empty() || definition.type.is_tuple)
      KeepTiles(definition.type, *origin);
    scope.builder.set_origin(std::move(origin));
    if (!unsupported.ok()) scope.builder.Fail(unsupported);
    if (scope.builder.ok()) definition.values = scope.builder.Read(statement);
    if (!scope.builder.ok()) return lexer_.FailAt(start, scope.builder.status().message());

    const auto [entry, is_new] = scope.definitions.emplace(name, std::move(definition));
    if (!is_new) return lexer_.FailAt(start, "a second instruction is named " + Quoted(name));
    scope.last = &entry->second;
    if (is_root) scope.root = scope.last;
    if (statement.opcode == "parameter" &&
        !scope.parameters.emplace(parameter, scope.last).second) {
      lexer_.FailAt(start, absl::StrCat("there is a second parameter ", parameter));
    }
  }

  static void KeepTiles(const TypeTree& type, Origin& origin) {
    const std::vector<const TypeTree*> leaves = type.Leaves();
    if (std::ranges::all_of(leaves,
                            [](const TypeTree* leaf) { return leaf->layout.tiles.empty(); }))
      return;
    for (const TypeTree* leaf : leaves) origin.tiled_layouts.push_back(leaf->layout);
  }

  // Returns a parameter's number.
  int64_t ParseOperands(Scope& scope, Statement& statement, bool type_is_known) {
    int64_t parameter = 0;
    lexer_.List("(", ")", [&] {
      if (!type_is_known) {
        lexer_.SkipValue();
      } else if (statement.opcode == "parameter") {
        parameter = lexer_.Integer();
      } else if (statement.opcode == "constant") {
        if (!shapes_only_ || !lexer_.Take("{...}"))
          statement.literal = ParseLiteral(lexer_, *statement.type);
      } else {
        statement.operands.push_back(ParseOperand(scope));
      }
    });
    return parameter;
  }

  // "x", "f32[3]{0} %x", or "%pair#1" for an element of a tuple.
  const Definition* ParseOperand(Scope& scope) {
    size_t start = lexer_.position();
    absl::string_view name = lexer_.Peek() == '(' ? "" : lexer_.Name();
    if (name.empty() || lexer_.Peek() == '[') {
      lexer_.Rewind(start);
      lexer_.SkipValue();
      start = lexer_.position();
      name = lexer_.Name();
    }
    const auto found = scope.definitions.find(name);
    if (found != scope.definitions.end()) return ParseElement(scope, &found->second);
    lexer_.FailAt(start, "the operand " + Quoted(name) + " is not defined before this line");
    return nullptr;
  }

  const Definition* ParseElement(Scope& scope, const Definition* operand) {
    while (lexer_.Take("#")) {
      absl::StatusOr<Definition> element = operand->Element(lexer_.Integer());
      if (!element.ok()) lexer_.Fail(element.status().message());
      if (!lexer_.ok()) return nullptr;
      operand = &scope.elements.emplace_back(*std::move(element));
    }
    return operand;
  }

  ComputationPtr ParseCallee() {
    const size_t start = lexer_.position();
    const absl::string_view name = lexer_.Name();
    const auto found = computations_.find(name);
    if (found != computations_.end()) return found->second;
    lexer_.FailAt(start, "the computation " + Quoted(name) + " is not defined before this line");
    return nullptr;
  }

  // Null for an opcode that tpusim lacks.
  const std::vector<AttributeUse>* UsesOf(absl::string_view opcode) {
    if (const auto known = uses_.find(opcode); known != uses_.end()) return &known->second;
    const std::optional<absl::string_view> list = AttributesOfText(opcode);
    return list ? &(uses_[opcode] = ParseAttributeUses(*list)) : nullptr;
  }

  // Reads on past an attribute that the op cannot have, so that the error can name its source line.
  absl::Status ParseAttributes(Statement& statement, Origin& origin) {
    const std::vector<AttributeUse>* uses = UsesOf(statement.opcode);
    absl::Status status;
    if (uses == nullptr)
      status = Invalid("the opcode ", Quoted(statement.opcode), " is not supported");
    absl::InlinedVector<absl::string_view, 8> given;
    while (lexer_.Take(",")) {
      const absl::string_view key = lexer_.Name();
      lexer_.Expect("=");
      if (std::ranges::count(given, key) > 0) lexer_.Fail(Quoted(key) + " is given twice");
      if (!lexer_.ok()) return status;
      if (key == "metadata") {
        sources_.ParseMetadata(lexer_, origin);
      } else if (uses != nullptr && std::ranges::count(*uses, key, &AttributeUse::name) > 0) {
        ParseOwnAttribute(key, statement);
        given.push_back(key);
      } else if (IsHarmlessAttribute(key)) {
        SkipHarmlessAttribute(key, statement);
      } else {
        lexer_.SkipValue();
        if (status.ok()) status = UnknownAttribute(key, *uses);
      }
    }
    RETURN_IF_ERROR(status);
    for (const auto& [name, required] : *uses)
      REQUIRE(!required || std::ranges::count(given, name) > 0, "needs the attribute ",
              Quoted(name));
    REQUIRE(std::ranges::count(statement.called, nullptr) == 0,
            "a computation that this op calls is missing");
    return absl::OkStatus();
  }

  static absl::Status UnknownAttribute(absl::string_view key, absl::Span<const AttributeUse> uses) {
    std::vector<std::string> names;
    for (const AttributeUse& use : uses) names.emplace_back(use.name);
    return Invalid("unknown attribute ", Quoted(key), Suggestion(key, names));
  }

  static Attributes& AttributesOf(Statement& statement) {
    if (!statement.attributes) statement.attributes = std::make_shared<Attributes>();
    return *statement.attributes;
  }

  void ParseOwnAttribute(absl::string_view key, Statement& statement) {
    if (key == "index") {
      statement.index = lexer_.Integer();
    } else if (key == "branch_computations" || key == "called_computations") {
      lexer_.List("{", "}", [&] { statement.called.push_back(ParseCallee()); });
    } else if (const std::optional<size_t> slot = CalleeSlot(key)) {
      statement.called.resize(std::max(statement.called.size(), *slot + 1));
      statement.called[*slot] = ParseCallee();
    } else {
      ParseAttribute(key, lexer_, AttributesOf(statement));
    }
  }

  void SkipHarmlessAttribute(absl::string_view key, Statement& statement) {
    const absl::string_view value = lexer_.SkipValue();
    if (key != "frontend_attributes" && key != "sharding") return;
    has_shardings_ |= absl::StrContains(value, "devices=") || absl::StrContains(value, "{\\\"");
    if (key == "frontend_attributes" && statement.opcode == "custom-call")
      AttributesOf(statement).frontend_attributes = std::string(value);
  }

  Lexer lexer_;
  absl::string_view text_;
  bool shapes_only_;
  Module module_;
  SourceTables sources_;
  absl::flat_hash_map<absl::string_view, ComputationPtr> computations_;
  std::vector<std::pair<int64_t, Ints>> donations_;  // A parameter's number, and a path into it.
  absl::flat_hash_map<absl::string_view, std::vector<AttributeUse>> uses_;  // By opcode.
  bool has_shardings_ = false;
  bool partitioned_ = false;
};

}  // namespace

bool IsStableHlo(absl::string_view program) {
  Lexer lexer(program);
  if (lexer.TakeWord("HloModule")) return false;
  const bool looks_like_mlir =
      lexer.TakeWord("module") || lexer.TakeWord("func.func") || lexer.Peek() == '#';
  return absl::StrContains(program, "ML\xefR") ||
         (looks_like_mlir && absl::StrContains(program, "func.func"));
}

absl::StatusOr<Module> ParseModule(absl::string_view text, bool shapes_only) {
  return Parser(text, shapes_only).Parse();
}

absl::StatusOr<std::pair<Shape, Layout>> ParseShapeAndLayout(absl::string_view text) {
  Lexer lexer(text);
  absl::Status unsupported;
  const TypeTree type = ParseTypeTree(lexer, unsupported);
  if (!lexer.AtEnd()) lexer.FailExpecting("the end of the shape");
  RETURN_IF_ERROR(lexer.status());
  RETURN_IF_ERROR(unsupported);
  REQUIRE(!type.is_tuple, "expected one array, such as f32[128,3]");
  return std::pair(type.shape, type.layout);
}

}  // namespace tpusim
