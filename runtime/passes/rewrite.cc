#include "runtime/passes/rewrite.h"

#include "runtime/passes/simplifier.h"

namespace tpusim {
namespace {

class Rewriter {
 public:
  Rewriter(absl::Span<const Opcode> opcodes, Simplifying simplifying, Rewrite rewrite)
      : opcodes_(opcodes), simplifying_(simplifying), rewrite_(rewrite) {}

  absl::StatusOr<ComputationPtr> Run(const ComputationPtr& computation) {
    if (std::ranges::none_of(opcodes_,
                             [&](Opcode opcode) { return computation->Contains(opcode); }))
      return computation;
    if (const auto known = done_.find(computation); known != done_.end()) return known->second;
    const std::unique_ptr<Builder> b = simplifying_ == Simplifying::kYes
                                           ? std::make_unique<Simplifier>()
                                           : std::make_unique<Builder>();
    ASSIGN_OR_RETURN(ComputationPtr rewritten,
                     b->Finish(b->Rebuild(*computation, b->ParametersLike(*computation),
                                          [&](const Instruction& op, Values operands) {
                                            return Translate(op, std::move(operands), *b);
                                          })));
    return done_[computation] = std::move(rewritten);
  }

 private:
  Values Translate(const Instruction& op, Values operands, Builder& b) {
    Instruction copy{op.opcode,     std::move(operands), op.shapes,
                     op.attributes, op.called,           op.origin};
    for (ComputationPtr& callee : copy.called) {
      absl::StatusOr<ComputationPtr> inner = Run(callee);
      if (!inner.ok()) return {b.Adopt(inner.status())};
      callee = *std::move(inner);
    }
    if (std::ranges::count(opcodes_, op.opcode) > 0) {
      if (std::optional<Values> results = rewrite_(copy, b))
        return Checked(op, *std::move(results), b);
    }
    return b.Add(std::move(copy));
  }

  // No shape rule has vouched for what the text declares of a custom call.
  static Values Checked(const Instruction& op, Values results, Builder& b) {
    if (b.ok() && !std::ranges::equal(op.shapes, results, &Shape::CanEqual, {}, &Value::shape)) {
      b.Fail(Invalid("is declared as ", ShapesText(op.shapes), ", but gives ",
                     ShapesText(ShapesOf(results))));
    }
    return results;
  }

  absl::Span<const Opcode> opcodes_;
  Simplifying simplifying_;
  Rewrite rewrite_;
  absl::flat_hash_map<ComputationPtr, ComputationPtr> done_;
};

}  // namespace

absl::Status RewriteEach(Module& module, absl::Span<const Opcode> opcodes, Simplifying simplifying,
                         Rewrite rewrite) {
  ASSIGN_OR_RETURN(module.entry, Rewriter(opcodes, simplifying, rewrite).Run(module.entry));
  return absl::OkStatus();
}

Values CopyThroughControlFlow(const Instruction& op, Values operands, Builder& b,
                              ComputationPass pass) {
  Instruction copy{op.opcode, std::move(operands), op.shapes, op.attributes, op.called, op.origin};
  for (size_t i = 0; i < op.called.size() && IsControlFlow(op.opcode); ++i) {
    absl::StatusOr<ComputationPtr> inner = pass(*op.called[i]);
    if (!inner.ok()) return {b.Adopt(inner.status())};
    copy.called[i] = *std::move(inner);
  }
  return b.Add(std::move(copy));
}

}  // namespace tpusim
