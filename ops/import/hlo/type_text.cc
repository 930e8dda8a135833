#include "ops/import/hlo/type_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

// What follows the colon of {1,0:T(8,128)(2,1)E(32)S(1)}.
void ParseLayoutDetails(Lexer& lexer, Layout& layout) {
  while (lexer.ok() && lexer.Peek() != '}') {
    if (lexer.TakeWord("T")) {
      while (lexer.Peek() == '(') {
        Ints& tile = layout.tiles.emplace_back();
        lexer.List("(", ")", [&] { tile.push_back(lexer.Take("*") ? 1 : lexer.Integer()); });
        const auto sane = [](int64_t size) { return size > 0 && size <= 1 << 16; };
        if (tile.size() > kMaxRank || !std::ranges::all_of(tile, sane))
          lexer.Fail("this tile is impossible");
      }
    } else if (lexer.TakeWord("E")) {
      lexer.List("(", ")", [&] { layout.element_bits = lexer.Integer(); });
      if (layout.element_bits < 0 || layout.element_bits > 128)
        lexer.Fail("this element size is impossible");
    } else if (lexer.TakeWord("S")) {
      constexpr int64_t kHostMemorySpace = 5;
      lexer.List("(", ")", [&] { layout.is_on_host = lexer.Integer() == kHostMemorySpace; });
    } else {
      if (!lexer.Take("#") && !lexer.Take("*")) lexer.Name();
      lexer.List("(", ")", [&] { lexer.SkipValue(); });
    }
  }
}

// In a computation's signature, the brace after the result type opens the body instead.
void ParseLayout(Lexer& lexer, TypeTree& type) {
  const int rank = type.shape.rank();
  const size_t brace = lexer.position();
  Ints& order = type.layout.minor_to_major;
  if (!lexer.Take("{") ||
      !(absl::ascii_isdigit(lexer.Peek()) || lexer.Peek() == ':' || lexer.Peek() == '}')) {
    lexer.Rewind(brace);
    for (int d = rank - 1; d >= 0; --d) order.push_back(d);
    return;
  }
  while (absl::ascii_isdigit(lexer.Peek())) {
    order.push_back(lexer.Integer());
    lexer.Take(",");
  }
  if (lexer.Take(":")) ParseLayoutDetails(lexer, type.layout);
  lexer.Expect("}");
  if (std::ssize(order) != rank || !Complement(rank, order).empty()) {
    lexer.FailAt(brace,
                 absl::StrCat("the layout must list each of ", Plural(rank, "dimension"), " once"));
  }
}

Number ParseReal(Lexer& lexer) {
  const size_t start = lexer.position();
  const absl::string_view word = lexer.Word();
  if (absl::EndsWith(word, "nan") && lexer.Peek() == '(')
    lexer.List("(", ")", [&] { lexer.Word(); });
  const std::optional<Number> number = ParseNumber(word);
  if (!number) lexer.FailAt(start, "expected a number, but found " + Quoted(word));
  return number.value_or(0.0);
}

// A complex number is a pair, "(1, -2)".
Number ParseElement(Lexer& lexer) {
  if (!lexer.Take("(")) return ParseReal(lexer);
  const double real = ToDouble(ParseReal(lexer));
  lexer.Expect(",");
  const double imaginary = ToDouble(ParseReal(lexer));
  lexer.Expect(")");
  return std::complex(real, imaginary);
}

void ParseElements(Lexer& lexer, const Tensor& tensor, int dim, int64_t& next) {
  const size_t start = lexer.position();
  if (dim == tensor.rank()) {
    const absl::Status stored =
        StoreNumber(ParseElement(lexer), tensor.type(), tensor.element(next++));
    if (!stored.ok()) lexer.FailAt(start, stored.message());
    return;
  }
  int64_t count = 0;
  lexer.List("{", "}", [&] {
    if (++count <= tensor.dims()[dim]) ParseElements(lexer, tensor, dim + 1, next);
    if (count > tensor.dims()[dim])
      lexer.FailAt(start, "this list is too long for " + tensor.shape().ToString());
  });
  if (count != tensor.dims()[dim] && tensor.elements() > 0) {
    lexer.FailAt(start, "this list is too short for " + tensor.shape().ToString());
  }
}

}  // namespace

std::vector<const TypeTree*> TypeTree::Leaves() const {
  if (!is_tuple) return {this};
  std::vector<const TypeTree*> leaves;
  for (const TypeTree& element : elements) {
    const std::vector<const TypeTree*> own = element.Leaves();
    leaves.insert(leaves.end(), own.begin(), own.end());
  }
  return leaves;
}

Shapes TypeTree::LeafShapes() const {
  if (!is_tuple) return {shape};
  Shapes shapes;
  for (const TypeTree* leaf : Leaves()) shapes.push_back(leaf->shape);
  return shapes;
}

TypeTree ParseTypeTree(Lexer& lexer, absl::Status& unsupported, int depth) {
  TypeTree type;
  const size_t start = lexer.position();
  if (depth > kMaxNesting)
    lexer.Fail(absl::StrCat("tuples nest deeper than the limit of ", kMaxNesting));
  if (lexer.Peek() == '(') {
    type = {.is_tuple = true, .leaf_count = 0};
    lexer.List("(", ")", [&] {
      TypeTree& element = type.elements.emplace_back(ParseTypeTree(lexer, unsupported, depth + 1));
      element.first_leaf = type.leaf_count;
      type.leaf_count += element.leaf_count;
    });
    return type;
  }
  const absl::string_view name = lexer.Word();
  if (name.empty()) lexer.FailExpecting("a type");
  lexer.List("[", "]", [&] {
    if (lexer.Peek() == '?') lexer.Fail("a dimension needs a size or a bound, such as <=128");
    if (lexer.Take("<=") && type.shape.rank() < kMaxRank)
      type.shape.bounded_mask |= 1U << type.shape.rank();
    type.shape.dims.push_back(lexer.Integer());
  });
  if (name == "token") return {.is_tuple = true, .leaf_count = 0};
  const absl::StatusOr<DType> element_type = ParseType(name);
  unsupported.Update(element_type.status());
  type.shape.type = element_type.value_or(DType::kF32);
  if (const absl::Status valid = type.shape.Validate(); !valid.ok())
    lexer.FailAt(start, valid.message());
  if (lexer.ok()) ParseLayout(lexer, type);
  return type;
}

Tensors ParseLiteral(Lexer& lexer, const TypeTree& type) {
  Tensors tensors;
  if (type.is_tuple) {
    lexer.Expect("(");
    for (const TypeTree& element : type.elements) {
      for (Tensor& tensor : ParseLiteral(lexer, element)) tensors.push_back(std::move(tensor));
      lexer.Take(",");
    }
    lexer.Expect(")");
    return tensors;
  }
  const size_t start = lexer.position();
  if (lexer.Take("{...}")) {
    lexer.FailAt(start,
                 "the values of this constant were left out ({...}). Print the program with "
                 "lower().as_text(dialect=\"hlo\"), dump it with xla_dump_large_constants, or pass "
                 "the array as an argument");
  }
  if (type.shape.elements() > lexer.remaining())
    lexer.Fail("too few values for " + type.shape.ToString());
  if (!lexer.ok()) return tensors;
  int64_t next = 0;
  ParseElements(lexer, tensors.emplace_back(Shape(type.shape.type, type.shape.dims)), 0, next);
  return tensors;
}

}  // namespace tpusim
