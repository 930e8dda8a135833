#include "ops/import/hlo/printer.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "ops/import/hlo/attribute_text.h"

namespace tpusim {
namespace {

std::string TupleType(absl::Span<const Shape> shapes) {
  return "(" +
         absl::StrJoin(shapes, ", ",
                       [](std::string* out, const Shape& shape) { *out += shape.ToString(); }) +
         ")";
}

// Users' names can hold anything; HLO's cannot.
std::string Identifier(absl::string_view name) {
  std::string plain(name);
  std::ranges::replace_if(
      plain, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  const bool usable =
      !plain.empty() && (absl::ascii_isalpha(plain[0]) || plain[0] == '_') && plain != "ROOT";
  return usable ? plain : "_" + plain;
}

std::string MetadataText(const Instruction& op) {
  if (!op.origin || op.origin->source.empty()) return "";
  const absl::string_view source = op.origin->source;
  const size_t colon = source.rfind(':');
  return absl::StrCat(", metadata={source_file=\"", absl::CEscape(source.substr(0, colon)),
                      "\" source_line=", source.substr(colon + 1), "}");
}

// Puts back the tuples that HLO text needs around several values.
class Printer {
 public:
  // A loop's or a branch's computation takes one tuple. A loop's body and a branch give one.
  enum class Form : uint8_t { kPlain, kCondition, kTupled };

  std::string Print(const Computation& computation, Form form, bool is_entry = false) {
    const std::pair key(&computation, form);
    if (const auto printed = printed_.find(key); printed != printed_.end()) return printed->second;
    Body body{ValueMap<std::string>(computation)};
    PrintParameters(computation, form, body);
    const std::vector<bool> live = computation.Live();
    for (const Instruction& op : computation.instructions()) {
      if (live[op.id] && op.opcode != Opcode::kParameter) PrintInstruction(op, body);
    }
    if (computation.results.size() != 1 || form == Form::kTupled) {
      Tuple(computation.results, body);
    } else if (body.last != body.names[computation.results[0]]) {
      Line("result", computation.results[0].shape().ToString(),
           "copy(" + body.names[computation.results[0]] + ")", body);
    }
    body.text.insert(body.last_line + 2, "ROOT ");
    const std::string name = is_entry ? "main" : absl::StrCat("computation.", printed_.size() + 1);
    absl::StrAppend(&text, "\n", is_entry ? "ENTRY " : "", name, " {\n", body.text, "}\n");
    return printed_[key] = name;
  }

  std::string text;

 private:
  struct Body {
    ValueMap<std::string> names;
    std::string text;
    std::string last;
    size_t last_line = 0;
    absl::flat_hash_map<std::string, int> uses;
  };

  static std::string Line(absl::string_view wanted, absl::string_view type, absl::string_view rest,
                          Body& body) {
    const std::string base = Identifier(wanted);
    std::string name = base;
    while (body.uses.contains(name)) name = absl::StrCat(base, ".", ++body.uses[base]);
    body.uses[name] = 0;
    body.last_line = body.text.size();
    absl::StrAppend(&body.text, "  ", name, " = ", type, " ", rest, "\n");
    return body.last = name;
  }

  static absl::string_view NameOf(const Instruction& op) {
    return op.origin ? op.origin->name : OpcodeName(op.opcode);
  }

  static std::string Tuple(ValueSpan values, Body& body) {
    return Line("tuple", TupleType(ShapesOf(values)),
                "tuple(" + absl::StrJoin(body.names.Get(values), ", ") + ")", body);
  }

  static void Unpack(const std::string& tuple, ValueSpan values, Body& body) {
    for (size_t i = 0; i < values.size(); ++i) {
      body.names[values[i]] = Line(tuple, values[i].shape().ToString(),
                                   absl::StrCat("get-tuple-element(", tuple, "), index=", i), body);
    }
  }

  static void PrintParameters(const Computation& computation, Form form, Body& body) {
    const Values& parameters = computation.parameters;
    if (form != Form::kPlain)
      return Unpack(Line("state", TupleType(ShapesOf(parameters)), "parameter(0)", body),
                    parameters, body);
    for (size_t i = 0; i < parameters.size(); ++i) {
      body.names[parameters[i]] =
          Line(NameOf(*parameters[i].instruction), parameters[i].shape().ToString(),
               absl::StrCat("parameter(", i, ")"), body);
    }
  }

  static std::string OperandsText(const Instruction& op, Body& body) {
    if (op.opcode == Opcode::kConstant) return NestedText(op.attrs().literal, "{}");
    if (op.opcode == Opcode::kWhile) return Tuple(op.operands, body);
    if (op.opcode != Opcode::kConditional) return absl::StrJoin(body.names.Get(op.operands), ", ");
    std::string operands = body.names[op.operands[0]];
    for (int branch = 0; branch < std::ssize(op.called); ++branch)
      operands += ", " + Tuple(BranchArguments(op, branch), body);
    return operands;
  }

  std::string CalleesText(const Instruction& op) {
    std::vector<std::string> names;
    for (const ComputationPtr& callee : op.called) {
      const bool tupled = op.opcode == Opcode::kWhile || op.opcode == Opcode::kConditional;
      names.push_back(Print(*callee, !tupled ? Form::kPlain
                                     : op.opcode == Opcode::kWhile && names.empty()
                                         ? Form::kCondition
                                         : Form::kTupled));
    }
    switch (op.opcode) {
      case Opcode::kWhile:
        return absl::StrCat(", condition=", names[0], ", body=", names[1]);
      case Opcode::kSelectAndScatter:
        return absl::StrCat(", select=", names[0], ", scatter=", names[1]);
      case Opcode::kFusion:
        return absl::StrCat(", kind=kLoop, calls=", names[0]);
      case Opcode::kConditional:
        if (op.operand_shape(0).type == DType::kPred)
          return absl::StrCat(", true_computation=", names[0], ", false_computation=", names[1]);
        return absl::StrCat(", branch_computations={", absl::StrJoin(names, ", "), "}");
      default:
        return names.empty() ? "" : ", to_apply=" + names[0];
    }
  }

  void PrintInstruction(const Instruction& op, Body& body) {
    const bool tupled =
        op.shapes.size() != 1 || op.opcode == Opcode::kWhile || op.opcode == Opcode::kConditional;
    const std::string operands = OperandsText(op, body);
    const std::string name =
        Line(NameOf(op), tupled ? TupleType(op.shapes) : op.shape().ToString(),
             absl::StrCat(OpcodeName(op.opcode), "(", operands, ")", AttributesText(op),
                          CalleesText(op), MetadataText(op)),
             body);
    if (tupled) return Unpack(name, op.results(), body);
    body.names[{&op}] = name;
  }

  absl::flat_hash_map<std::pair<const Computation*, Form>, std::string> printed_;
};

}  // namespace

std::string PrintModule(const Module& module) {
  Printer printer;
  printer.text = "HloModule " + Identifier(module.name.empty() ? "program" : module.name);
  if (module.replica_count > 1)
    absl::StrAppend(&printer.text, ", replica_count=", module.replica_count);
  if (module.partition_count > 1)
    absl::StrAppend(&printer.text, ", num_partitions=", module.partition_count);
  printer.text += "\n";
  printer.Print(*module.entry, Printer::Form::kPlain, /*is_entry=*/true);
  return std::move(printer.text);
}

}  // namespace tpusim
