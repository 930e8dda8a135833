#include "ops/analysis/loops.h"
#include "ops/analysis/uniformity.h"
#include "ops/cpu/gemm/gemm_tiles.h"
#include "ops/defs/products.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

// The kernel packs as it goes, which costs little beside a product with more rows than this.
constexpr int64_t kMaxRows = 1024;

// Packed operands are second copies, which a large model cannot afford.
constexpr int64_t kBudgetBytes = 64 << 20;

int64_t TermsInWord(const Instruction& dot) {
  return ByteWidth(dot.shape().type) / ByteWidth(dot.operand_shape(1).type);
}

// Cuts dimension `dim` into two, of which the second is `inner` long.
Value SplitDim(Value x, int64_t dim, int64_t inner, Builder& b) {
  Sizes sizes = b.SizesOf(x);
  if (!b.ok()) return x;
  sizes[dim].bound /= inner;
  sizes.insert(sizes.begin() + dim + 1, inner);
  return b.Reshape(x, sizes);
}

class Packer {
 public:
  // `reused` says by id which instructions are computed less often than the rest.
  absl::StatusOr<ComputationPtr> Run(const Computation& computation,
                                     const std::vector<bool>& reused) {
    // A transposed result swaps the operands' roles.
    std::vector<bool> transposed(computation.size());
    for (const Instruction& op : computation.instructions()) {
      if (op.opcode == Opcode::kTranspose && op.attrs().dimensions.back() != op.shape().rank() - 1)
        transposed[op.operands[0]->id] = true;
    }
    Simplifier b;
    return b.Finish(b.Rebuild(
        computation, b.ParametersLike(computation), [&](const Instruction& op, Values operands) {
          if (op.opcode == Opcode::kDot && reused[op.operands[1]->id] && !reused[op.id] &&
              !transposed[op.id] && IsWorthPacking(op)) {
            return Values{Pack(op, operands[0], operands[1], b)};
          }
          return CopyThroughControlFlow(op, std::move(operands), b, [&](const Computation& inner) {
            const bool is_body = op.opcode == Opcode::kWhile && &inner == op.called[1].get();
            return Run(inner,
                       is_body ? InvariantInstructions(inner) : std::vector<bool>(inner.size()));
          });
        }));
  }

 private:
  bool IsWorthPacking(const Instruction& dot) const {
    const Shape& rhs = dot.operand_shape(1);
    const Ints columns = RhsFreeDims(dot);
    if (columns.empty()) return false;
    const int64_t length = rhs.dims[columns.back()];
    const bool fills_panels = 3 * RoundUp(length, GemmPanelWidth(rhs.type)) <= 4 * length;
    const Ints& depth = dot.attrs().lhs_contracting;
    const Shape& lhs = dot.operand_shape(0);
    const bool fills_words =
        TermsInWord(dot) == 1 || (!depth.empty() && !lhs.bounded(depth.back()) &&
                                  lhs.dims[depth.back()] % TermsInWord(dot) == 0);
    return fills_words && rhs.is_static() && fills_panels &&
           std::max(lhs.rank(), rhs.rank()) + 1 < kMaxRank && dot.shape().rank() < kMaxRank &&
           rhs.bytes() <= budget_ &&
           Product(Pick(dot.operand_shape(0).dims, LhsFreeDims(dot))) <= kMaxRows;
  }

  // x[m,k] w[k,n] becomes x[m,k] w[n/16,k,16], whose result [m,n/16,16] is the same memory. The
  // last panel is filled up with zeros. In bf16 it is x[m,k/2,2] w[n/16,k/2,16,2], for whole words.
  Value Pack(const Instruction& dot, Value lhs, Value rhs, Builder& b) {
    budget_ -= rhs.shape().bytes();
    Attributes attrs = dot.attrs();
    const Ints columns = RhsFreeDims(dot);
    const int64_t width = GemmPanelWidth(rhs.type());
    const auto batch = std::ssize(attrs.rhs_batch);
    const auto outer = batch + std::ssize(columns);
    const auto depth = std::ssize(attrs.rhs_contracting);
    const int64_t length = dot.shape().dims.back();
    std::vector<PadDim> padding(rhs.rank());
    padding[columns.back()].high = RoundUp(length, width) - length;
    Value packed = b.Transpose(b.Pad(rhs, b.Scalar(rhs.type(), 0.0), std::move(padding)),
                               Join({attrs.rhs_batch, columns, attrs.rhs_contracting}));
    packed = b.Transpose(SplitDim(packed, outer - 1, width, b),
                         Join({Sequence(outer), Sequence(depth, outer + 1), {outer}}));
    attrs.rhs_batch = Sequence(batch);
    attrs.rhs_contracting = Sequence(depth, outer);
    if (const int64_t terms = TermsInWord(dot); terms > 1) {
      const int64_t last = outer + depth - 1;
      packed = b.Transpose(SplitDim(packed, last, terms, b),
                           Join({Sequence(last + 1), {last + 2, last + 1}}));
      attrs.rhs_contracting.push_back(last + 2);
      const int64_t split = attrs.lhs_contracting.back();
      lhs = SplitDim(lhs, split, terms, b);
      for (Ints* dims : {&attrs.lhs_batch, &attrs.lhs_contracting}) {
        for (int64_t& d : *dims) d += d > split ? 1 : 0;
      }
      attrs.lhs_contracting.push_back(split + 1);
    }
    const Value product =
        b.Op(Opcode::kDot, {lhs, b.Op(Opcode::kCopy, {packed})}, std::move(attrs), dot.shapes);
    Sizes joined = b.SizesOf(product, Sequence(std::max(product.rank() - 2, 0)));
    joined.push_back(RoundUp(length, width));
    return b.Slice(b.Reshape(product, joined), dot.shape().rank() - 1, 0, length);
  }

  int64_t budget_ = kBudgetBytes;
};

}  // namespace

absl::Status PackReusedOperands(Module& module, const PassContext& context) {
  const Computation& entry = *module.entry;
  if (!entry.Contains(Opcode::kDot)) return absl::OkStatus();
  Uniformity uniformity(context.replicas);
  const ValueMap<bool>& uniform = uniformity.Of(entry, context.shared_parameters);
  std::vector<bool> reused;
  for (const Instruction& op : entry.instructions())
    reused.push_back(!op.shapes.empty() && uniform[{&op}]);
  ASSIGN_OR_RETURN(module.entry, Packer().Run(entry, reused));
  return absl::OkStatus();
}

}  // namespace tpusim
