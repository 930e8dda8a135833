#include "sim/estimate/known_integers.h"

#include <cmath>

namespace tpusim {
namespace {

bool Holds(Direction direction, double a, double b) {
  const bool holds[] = {a == b, a != b, a<b, a <= b, a> b, a >= b};
  return holds[static_cast<int>(direction)];
}

// The row-major offset of a box, if its elements lie in one run.
std::optional<int64_t> RunOffset(IntSpan dims, IntSpan starts, IntSpan sizes) {
  int64_t offset = 0;
  bool is_in_run = false;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (is_in_run && sizes[d] != dims[d]) return std::nullopt;
    is_in_run = is_in_run || sizes[d] != 1;
    offset = offset * dims[d] + starts[d];
  }
  return offset;
}

}  // namespace

KnownIntegers::KnownIntegers(const Computation& computation, int64_t core)
    : core_(core), scalars_(computation), tables_(computation) {
  const std::vector<bool> live = computation.Live();
  for (const Instruction& op : computation.instructions()) {
    const bool has_integers =
        std::ranges::any_of(op.shapes, [](const Shape& shape) { return !IsInexact(shape.type); });
    if (live[op.id] && op.opcode != Opcode::kParameter &&
        (has_integers || IsControlFlow(op.opcode))) {
      instructions_.push_back(&op);
    }
  }
}

void KnownIntegers::Evaluate(const Instruction& op) {
  for (int i = 0; i < std::ssize(op.shapes); ++i) {
    const Value value{&op, i};
    const LiteralView table = tables_[value] = View(value);
    if (value.shape().elements() != 1) continue;
    scalars_[value] =
        table.literal != nullptr ? ToDouble(table.literal->at(table.offset)) : Fold(value);
  }
}

LiteralView KnownIntegers::View(Value value) const {
  const Instruction& op = *value.instruction;
  if (op.opcode == Opcode::kConstant) return {&op.attrs().literal};
  if (op.opcode == Opcode::kOptBarrier ||
      (op.opcode == Opcode::kWhile && PassesThrough(op, value.index))) {
    return tables_[op.operands[value.index]];
  }
  if (op.operands.empty() || tables_[op.operands[0]].literal == nullptr) return {};
  const LiteralView whole = tables_[op.operands[0]];
  const Shape& from = op.operand_shape(0);
  const bool widens =
      op.opcode == Opcode::kConvert && BitWidth(value.type()) >= BitWidth(from.type);
  if (op.opcode == Opcode::kReshape || widens) return whole;
  if (op.opcode != Opcode::kSlice && op.opcode != Opcode::kDynamicSlice) return {};
  Dims starts;
  for (int d = 0; d < from.rank(); ++d) {
    const bool is_fixed = op.opcode == Opcode::kSlice;
    const Scalar start =
        is_fixed ? static_cast<double>(op.attrs().slice[d].start) : scalars_[op.operands[1 + d]];
    if (!start || (is_fixed && op.attrs().slice[d].stride != 1)) return {};
    const auto last = static_cast<double>(from.dims[d] - value.dims()[d]);
    starts.push_back(static_cast<int64_t>(*start > 0 ? std::min(*start, last) : 0));
  }
  const std::optional<int64_t> offset = RunOffset(from.dims, starts, value.dims());
  return offset ? LiteralView{whole.literal, whole.offset + *offset} : LiteralView();
}

// Adds the tests and choices of index arithmetic to what the loop analysis folds.
Scalar KnownIntegers::Fold(Value value) const {
  const Instruction& op = *value.instruction;
  if (op.opcode == Opcode::kCoreId) return static_cast<double>(core_);
  if (op.operands.empty()) return std::nullopt;
  const Scalar a = scalars_[op.operands.front()];
  const Scalar b = scalars_[op.operands.back()];
  const bool is_pred = value.type() == DType::kPred;
  switch (op.opcode) {
    case Opcode::kSelect:
      return a ? scalars_[op.operands[*a != 0 ? 1 : 2]] : std::nullopt;
    case Opcode::kCompare:
      return a && b ? Scalar(Holds(op.attrs().direction, *a, *b)) : std::nullopt;
    case Opcode::kAnd:
      return a == 0 || b == 0 ? 0 : is_pred && a && b ? Scalar(1) : std::nullopt;
    case Opcode::kOr:
      return !is_pred ? std::nullopt : a == 1 || b == 1 ? 1 : a && b ? Scalar(0) : std::nullopt;
    case Opcode::kNot:
      return is_pred && a ? Scalar(1 - *a) : std::nullopt;
    case Opcode::kNegate:
      return a ? Scalar(-*a) : std::nullopt;
    case Opcode::kSign:
      return a ? Scalar(std::clamp(*a, -1.0, 1.0)) : std::nullopt;
    case Opcode::kRemainder:
      return a && b && *b != 0 ? Scalar(std::fmod(*a, *b)) : std::nullopt;
    case Opcode::kClamp: {
      const Scalar x = scalars_[op.operands[1]];
      return a && x && b ? Scalar(std::min(std::max(*a, *x), *b)) : std::nullopt;
    }
    default:
      return FoldScalar(value, scalars_);
  }
}

KnownIntegerList KnownIntegers::Get(ValueSpan values) const {
  KnownIntegerList known;
  known.reserve(values.size());
  for (Value value : values) known.push_back({scalars_[value], tables_[value]});
  return known;
}

void KnownIntegers::Set(ValueSpan values, absl::Span<const KnownInteger> known) {
  for (size_t i = 0; i < known.size(); ++i) {
    scalars_[values[i]] = known[i].scalar;
    tables_[values[i]] = known[i].table;
  }
}

}  // namespace tpusim
