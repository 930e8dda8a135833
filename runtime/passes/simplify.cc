// The first pass on the way to kernels. It builds the program anew through a `Simplifier`, and
// brings iotas and reductions into the forms that loops run.
#include "ops/cpu/loop/element_function.h"
#include "runtime/passes/arg_max.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

class ComputationSimplifier {
 public:
  absl::StatusOr<ComputationPtr> Run(const Computation& computation) {
    return b_.Finish(b_.Rebuild(computation, b_.ParametersLike(computation),
                                [&](const Instruction& op, Values operands) {
                                  return Translate(op, std::move(operands));
                                }));
  }

 private:
  Values Translate(const Instruction& op, Values operands) {
    if (IsControlFlow(op.opcode)) {
      return CopyThroughControlFlow(op, std::move(operands), b_, [](const Computation& inner) {
        return ComputationSimplifier().Run(inner);
      });
    }
    if (op.opcode == Opcode::kIota)
      return {b_.Iota(op.shape().type, FixedSizes(op.shape().dims), op.attrs().dimensions[0])};
    if (op.opcode == Opcode::kReduce) {
      if (const std::optional<Opcode> fold = SingleFoldOf(*op.called[0]))
        return {ExpandFold(op, *fold, operands[0], operands[1])};
      if (std::optional<Values> found = ExpandArgMax(op, operands, b_)) return *std::move(found);
    }
    Instruction copy{op.opcode, std::move(operands), op.shapes, op.attributes};
    for (const ComputationPtr& function : op.called) {
      absl::StatusOr<ComputationPtr> simplified = SimplifyFunction(*function);
      if (!simplified.ok()) return {b_.Fail(simplified.status())};
      copy.called.push_back(*std::move(simplified));
    }
    return b_.Add(std::move(copy));
  }

  absl::StatusOr<ComputationPtr> SimplifyFunction(const Computation& function) {
    ComputationPtr& known = functions_[&function];
    if (known) return known;
    Simplifier b;
    ASSIGN_OR_RETURN(const ComputationPtr simplified,
                     b.Finish(b.Inline(function, b.ParametersLike(function))));
    RETURN_IF_ERROR(ElementFunction::Compile(*simplified).status());
    return known = simplified;
  }

  // Loops fold in a lane type, from the identity. Narrow floats are thus summed in f32, as on a
  // TPU.
  Value ExpandFold(const Instruction& reduce, Opcode fold, Value x, Value initial) {
    const DType lane = LaneType(x.type());
    Value total = b_.Reduce(fold, b_.Convert(x, lane), reduce.attrs().dimensions);
    const Tensor& literal = initial->attrs().literal;
    if (!literal.has_value() || literal.at(0) != IdentityOf(fold, lane).at(0)) {
      total = b_.Op(fold, {b_.Splat(b_.Convert(initial, lane), total), total});
    }
    return b_.Convert(total, x.type());
  }

  Simplifier b_;
  absl::flat_hash_map<const Computation*, ComputationPtr> functions_;
};

}  // namespace

absl::Status Simplify(Module& module, const PassContext& /*context*/) {
  ASSIGN_OR_RETURN(module.entry, ComputationSimplifier().Run(*module.entry));
  return absl::OkStatus();
}

}  // namespace tpusim
