// What a shape rule works with. A rule is written once and runs twice: on bounds when a program is
// built, where it leaves bounded sizes uncompared, and on real sizes when a core gets there.
#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// The size of one dimension, or its bound.
struct Extent {
  int64_t size = 0;
  bool bounded = false;
  SizeSource source = {};
  int operand = -1;  // Where the rule read it.
  int dim = -1;

  // For a size that is a function of this one.
  Extent Resized(int64_t new_size) const { return {new_size, bounded}; }
};

using Extents = absl::InlinedVector<Extent, 6>;

class Inference {
 public:
  // A fixed dimension that must equal a bounded one.
  struct MixedTie {
    Extent fixed;
    Extent bounded;
  };

  // With `real_sizes`, operands are static and those that hold sizes are constants.
  explicit Inference(const Instruction& instruction, bool real_sizes = false)
      : op(instruction), attrs(instruction.attrs()), real_sizes_(real_sizes) {}

  const Instruction& op;
  const Attributes& attrs;

  int operand_count() const { return static_cast<int>(op.operands.size()); }
  const Shape& operand(int64_t i) const { return op.operand_shape(i); }
  bool real_sizes() const { return real_sizes_; }

  // The result that the instruction came with, for what operands leave open.
  absl::StatusOr<Shape> Declared(int result = 0) const;
  absl::StatusOr<Extents> DeclaredExtents(int result = 0) const;

  Extent extent(int64_t operand, int64_t dim) const;
  Extents extents(int64_t operand) const;
  Extents extents(int64_t operand, IntSpan dims) const;

  // Dimension `dim` of the declared result, with its real size in the scalar `operand`.
  absl::StatusOr<Extent> SizedBy(int operand, const Shape& declared, int dim) const;

  // Two sizes that must be equal.
  absl::StatusOr<Extent> Tie(const Extent& a, const Extent& b);

  // Operands [first, first + count), which must have the same sizes, but for dimension `except`.
  absl::StatusOr<Extents> TieOperands(int first, int count, int64_t except = -1);

  absl::Status CheckDims(absl::string_view what, IntSpan dims, int rank) const;
  absl::Status CheckScalar(int operand, DType type) const;

  // That called computation `index` maps scalars to scalars, of these types.
  absl::Status CheckFunction(size_t index, absl::Span<const DType> from,
                             absl::Span<const DType> to) const;

  // That the called computation combines two sets of elements of the first `count` operands.
  absl::Status CheckCombiner(int count, size_t index = 0) const;

  absl::Status Result(DType type, absl::Span<const Extent> extents);
  absl::Status Results(absl::Span<const Shape> shapes);

  // What the rule found.
  Shapes shapes;
  std::vector<std::vector<SizeSource>> size_sources;
  std::vector<MixedTie> mixed_ties;

 private:
  bool real_sizes_;
};

// The rule of an op whose results are whatever it states.
inline absl::Status InferDeclared(Inference& in) { return in.Results(in.op.shapes); }

// The value of an integer or pred scalar, if it is a constant.
std::optional<int64_t> ConstantInt(Value value);

}  // namespace tpusim
