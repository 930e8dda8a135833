#include "ops/import/hlo/statement.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/defs/op_table.h"
#include "ops/import/hlo/parser.h"

namespace tpusim {
namespace {

// Custom calls that only advise a compiler.
constexpr std::array<absl::string_view, 8> kAnnotations = {"Sharding",
                                                           "xla.sdy.FuncResultSharding",
                                                           "xla.sdy.PropagationBarrier",
                                                           "xla.sdy.ShardingGroup",
                                                           "LayoutConstraint",
                                                           "annotate_device_placement",
                                                           "MoveToHost",
                                                           "MoveToDevice"};

absl::Status CheckDeclared(absl::Span<const Shape> declared, absl::Span<const Shape> found) {
  REQUIRE(std::ranges::equal(declared, found, &Shape::CanEqual), "is declared as ",
          ShapesText(declared), ", but gives ", ShapesText(found));
  return absl::OkStatus();
}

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

Values StatementBuilder::Read(const Statement& statement) {
  Values values = TranslateAs(statement.opcode, statement, *statement.type);
  if (const absl::Status status = CheckDeclared(statement.type->LeafShapes(), ShapesOf(values));
      !status.ok())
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
      name == "real" || name == "all-reduce-done" || absl::EndsWith(name, "-update")) {
    return values;
  }
  if (name == "imag" && values.size() == 1) return {Like(values[0], 0.0)};
  if (absl::StartsWith(name, "batch-norm-")) return ExpandBatchNorm(name, statement, values, *this);
  if (name == "ragged-dot") return {ExpandRaggedDot(statement, values, *this)};
  if (name == "ragged-all-to-all") return {ExpandRaggedAllToAll(statement, values, *this)};
  if (name == "constant" && statement.literal.empty() && type.leaf_count > 0) {
    Instruction left_out{
        .opcode = Opcode::kCustomCall, .shapes = type.LeafShapes(), .origin = origin()};
    left_out.set_attrs({.target = std::string(kLeftOutConstant)});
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
  if (opcode == Opcode::kCustomCall) return CustomCall(std::move(instruction));
  const bool variadic_reducer =
      instruction.called.size() == 1 && instruction.called[0]->parameters.size() > 2;
  if (opcode == Opcode::kAllGather || opcode == Opcode::kReduceScatter ||
      (opcode == Opcode::kAllReduce && !variadic_reducer)) {
    return EachOnItsOwn(instruction);
  }
  return Declare(std::move(instruction));
}

Values StatementBuilder::Declare(Instruction instruction) {
  Inference inference(instruction);
  absl::Status status = ok() ? Infer(inference) : this->status();
  if (status.ok()) status = CheckDeclared(instruction.shapes, inference.shapes);
  if (status.ok()) return Emit(std::move(instruction));
  return {Fail(status)};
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

Values StatementBuilder::CustomCall(Instruction call) {
  const std::string& target = call.attrs().target;
  if (std::ranges::find(kAnnotations, target) != kAnnotations.end())
    return call.shapes.empty() ? Values() : call.operands;
  if (target == "AllocateBuffer" && call.shapes.size() == 1) return {Zeros(call.shape())};
  if (target == "PadToStatic") return PadToStatic(call);
  if (target == "SliceToDynamic") return {SliceToDynamic(call)};
  if (target == "PartialReduce") return PartialReduce(call);
  if (target == "TopK" && !call.shapes.empty() && call.shape().rank() > 0) {
    call.opcode = Opcode::kTopK;
    call.called.clear();
    call.set_attrs({.k = call.shape().dims.back()});
  }
  return Declare(std::move(call));
}

// The first stage of approx_max_k keeps a few candidates. Here they are the best there are.
Values StatementBuilder::PartialReduce(const Instruction& call) {
  const size_t count = call.shapes.size();
  if (count == 0 || call.operands.size() != 2 * count ||
      call.shape().rank() != call.operands[0].rank()) {
    return {Fail(Invalid("needs arrays, and an initial value for each"))};
  }
  const Dims& kept = call.shape().dims;
  const int64_t axis = std::ranges::mismatch(kept, call.operands[0].dims()).in1 - kept.begin();
  Values arrays(call.operands.begin(), call.operands.begin() + count);
  if (axis == std::ssize(kept)) return arrays;
  Instruction sort{Opcode::kSort, std::move(arrays), {}, nullptr, call.called};
  sort.set_attrs({.dimensions = {axis}});
  Values sorted = Add(std::move(sort));
  for (Value& array : sorted) array = Slice(array, axis, 0, kept[axis]);
  return sorted;
}

// XLA compiles a bounded program into a fixed one between these two calls. The first gives the
// array at its bounds and then each real size, and the second takes the same.
Values StatementBuilder::PadToStatic(const Instruction& call) {
  if (call.operands.size() != 1) return {Fail(Invalid("needs one array"))};
  const Value real = call.operands[0];
  Values results{real};
  for (int d = 0; d < real.rank() && ok(); ++d) {
    results.push_back(AsValue(SizeOf(real, d)));
    if (real.shape().bounded(d)) results[0] = SetSize(results[0], d, Int(real.dims()[d]));
  }
  results[0] = Reshape(results[0], FixedSizes(real.dims()));
  return results;
}

Value StatementBuilder::SliceToDynamic(const Instruction& call) {
  if (call.shapes.size() != 1 || std::ssize(call.operands) != 1 + call.shape().rank()) {
    return Fail(Invalid("needs an array and a size for each dimension"));
  }
  Value x = call.operands[0];
  for (int d = 0; d < call.shape().rank(); ++d) {
    if (call.shape().bounded(d)) x = SetSize(x, d, call.operands[1 + d]);
  }
  return x;
}

// The same bytes under another shape and layout.
Value StatementBuilder::Bitcast(const Definition& operand, const TypeTree& to) {
  const TypeTree& from = operand.type;
  if (from.is_tuple || to.is_tuple || !from.shape.is_static() ||
      from.shape.bytes() != to.shape.bytes()) {
    return Fail(Invalid("needs fixed arrays with equally many bytes"));
  }
  const auto in_memory = [](const TypeTree& type) {
    return Ints(type.layout.minor_to_major.rbegin(), type.layout.minor_to_major.rend());
  };
  Value x = Transpose(operand.values[0], in_memory(from));
  if (from.shape.type != to.shape.type) {
    const int64_t parts = ByteWidth(to.shape.type) / ByteWidth(from.shape.type);
    if (parts > 1) x = Reshape(x, {to.shape.elements(), parts});
    x = Op(Opcode::kBitcastConvert, {x}, {}, {to.shape});
  }
  return Transpose(Reshape(x, FixedSizes(Pick(to.shape.dims, in_memory(to)))),
                   InversePermutation(in_memory(to)));
}

Value StatementBuilder::Zeros(const Shape& shape) {
  return Broadcast(Scalar(shape.type, 0.0), FixedSizes(shape.dims), {});
}

}  // namespace tpusim
