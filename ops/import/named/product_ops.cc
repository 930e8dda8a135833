// MatMul and Einsum. Both label the operands' dimensions, and one routine turns labels into dots.
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ops/base/text.h"
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

// A letter's label is its code. The dimensions under "..." count up to -1, so that they line up at
// the right, and they broadcast.
struct Labelled {
  Value value;
  Ints labels;
};

Ints BatchLabels(int64_t count) { return Sequence(count, -count); }

Ints PositionsIn(IntSpan labels, IntSpan wanted) {
  Ints positions;
  for (int64_t label : wanted) positions.push_back(IndexOf(labels, label));
  return positions;
}

Labelled SumOver(Builder& b, const Labelled& x, const Ints& axes) {
  if (axes.empty()) return x;
  const DType type = x.value.type();
  const Value sum = b.Reduce(Opcode::kAdd, b.Convert(x.value, SumType(type)), axes);
  return {b.Convert(sum, type), Pick(x.labels, Complement(std::ssize(x.labels), axes))};
}

// "ii" becomes "i".
Labelled TakeDiagonals(const OpContext& c, Labelled x) {
  Builder& b = c.b;
  for (auto d = std::ssize(x.labels) - 1; d > 0 && b.ok(); --d) {
    const int64_t first = IndexOf(x.labels, x.labels[d]);
    if (first == d) continue;
    const Sizes sizes = b.SizesOf(x.value);
    const Value square = c.RequireEqual(x.value, sizes[first], sizes[d],
                                        "a diagonal needs equal sizes, not $0 and $1");
    const Value on_diagonal =
        b.Compare(Direction::kEq, b.Iota(DType::kS32, sizes, first), b.Iota(DType::kS32, sizes, d));
    x = SumOver(b, {b.Select(on_diagonal, square, b.Like(square, 0.0)), x.labels}, {d});
  }
  return x;
}

Labelled SumOverAllBut(Builder& b, const Labelled& x, IntSpan kept) {
  Ints axes;
  for (int d = 0; d < std::ssize(x.labels); ++d) {
    if (!Contains(kept, x.labels[d])) axes.push_back(d);
  }
  return SumOver(b, x, axes);
}

// Stretches one dimension of each operand to their common size.
void BroadcastLabel(Builder& b, int64_t label, Labelled& lhs, Labelled& rhs) {
  const auto ruler = [&](const Labelled& x) {
    return b.Broadcast(b.Int(0), {b.SizeOf(x.value, IndexOf(x.labels, label))}, {});
  };
  const Size common = b.SizeOf(b.BroadcastTogether({ruler(lhs), ruler(rhs)})[0], 0);
  for (Labelled* x : {&lhs, &rhs}) {
    if (!b.ok()) return;
    Sizes sizes = b.SizesOf(x->value);
    sizes[IndexOf(x->labels, label)] = common;
    x->value = b.Broadcast(x->value, sizes, Sequence(x->value.rank()));
  }
}

// Contracts the shared labels that are not `kept`.
Labelled Multiply(Builder& b, Labelled lhs, Labelled rhs, IntSpan kept) {
  Ints batch;
  Ints contracting;
  Ints free;
  for (int64_t label : Join({lhs.labels})) {
    const bool shared = Contains(rhs.labels, label);
    (!shared ? free : Contains(kept, label) ? batch : contracting).push_back(label);
    if (shared && label < 0) BroadcastLabel(b, label, lhs, rhs);
  }
  for (int64_t label : rhs.labels) {
    if (!Contains(lhs.labels, label)) free.push_back(label);
  }
  Attributes attrs{.lhs_batch = PositionsIn(lhs.labels, batch),
                   .lhs_contracting = PositionsIn(lhs.labels, contracting),
                   .rhs_batch = PositionsIn(rhs.labels, batch),
                   .rhs_contracting = PositionsIn(rhs.labels, contracting)};
  const Shape type(lhs.value.type(), {});
  return {b.Op(Opcode::kDot, {lhs.value, rhs.value}, std::move(attrs), {type}),
          Join({batch, free})};
}

// Multiplies the operands from left to right.
absl::Status Contract(OpContext& c, const std::vector<Labelled>& operands, const Ints& output) {
  Labelled product;
  for (size_t i = 0; i < operands.size(); ++i) {
    Ints needed_later = output;
    for (size_t j = i + 1; j < operands.size(); ++j) {
      needed_later = Join({needed_later, operands[j].labels});
    }
    const Labelled next =
        SumOverAllBut(c.b, TakeDiagonals(c, operands[i]), Join({needed_later, product.labels}));
    product = i == 0 ? next : Multiply(c.b, product, next, needed_later);
  }
  const Ints order = PositionsIn(product.labels, output);
  return c.Result(std::ranges::is_sorted(order) ? product.value
                                                : c.b.Transpose(product.value, order));
}

