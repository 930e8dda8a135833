#include "ops/defs/inference.h"

#include "ops/base/text.h"

namespace tpusim {

absl::StatusOr<Shape> Inference::Declared(int result) const {
  REQUIRE(result < std::ssize(op.shapes), "a result shape is missing");
  RETURN_IF_ERROR(op.shapes[result].Validate());
  return op.shapes[result];
}

absl::StatusOr<Extents> Inference::DeclaredExtents(int result) const {
  ASSIGN_OR_RETURN(const Shape declared, Declared(result));
  Extents all;
  for (int64_t size : declared.dims) all.push_back({size});
  return all;
}

Extent Inference::extent(int64_t operand, int64_t dim) const {
  const Value value = op.operands[operand];
  const bool bounded = value.shape().bounded(dim);
  return {value.dims()[dim], bounded, bounded ? SourceOfSize(value, dim) : SizeSource{},
          static_cast<int>(operand), static_cast<int>(dim)};
}

Extents Inference::extents(int64_t operand) const {
  Extents all;
  for (int d = 0; d < op.operands[operand].rank(); ++d) all.push_back(extent(operand, d));
  return all;
}

Extents Inference::extents(int64_t operand, IntSpan dims) const {
  Extents some;
  for (int64_t d : dims) some.push_back(extent(operand, d));
  return some;
}

absl::StatusOr<Extent> Inference::SizedBy(int operand, const Shape& declared, int dim) const {
  RETURN_IF_ERROR(CheckScalar(operand, DType::kS32));
  const int64_t bound = declared.dims[dim];
  if (!declared.bounded(dim)) return Extent{bound};
  const Value size = op.operands[operand];
  if (real_sizes_) {
    const int64_t real = ConstantInt(size).value_or(bound);
    REQUIRE(real >= 0 && real <= bound, "the size ", real, " of dimension ", dim,
            " is outside 0 to ", bound);
    return Extent{real};
  }
  if (size->opcode != Opcode::kGetDimensionSize) return Extent{bound, true, {size}};
  return Extent{bound, true, SourceOfSize(size->operands[0], size->attrs().dimensions[0])};
}

absl::StatusOr<Extent> Inference::Tie(const Extent& a, const Extent& b) {
  if (a.bounded && b.bounded) return b.size < a.size ? b : a;
  if (a.bounded || b.bounded) {
    mixed_ties.push_back(a.bounded ? MixedTie{b, a} : MixedTie{a, b});
    return mixed_ties.back().fixed;
  }
  REQUIRE(a.size == b.size, "the sizes ", a.size, " and ", b.size, " must be equal");
  return a;
}

absl::StatusOr<Extents> Inference::TieOperands(int first, int count, int64_t except) {
  REQUIRE(count > 0, "needs an operand");
  Extents tied = extents(first);
  for (int i = first + 1; i < first + count; ++i) {
    REQUIRE(operand(i).rank() == operand(first).rank(), "the ranks ", operand(first).rank(),
            " and ", operand(i).rank(), " must be equal");
    for (int d = 0; d < operand(i).rank(); ++d) {
      if (d == except) continue;
      ASSIGN_OR_RETURN(tied[d], Tie(tied[d], extent(i, d)));
    }
  }
  return tied;
}

absl::Status Inference::CheckDims(absl::string_view what, IntSpan dims, int rank) const {
  uint64_t seen = 0;
  for (int64_t d : dims) {
    REQUIRE(d >= 0 && d < rank, what, " ", ListText(dims), ": rank ", rank, " has no dimension ",
            d);
    REQUIRE((seen >> d & 1) == 0, what, " ", ListText(dims), ": ", d, " is listed twice");
    seen |= uint64_t{1} << d;
  }
  return absl::OkStatus();
}

absl::Status Inference::CheckScalar(int index, DType type) const {
  REQUIRE(operand(index) == Shape(type, {}), "operand ", index, " must be ", TypeName(type), "[]");
  return absl::OkStatus();
}

absl::Status Inference::CheckFunction(size_t index, absl::Span<const DType> from,
                                      absl::Span<const DType> to) const {
  REQUIRE(index < op.called.size(), "the computation to apply is missing");
  const auto scalars = [](absl::Span<const DType> types) {
    Shapes list;
    for (DType type : types) list.push_back({type, {}});
    return list;
  };
  const Computation& function = *op.called[index];
  REQUIRE(
      ShapesOf(function.parameters) == scalars(from) && ShapesOf(function.results) == scalars(to),
      "the computation to apply must map (", ShapesText(scalars(from)), ") to (",
      ShapesText(scalars(to)), ")");
  return absl::OkStatus();
}

absl::Status Inference::CheckCombiner(int count, size_t index) const {
  std::vector<DType> types(2 * static_cast<size_t>(count));
  for (int i = 0; i < 2 * count; ++i) types[i] = operand(i % count).type;
  return CheckFunction(index, types, absl::MakeSpan(types).first(count));
}

absl::Status Inference::Result(DType type, absl::Span<const Extent> extents) {
  Shape shape(type, {});
  for (const Extent& extent : extents) shape.dims.push_back(extent.size);
  RETURN_IF_ERROR(shape.Validate());
  for (int d = 0; d < shape.rank(); ++d) shape.bounded_mask |= uint32_t{extents[d].bounded} << d;
  if (!shape.is_static()) {
    size_sources.resize(shapes.size() + 1);
    for (const Extent& extent : extents) size_sources.back().push_back(extent.source);
  }
  shapes.push_back(std::move(shape));
  return absl::OkStatus();
}

absl::Status Inference::Results(absl::Span<const Shape> list) {
  for (const Shape& shape : list) {
    RETURN_IF_ERROR(shape.Validate());
    shapes.push_back(shape);
  }
  return absl::OkStatus();
}

std::optional<int64_t> ConstantInt(Value value) {
  if (value->opcode != Opcode::kConstant || value.rank() != 0 || IsInexact(value.type())) {
    return std::nullopt;
  }
  return ToInt(value->attrs().literal.at(0));
}

}  // namespace tpusim
