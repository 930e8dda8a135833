#include "ops/defs/products.h"

#include "ops/cpu/gemm/onednn.h"
#include "ops/defs/op_table.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

class ProductExpander {
 public:
  explicit ProductExpander(const CompileOptions& options) : options_(options) {}

  absl::StatusOr<ComputationPtr> Run(const Computation& computation) {
    readers_ = computation.ReaderCounts();
    return b_.Finish(b_.Rebuild(computation, b_.ParametersLike(computation),
                                [&](const Instruction& op, Values operands) {
                                  return Translate(op, std::move(operands));
                                }));
  }

 private:
  Values Translate(const Instruction& op, Values operands) {
    if (op.opcode == Opcode::kDot || op.opcode == Opcode::kConvolution)
      return {ExpandProduct(op, operands)};
    if (op.opcode == Opcode::kSlice && operands[0]->opcode == Opcode::kDot &&
        op.operands[0]->opcode == Opcode::kDot && readers_[op.operands[0]->id] == 1 &&
        !operands[0]->IsDynamic()) {
      return {SliceOfDot(*operands[0].instruction, op.attrs().slice)};
    }
    return CopyThroughControlFlow(op, std::move(operands), b_, [&](const Computation& inner) {
      return ProductExpander(options_).Run(inner);
    });
  }

  Value ExpandProduct(const Instruction& op, Values operands) {
    constexpr double kMinLibraryFlops = 1 << 20;
    Attributes attrs = op.attrs();
    const DType lane = LaneType(op.shape().type);
    const auto is_rounded = [&](Value x) {
      return x.type() == DType::kF32 && options_.round_products &&
             attrs.precision == Precision::kDefault;
    };
    const auto fits_bf16 = [&](Value x) { return x.type() == DType::kBF16 || is_rounded(x); };
    const std::optional<int> vector = op.opcode == Opcode::kDot ? VectorOperand(op) : std::nullopt;
    const bool in_bf16 =
        lane == DType::kF32 && !vector && std::ranges::all_of(operands, fits_bf16) &&
        (options_.prefer_onednn || (Flops(op) >= kMinLibraryFlops && onednn::HasBFloat16()));
    attrs.use_onednn = in_bf16 || (options_.prefer_onednn && lane == DType::kF32);
    for (Value& x : operands) {
      if (is_rounded(x) && !in_bf16) x = RoundToBFloat16(x);
      x = b_.Convert(x, in_bf16 ? DType::kBF16 : lane);
    }
    const Value product =
        vector ? MultiplyAndSum(op, operands, *vector)
               : b_.Op(op.opcode, operands, std::move(attrs), {op.shape().WithType(lane)});
    return b_.Convert(product, op.shape().type);
  }

  // The gradient of a concatenate often wants only part of a product, and the rest need not be
  // made.
  Value SliceOfDot(const Instruction& dot, absl::Span<const SliceDim> ranges) {
    Values operands = dot.operands;
    const std::array batches = {dot.attrs().lhs_batch, dot.attrs().rhs_batch};
    const std::array own = {LhsFreeDims(dot), RhsFreeDims(dot)};
    size_t next = batches[0].size();
    for (int side = 0; side < 2; ++side) {
      std::vector<SliceDim> slice;
      for (int64_t size : operands[side].dims()) slice.push_back({0, size});
      for (size_t i = 0; i < batches[side].size(); ++i) slice[batches[side][i]] = ranges[i];
      for (int64_t d : own[side]) slice[d] = ranges[next++];
      operands[side] = b_.Op(Opcode::kSlice, {operands[side]}, {.slice = std::move(slice)});
    }
    return b_.Copy(dot, operands)[0];
  }

  // Below a transpose, which a dot reads through for free.
  Value RoundToBFloat16(Value x) {
    if (x->opcode == Opcode::kTranspose)
      return b_.Transpose(RoundToBFloat16(x->operands[0]), x->attrs().dimensions);
    return b_.Op(Opcode::kReducePrecision, {x}, {.exponent_bits = 8, .mantissa_bits = 7});
  }

  // The operand of a dot, if any, that has nothing but batch and contracted dimensions.
  static std::optional<int> VectorOperand(const Instruction& dot) {
    if (dot.IsDynamic()) return std::nullopt;
    if (Product(Pick(dot.operand_shape(1).dims, RhsFreeDims(dot))) == 1) return 1;
    if (Product(Pick(dot.operand_shape(0).dims, LhsFreeDims(dot))) == 1) return 0;
    return std::nullopt;
  }

  // A matrix times a vector uses each element once, so one pass in memory order is best.
  Value MultiplyAndSum(const Instruction& dot, ValueSpan operands, int vector) {
    const Attributes& attrs = dot.attrs();
    const std::array shared = {Join({attrs.lhs_batch, attrs.lhs_contracting}),
                               Join({attrs.rhs_batch, attrs.rhs_contracting})};
    const Value matrix = operands[1 - vector];
    const Ints& batch = vector == 0 ? attrs.rhs_batch : attrs.lhs_batch;
    const Ints& contracted = vector == 0 ? attrs.rhs_contracting : attrs.lhs_contracting;
    const Dims& dims = dot.operand_shape(vector).dims;
    Value factor = b_.Transpose(
        operands[vector], Join({shared[vector], Complement(std::ssize(dims), shared[vector])}));
    factor = b_.Broadcast(b_.Reshape(factor, FixedSizes(Pick(dims, shared[vector]))),
                          b_.SizesOf(matrix), shared[1 - vector]);
    const Value sums =
        b_.Reduce(Opcode::kAdd, b_.Op(Opcode::kMultiply, {matrix, factor}), contracted);
    const Ints kept = Complement(matrix.rank(), contracted);
    Ints order = Join({batch, Complement(matrix.rank(), shared[1 - vector])});
    for (int64_t& d : order) d = IndexOf(kept, d);
    return b_.Reshape(b_.Transpose(sums, order), FixedSizes(dot.shape().dims));
  }

  const CompileOptions& options_;
  Simplifier b_;
  std::vector<int> readers_;
};

}  // namespace

absl::Status ExpandProducts(Module& module, const PassContext& context) {
  if (!module.entry->Contains(Opcode::kDot) && !module.entry->Contains(Opcode::kConvolution))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(module.entry, ProductExpander(context.options).Run(*module.entry));
  return absl::OkStatus();
}

}  // namespace tpusim
