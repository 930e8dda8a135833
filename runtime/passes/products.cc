#include "ops/defs/products.h"

#include "ops/cpu/gemm/gemm_tiles.h"
#include "ops/defs/op_table.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

constexpr std::array kProducts = {Opcode::kDot, Opcode::kRaggedDot, Opcode::kConvolution};

int64_t DepthOf(const Instruction& dot) {
  return Product(Pick(dot.operand_shape(0).dims, dot.attrs().lhs_contracting));
}

// A TPU multiplies by a single row or column on its vector unit, in f32. Bounds count here, and not
// real sizes, since the choice is its compiler's.
bool UsesMatrixUnit(const Instruction& op) {
  if (op.opcode != Opcode::kDot) return true;
  const Dims& lhs = op.operand_shape(0).dims;
  return Product(Pick(lhs, LhsFreeDims(op))) != 1 &&
         Product(Pick(op.operand_shape(1).dims, RhsFreeDims(op))) != 1 && DepthOf(op) != 1;
}

// Applies an elementwise function below a transpose, which a dot reads through for free.
Value BelowTranspose(Value x, Builder& b, absl::FunctionRef<Value(Value)> function) {
  if (x->opcode != Opcode::kTranspose) return function(x);
  return b.Transpose(function(x->operands[0]), x->attrs().dimensions);
}

Value RoundToBFloat16(Value x, Builder& b) {
  return BelowTranspose(x, b, [&](Value y) {
    return b.Op(Opcode::kReducePrecision, {y}, {.exponent_bits = 8, .mantissa_bits = 7});
  });
}

