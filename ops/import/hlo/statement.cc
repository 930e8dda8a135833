#include "ops/import/hlo/statement.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/defs/custom_calls.h"
#include "ops/defs/op_table.h"
#include "ops/tensor/packed_bits.h"

namespace tpusim {
namespace {

absl::Status CheckDeclared(absl::Span<const Shape> declared, absl::Span<const Shape> found) {
  REQUIRE(std::ranges::equal(declared, found, &Shape::CanEqual), "is declared as ",
          ShapesText(declared), ", but gives ", ShapesText(found));
  return absl::OkStatus();
}

absl::Status Check(const Instruction& instruction) {
  Inference inference(instruction);
  RETURN_IF_ERROR(Infer(inference));
  return CheckDeclared(instruction.shapes, inference.shapes);
}

// Once a TPU's compiler has propagated bf16, any op may mix it with f32, with no convert between.
// Such an op is read as one in a single type, and the converts are put back.
bool MayMix(DType type) { return type == DType::kF32 || type == DType::kBF16; }

Values Flatten(absl::Span<const Definition* const> definitions) {
  Values values;
  for (const Definition* definition : definitions)
    values.insert(values.end(), definition->values.begin(), definition->values.end());
  return values;
}

}  // namespace

absl::StatusOr<Definition> Definition::Element(int64_t index) const {
  REQUIRE(index >= 0 && index < std::ssize(type.elements), "its operand has no element ", index);
  const TypeTree& element = type.elements[index];
  const auto* first = values.begin() + element.first_leaf;
  return Definition{element, {first, first + element.leaf_count}};
}

std::optional<absl::string_view> AttributesOfText(absl::string_view opcode) {
  if (opcode == "get-tuple-element") return "index";
  if (opcode == "async-start") return "calls";
  if (absl::EndsWith(opcode, "-done") || absl::EndsWith(opcode, "-update"))
    return "calls? channel_id?";
  absl::ConsumeSuffix(&opcode, "-start");
  if (const std::optional<Opcode> known = FindOpcode(opcode))
    return DefinitionOf(*known).attributes;
  for (absl::string_view plain : {"add-dependency", "after-all", "bitcast", "domain", "tuple"}) {
    if (opcode == plain) return "";
  }
  return std::nullopt;
}

Values StatementBuilder::Read(const Statement& statement) {
  Values values = TranslateAs(statement.opcode, statement, *statement.type);
  const Shapes declared = statement.type->LeafShapes();
  for (size_t i = 0; i < std::min(values.size(), declared.size()); ++i)
    values[i] = InPrecision(values[i], declared[i].type);
  if (const absl::Status status = CheckDeclared(declared, ShapesOf(values)); !status.ok())
    Fail(status);
  return values;
}

Values StatementBuilder::TranslateAs(absl::string_view name, const Statement& statement,
                                     const TypeTree& type) {
  const auto& operands = statement.operands;
  const bool unary = operands.size() == 1;
  if (name == "get-tuple-element" && unary) return TupleElement(*operands[0], statement.index);
  if (name == "bitcast" && unary) return {Bitcast(*operands[0], type)};
  if (name == "add-dependency" && !operands.empty()) return operands[0]->values;
  if (absl::EndsWith(name, "-done") && unary && name != "all-reduce-done") {
    return TupleElement(*operands[0], name == "copy-done" ? 0 : 1);
  }
  if (absl::ConsumeSuffix(&name, "-start") && name != "all-reduce") return Start(name, statement);
  Values values = Flatten(operands);
  if (name == "tuple" || name == "after-all" || name == "copy" || name == "domain" ||
      name == "all-reduce-done" || absl::EndsWith(name, "-update")) {
    return values;
  }
  // A real number is its own real part.
  if ((name == "real" || name == "imag") && values.size() == 1 && !IsComplex(values[0].type()))
    return {name == "real" ? values[0] : Like(values[0], 0.0)};
  if (name == "constant" && statement.literal.empty() && type.leaf_count > 0) {
    Instruction left_out{
        .opcode = Opcode::kCustomCall, .shapes = type.LeafShapes(), .origin = origin()};
    left_out.set_attrs({.target = std::string(kLeftOutConstantTarget)});
    return Declare(std::move(left_out));
  }
  if (name == "constant") {
    for (const Tensor& literal : statement.literal) values.push_back(Constant(literal));
    return values;
  }
  const std::optional<Opcode> opcode =
      name == "fusion" || name == "async" ? Opcode::kCall : FindOpcode(name);
  if (!opcode || opcode == Opcode::kAllocate)
    return {Fail(Invalid("the opcode ", Quoted(statement.opcode), " is not supported"))};
  Instruction instruction{*opcode,           std::move(values),
                          type.LeafShapes(), statement.attributes,
                          statement.called,  origin()};
  if (opcode == Opcode::kParameter) {
    for (const Shape& shape : instruction.shapes)
      instruction.operands.push_back(Add({.shapes = {shape}})[0]);
    return instruction.operands;
  }
  const bool variadic_reducer =
      instruction.called.size() == 1 && instruction.called[0]->parameters.size() > 2;
  if (opcode == Opcode::kAllGather || opcode == Opcode::kReduceScatter ||
      (opcode == Opcode::kAllReduce && !variadic_reducer)) {
    return EachOnItsOwn(instruction);
  }
  return Declare(std::move(instruction));
}

Values StatementBuilder::Declare(Instruction instruction) {
  absl::Status status = ok() ? Check(instruction) : this->status();
  if (status.ok()) return Emit(std::move(instruction));
  // What only moves elements may as well round them first.
  const bool rounds_first = DefinitionOf(instruction.opcode).moved_operands > 0 &&
                            !instruction.shapes.empty() && instruction.shape().type == DType::kBF16;
  for (DType type : {rounds_first ? DType::kBF16 : DType::kF32, DType::kBF16}) {
    if (!ok() || instruction.opcode == Opcode::kBitcastConvert) break;
    Instruction uniform = instruction;
    for (Value& operand : uniform.operands) operand = InPrecision(operand, type);
    for (Shape& shape : uniform.shapes) shape.type = MayMix(shape.type) ? type : shape.type;
    if (Check(uniform).ok()) return Emit(std::move(uniform));
  }
  return {Fail(status)};
}

Value StatementBuilder::InPrecision(Value x, DType type) {
  return MayMix(x.type()) && MayMix(type) ? Convert(x, type) : x;
}

Values StatementBuilder::TupleElement(const Definition& tuple, int64_t index) {
  absl::StatusOr<Definition> element = tuple.Element(index);
  return element.ok() ? std::move(element->values) : Values{Fail(element.status())};
}

// A start gives (operands, results, context...). A copy's are the same thing twice.
Values StatementBuilder::Start(absl::string_view opcode, const Statement& statement) {
  const std::vector<TypeTree>& parts = statement.type->elements;
  if (parts.size() < 2) return {Fail(Invalid("must give its operands and its results"))};
  Values values = Flatten(statement.operands);
  for (Value result : TranslateAs(opcode, statement, parts[1])) values.push_back(result);
  for (size_t i = 2; i < parts.size(); ++i) {
    for (const Shape& context : parts[i].LeafShapes()) values.push_back(Zeros(context));
  }
  return values;
}

// XLA combines collectives to save time on the wire. Their reducer may be in a wider type.
Values StatementBuilder::EachOnItsOwn(const Instruction& collective) {
  if (collective.operands.size() != collective.shapes.size())
    return {Fail(Invalid("needs a result for each operand"))};
  const bool reduces = collective.called.size() == 1 && collective.called[0]->results.size() == 1;
  Values results;
  for (size_t i = 0; i < collective.operands.size(); ++i) {
    const DType own = collective.operands[i].type();
    const DType type = reduces ? collective.called[0]->results[0].type() : own;
    const Value result = Declare({collective.opcode,
                                  {Convert(collective.operands[i], type)},
                                  {collective.shapes[i].WithType(type)},
                                  collective.attributes,
                                  collective.called,
                                  origin()})[0];
    results.push_back(Convert(result, own));
  }
  return results;
}

// The same bytes under another shape and layout.
Value StatementBuilder::Bitcast(const Definition& operand, const TypeTree& to) {
  const TypeTree& from = operand.type;
  if (from.is_tuple || to.is_tuple || !from.shape.is_static() ||
      PackedBytes(from.shape) != PackedBytes(to.shape)) {
    return Fail(Invalid("needs fixed arrays with equally many bytes"));
  }
  const auto in_memory = [](const TypeTree& type) {
    return Ints(type.layout.minor_to_major.rbegin(), type.layout.minor_to_major.rend());
  };
  Value x = Transpose(operand.values[0], in_memory(from));
  if (from.shape.type != to.shape.type) {
    const int64_t parts = BitWidth(to.shape.type) / BitWidth(from.shape.type);
    if (parts > 1) x = Reshape(x, {to.shape.elements(), parts});
    x = Op(Opcode::kBitcastConvert, {x}, {}, {to.shape});
  }
  return Transpose(Reshape(x, FixedSizes(Pick(to.shape.dims, in_memory(to)))),
                   InversePermutation(in_memory(to)));
}

}  // namespace tpusim