absl::Status LowerMatMul(OpContext& c) {
  ASSIGN_OR_RETURN(const Values in, c.InputsOfOneType());
  REQUIRE(in[0].rank() >= 2 && in[1].rank() >= 2, "needs matrices, not ", ShapesText(ShapesOf(in)));
  const auto matrix = [](Value x, int64_t rows, int64_t columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    return Labelled{x, Join({BatchLabels(x.rank() - 2), {rows, columns}})};
  };
  return Contract(c,
                  {matrix(in[0], 'i', 'k', c.Get<bool>("transpose_a")),
                   matrix(in[1], 'k', 'j', c.Get<bool>("transpose_b"))},
                  Join({BatchLabels(std::max(in[0].rank(), in[1].rank()) - 2), {'i', 'j'}}));
}

// Reads "b...ij", with `batch_rank` dimensions under the dots.
absl::StatusOr<Ints> ParseLabels(absl::string_view term, int64_t batch_rank) {
  Ints labels;
  const size_t dots = term.find("...");
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      labels = Join({labels, BatchLabels(batch_rank)});
      i += 2;
      continue;
    }
    REQUIRE(absl::ascii_isalpha(term[i]), Quoted(term), " may hold only letters and one '...'");
    labels.push_back(term[i]);
  }
  return labels;
}

// Without "->", the result has the batch dimensions and then the letters that appear once, sorted.
Ints ImpliedOutput(const Ints& all_labels, int64_t batch_rank) {
  Ints output = BatchLabels(batch_rank);
  for (int64_t letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(all_labels, letter) == 1) output.push_back(letter);
  }
  return output;
}

absl::Status LowerEinsum(OpContext& c) {
  constexpr size_t kMaxInputs = 64;
  ASSIGN_OR_RETURN(const Values in, c.InputsOfOneType());
  REQUIRE(in.size() <= kMaxInputs, "takes at most ", kMaxInputs, " inputs");
  const std::string equation = absl::StrReplaceAll(c.Get<std::string>("equation"), {{" ", ""}});
  const std::vector<absl::string_view> sides = absl::StrSplit(equation, absl::MaxSplits("->", 1));
  const std::vector<absl::string_view> terms = absl::StrSplit(sides[0], ',');
  REQUIRE(terms.size() == in.size(), "the equation ", Quoted(equation), " is for ",
          Plural(std::ssize(terms), "input"), ", not ", in.size());
  std::vector<Labelled> operands;
  Ints all_labels;
  int64_t batch_rank = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    ASSIGN_OR_RETURN(const Ints letters, ParseLabels(terms[i], 0));
    const int64_t unlettered = std::max<int64_t>(in[i].rank() - std::ssize(letters), 0);
    ASSIGN_OR_RETURN(const Ints labels, ParseLabels(terms[i], unlettered));
    REQUIRE(std::ssize(labels) == in[i].rank(), Quoted(terms[i]), " does not suit ",
            in[i].shape().ToString());
    operands.push_back({in[i], labels});
    all_labels = Join({all_labels, labels});
    batch_rank = std::max(batch_rank, unlettered);
  }
  if (sides.size() == 1) return Contract(c, operands, ImpliedOutput(all_labels, batch_rank));
  ASSIGN_OR_RETURN(const Ints output, ParseLabels(sides[1], batch_rank));
  REQUIRE(batch_rank == 0 || Contains(output, -1), "the result ", Quoted(sides[1]),
          " lacks the '...'");
  for (int64_t label : output) {
    REQUIRE(Contains(all_labels, label) && std::ranges::count(output, label) == 1, "the result ",
            Quoted(sides[1]), " may hold the inputs' letters, once each");
  }
  return Contract(c, operands, output);
}

}  // namespace

NamedOpDefs NamedProductOps() {
  using enum Accepts;
  using enum AttributeKind;
  return {
      {"MatMul", 2, kNumbers, {{"transpose_a", kBool}, {"transpose_b", kBool}}, LowerMatMul},
      {"Einsum", kAnyArity, kNumbers, {{"equation", kString, kRequired}}, LowerEinsum},
  };
}

}  // namespace tpusim