// With x = x1 + x2 + ..., each part in bf16, a b is taken as a1 b1 + a1 b2 + a2 b1. So 257 x 257 is
// 256 x 256 + 256 + 256, which is one short. A product at the default precision takes the first
// part.
std::optional<Values> InThreePasses(const Instruction& op, Builder& b) {
  if (op.attrs().precision != Precision::kHigh || !UsesMatrixUnit(op) ||
      LaneType(op.shape().type) != DType::kF32)
    return std::nullopt;
  Attributes attrs = op.attrs();
  attrs.precision = Precision::kDefault;
  attrs.algorithm.clear();
  const auto pass = [&](const Values& operands) {
    return b.Op(op.opcode, operands, attrs, {op.shape().WithType(DType::kF32)});
  };
  Value total = pass(op.operands);
  for (int side = 0; side < 2; ++side) {
    Values operands = op.operands;
    const Value x = operands[side];
    if (x.type() != DType::kF32) continue;
    operands[side] = b.Op(Opcode::kSubtract, {x, RoundToBFloat16(x, b)});
    // An infinity has no second part, and the first pass has dealt with it.
    const Value more = pass(operands);
    total = b.Select(b.Op(Opcode::kIsFinite, {more}), b.Op(Opcode::kAdd, {total, more}), total);
  }
  return Values{b.Convert(total, op.shape().type)};
}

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
    if (std::ranges::count(kProducts, op.opcode) > 0) return {ExpandProduct(op, operands)};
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
    const DType lane = LaneType(op.shape().type);
    const auto is_rounded = [&](Value x) {
      return x.type() == DType::kF32 && options_.round_products &&
             op.attrs().precision == Precision::kDefault && UsesMatrixUnit(op);
    };
    const auto fits_bf16 = [&](Value x) { return x.type() == DType::kBF16 || is_rounded(x); };
    const std::optional<int> vector = op.opcode == Opcode::kDot ? VectorOperand(op) : std::nullopt;
    const bool is_outer = op.opcode == Opcode::kDot && !op.IsDynamic() && DepthOf(op) == 1;
    const bool is_plain = !vector && !is_outer && op.opcode != Opcode::kRaggedDot;
    if (is_plain && op.opcode == Opcode::kDot && !op.IsDynamic() && lane == DType::kS32 &&
        operands[0].type() == DType::kS8 && operands[1].type() == DType::kS8 &&
        StaysNarrow(op, DType::kU8, DType::kS8))
      return b_.Convert(ProductOfBytes(op, operands), op.shape().type);
    const bool in_bf16 = is_plain && lane == DType::kF32 && fits_bf16(operands[0]) &&
                         fits_bf16(operands[1]) && StaysNarrow(op, DType::kBF16, DType::kBF16);
    for (Value& x : absl::MakeSpan(operands).first(2)) {
      if (is_rounded(x) && !in_bf16) x = RoundToBFloat16(x, b_);
      x = BelowTranspose(x, b_,
                         [&](Value y) { return b_.Convert(y, in_bf16 ? DType::kBF16 : lane); });
    }
    const Value product = is_outer ? OuterProduct(op, operands)
                          : vector
                              ? MultiplyAndSum(op, operands, *vector)
                              : b_.Op(op.opcode, operands, op.attrs(), {op.shape().WithType(lane)});
    return b_.Convert(product, op.shape().type);
  }

  bool StaysNarrow(const Instruction& op, DType lhs, DType rhs) const {
    constexpr double kMinFlops = 1 << 14;  // Below this, narrowing takes longer than it saves.
    return options_.keep_narrow_operands || (Flops(op) >= kMinFlops && MultipliesWords(lhs, rhs));
  }

  // Processors multiply unsigned bytes by signed ones, so x w is taken as (x + 128) w - 128 sum(w).
  Value ProductOfBytes(const Instruction& dot, ValueSpan operands) {
    const Attributes& attrs = dot.attrs();
    const Value x = b_.Convert(operands[0], DType::kS32);
    const Value raised = b_.Convert(b_.Op(Opcode::kAdd, {x, b_.Like(x, 128.0)}), DType::kU8);
    const Value product =
        b_.Op(Opcode::kDot, {raised, operands[1]}, attrs, {dot.shape().WithType(DType::kS32)});
    const Value sums =
        b_.Reduce(Opcode::kAdd, b_.Convert(operands[1], DType::kS32), attrs.rhs_contracting);
    const Ints columns = RhsFreeDims(dot);
    Ints places = Complement(operands[1].rank(), attrs.rhs_contracting);
    for (int64_t& d : places) {
      d = Contains(columns, d) ? dot.shape().rank() - std::ssize(columns) + IndexOf(columns, d)
                               : IndexOf(attrs.rhs_batch, d);
    }
    const Value excess = b_.Op(Opcode::kMultiply, {sums, b_.Like(sums, 128.0)});
    return b_.Op(Opcode::kSubtract, {product, b_.Broadcast(excess, b_.SizesOf(product), places)});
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

  // The operand of a dot, if any, that has nothing but batch and contracted dimensions.
  static std::optional<int> VectorOperand(const Instruction& dot) {
    if (dot.IsDynamic()) return std::nullopt;
    if (Product(Pick(dot.operand_shape(1).dims, RhsFreeDims(dot))) == 1) return 1;
    if (Product(Pick(dot.operand_shape(0).dims, LhsFreeDims(dot))) == 1) return 0;
    return std::nullopt;
  }

  // With one term there is no sum, and so a product of -0 stays -0.
  Value OuterProduct(const Instruction& dot, Values operands) {
    const std::array batches = {dot.attrs().lhs_batch, dot.attrs().rhs_batch};
    const std::array own = {LhsFreeDims(dot), RhsFreeDims(dot)};
    const Dims& dims = dot.shape().dims;
    auto next = std::ssize(batches[0]);
    for (int side = 0; side < 2; ++side) {
      const Ints kept = Join({batches[side], own[side]});
      const Ints places =
          Join({Sequence(std::ssize(batches[0])), Sequence(std::ssize(own[side]), next)});
      next += std::ssize(own[side]);
      Value& x = operands[side];
      x = b_.Transpose(x, Join({kept, Complement(x.rank(), kept)}));
      x = b_.Broadcast(b_.Reshape(x, FixedSizes(Pick(dims, places))), FixedSizes(dims), places);
    }
    return b_.Op(Opcode::kMultiply, operands);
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

absl::Status SplitHighPrecision(Module& module, const PassContext& context) {
  if (!context.options.round_products) return absl::OkStatus();
  return RewriteEach(module, kProducts, Simplifying::kNo, InThreePasses);
}

absl::Status ExpandProducts(Module& module, const PassContext& context) {
  if (std::ranges::none_of(kProducts, [&](Opcode one) { return module.entry->Contains(one); }))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(module.entry, ProductExpander(context.options).Run(*module.entry));
  return absl::OkStatus();
}

}  // namespace tpusim
