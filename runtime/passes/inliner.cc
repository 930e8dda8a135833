// The text says which dimensions are bounded only where its author cared to. Inlining works it out
// anew from the parameters, and makes XLA's silent cut of a fixed operand an instruction:
//
//   x = f32[<=4] parameter(0)           x = f32[<=4] parameter(0)
//   c = f32[4] constant(...)      ->    c = f32[<=4] set-dimension-size(constant, size of x)
//   y = f32[4] call(x, c), add          y = f32[<=4] add(x, c)
#include "ops/base/text.h"
#include "ops/builder/builder.h"
#include "ops/defs/custom_calls.h"
#include "ops/defs/op_table.h"
#include "runtime/passes/core_groups.h"
#include "runtime/passes/passes.h"
namespace tpusim {
namespace {

using OriginPtr = std::shared_ptr<const Origin>;

// An instruction without a source line or a module, as in jnp.where's body, has its caller's. All
// that a recomputed call does is recomputed.
OriginPtr OriginUnder(const OriginPtr& own, const OriginPtr& caller) {
  if (!own || !caller) return own ? own : caller;
  const bool takes_source = own->source.empty() && !caller->source.empty();
  const bool takes_module = own->module.empty() && !caller->module.empty();
  if (!takes_source && !takes_module && !caller->is_recomputed) return own;
  auto origin = std::make_shared<Origin>(*own);
  if (takes_source) origin->source = caller->source;
  if (takes_module) origin->module = caller->module;
  origin->is_recomputed |= caller->is_recomputed;
  return origin;
}

// [<=4,6] to [8,3]: the dimensions fall into runs with equal products, and in each run one
// dimension of the result takes up the real size.
Sizes ReshapedSizes(const Instruction& reshape, Value x, Builder& b) {
  const Dims& from = reshape.operand_shape(0).dims;
  const Shape& to = reshape.shape();
  Sizes sizes = FixedSizes(to.dims);
  for (int i = 0, j = 0; i < x.rank() && j < to.rank();) {
    const bool skip_from = from[i] == 1 && !x.shape().bounded(i);
    const bool skip_to = to.dims[j] == 1 && !to.bounded(j) && (from[i] != 1 || skip_from);
    if (skip_from || skip_to) {
      i += skip_from ? 1 : 0;
      j += skip_to ? 1 : 0;
      continue;
    }
    Ints taken{i++};
    Ints given{j++};
    for (int64_t gap = 0;
         (gap = Product(Pick(from, taken)) - Product(Pick(to.dims, given))) != 0;) {
      if (gap < 0 ? i == x.rank() : j == to.rank()) return sizes;
      gap < 0 ? taken.push_back(i++) : given.push_back(j++);
    }
    const Size total = b.ProductOf(b.SizesOf(x, taken));
    if (!total.real || total.bound == 0) continue;
    const auto preference = [&](int64_t d) {
      return 2 * int{to.bounded(d)} + int{d == reshape.attrs().inferred_dimension};
    };
    const int64_t chosen = *std::ranges::max_element(given, {}, preference);
    const int64_t others = Product(Pick(to.dims, given)) / std::max<int64_t>(to.dims[chosen], 1);
    sizes[chosen].real =
        others == 1 ? total.real : b.Op(Opcode::kDivide, {total.real, b.Int(others)});
  }
  return sizes;
}

class Inliner {
 public:
  Inliner(const Module& module, int64_t replicas, Inlining inlining)
      : module_(module),
        inlining_(inlining),
        grid_{replicas,
              module.StatedCores() == replicas ? std::max<int64_t>(module.partition_count, 1) : 1} {
  }

  absl::StatusOr<ComputationPtr> Flatten(const Computation& computation,
                                         absl::Span<const Shape> parameters,
                                         const OriginPtr& caller) {
    Builder b;
    Values arguments;
    for (size_t i = 0; i < parameters.size(); ++i) {
      b.set_origin(computation.parameters[i]->origin);
      arguments.push_back(b.Parameter(parameters[i]));
    }
    return b.Finish(Splice(computation, arguments, caller, b));
  }

 private:
  Values Splice(const Computation& computation, ValueSpan arguments, const OriginPtr& caller,
                Builder& b) {
    return b.Rebuild(computation, arguments, [&](const Instruction& op, Values operands) {
      b.set_origin(OriginUnder(op.origin, caller));
      return Translate(op, std::move(operands), b);
    });
  }

  Values Translate(const Instruction& op, Values operands, Builder& b) {
    switch (op.opcode) {
      case Opcode::kCustomCall:
        if (inlining_ == Inlining::kAsOnTpu || CustomCallOf(op) != CustomCall::kPallas ||
            op.called.empty()) {
          break;
        }
        [[fallthrough]];
      case Opcode::kCall:
      case Opcode::kFusion:
        return Splice(*op.called[0], operands, OriginPtr(b.origin()), b);
      case Opcode::kReplicaId:
      case Opcode::kPartitionId:
        return {CoreCoordinate(op.opcode, b)};
      case Opcode::kReshape:
        if (operands[0].shape().is_static()) break;
        return {b.Reshape(operands[0], ReshapedSizes(op, operands[0], b))};
      case Opcode::kSelect:
      case Opcode::kClamp:
        for (Value& operand : operands) {
          if (operand.rank() == 0) operand = b.Splat(operand, operands[1]);
        }
        break;
      default:
        break;
    }
    Instruction copy{op.opcode, std::move(operands), op.shapes, op.attributes, op.called};
    absl::Status status = FlattenCallees(copy, b.origin());
    if (!status.ok()) return {b.Adopt(status)};
    if (op.op_class() == OpClass::kCollective) status = SpellOutGroups(copy);
    if (!status.ok()) return {b.Fail(status)};
    if (module_.cuts_fixed_operands && copy.IsDynamic()) AlignOperands(copy, b);
    Values results = b.Add(std::move(copy));
    if (op.op_class() == OpClass::kCollective && b.ok() &&
        !results[0].shape().CanEqual(op.shape())) {
      b.Fail(Invalid("is declared as ", op.shape().ToString(), ", but on ",
                     Plural(grid_.cores, "replica"), " gives ", results[0].shape().ToString()));
    }
    return results;
  }

  // Hand-written HLO often states neither count, and means the core's number by both.
  Value CoreCoordinate(Opcode opcode, Builder& b) const {
    const bool single =
        module_.awaits_partitioning || (module_.StatedCores() > 0 && grid_.partitions == 1);
    if (opcode == Opcode::kPartitionId && single) return b.Scalar(DType::kU32, 0.0);
    const Value core = b.Op(Opcode::kCoreId, {});
    if (grid_.partitions == 1) return core;
    return b.Op(opcode == Opcode::kReplicaId ? Opcode::kDivide : Opcode::kRemainder,
                {core, b.Scalar(DType::kU32, grid_.partitions)});
  }

  absl::Status SpellOutGroups(Instruction& collective) {
    Attributes attrs = collective.attrs();
    ASSIGN_OR_RETURN(attrs.groups, ResolveGroups(collective, grid_));
    if (attrs.groups == last_groups_) attrs.groups = last_groups_;  // Shares the memory.
    last_groups_ = attrs.groups;
    attrs.global_ids = true;
    collective.set_attrs(std::move(attrs));
    return absl::OkStatus();
  }

  absl::Status FlattenCallees(Instruction& op, const OriginPtr& caller) {
    if (op.opcode == Opcode::kWhile) return FlattenLoop(op, caller);
    const Instruction original = op;
    for (int i = 0; i < std::ssize(op.called); ++i) {
      const Computation& callee = *original.called[i];
      if (op.opcode == Opcode::kConditional) {
        ASSIGN_OR_RETURN(op.called[i],
                         Flatten(callee, ShapesOf(BranchArguments(original, i)), caller));
        continue;
      }
      if (!functions_.contains(&callee)) {
        ASSIGN_OR_RETURN(ComputationPtr flat,
                         Flatten(callee, ShapesOf(callee.parameters), nullptr));
        functions_[&callee] = std::move(flat);
      }
      op.called[i] = functions_[&callee];
    }
    return absl::OkStatus();
  }

  // A dimension of the state is bounded if it is so on the way in, or becomes so in the body.
  absl::Status FlattenLoop(Instruction& loop, const OriginPtr& caller) {
    const ComputationPtr body = loop.called[1];
    Shapes state = ShapesOf(body->parameters);
    Shapes reached = ShapesOf(loop.operands);
    for (size_t round = 0;; ++round) {
      const Shapes before = state;
      for (size_t i = 0; i < state.size(); ++i) state[i].Cover(reached[i]);
      if (round > 0 && state == before) break;
      REQUIRE(round <= state.size() + 1, loop.Describe(), ": the loop's state outgrows its bounds");
      ASSIGN_OR_RETURN(loop.called[1], Flatten(*body, state, caller));
      reached = ShapesOf(loop.called[1]->results);
    }
    ASSIGN_OR_RETURN(loop.called[0], Flatten(*loop.called[0], state, caller));
    return absl::OkStatus();
  }

  // The shape rule tells which fixed dimensions meet bounded ones.
  static void AlignOperands(Instruction& op, Builder& b) {
    for (bool changed = true; changed && b.ok();) {
      Inference inference(op);
      if (!Infer(inference).ok()) return;
      changed = false;
      for (const auto& [fixed, bounded] : inference.mixed_ties) {
        if (fixed.operand < 0 || bounded.operand < 0 || fixed.size < bounded.size || !b.ok())
          continue;
        Value& operand = op.operands[fixed.operand];
        if (operand.shape().bounded(fixed.dim)) continue;
        operand =
            b.SetSize(operand, fixed.dim, b.SizeOf(op.operands[bounded.operand], bounded.dim).real);
        changed = true;
      }
    }
    if (op.op_class() == OpClass::kElementwise) op.operands = b.BroadcastTogether(op.operands);
  }

  const Module& module_;
  const Inlining inlining_;
  const CoreGrid grid_;
  CoreLists last_groups_;
  absl::flat_hash_map<const Computation*, ComputationPtr> functions_;
};

}  // namespace

absl::Status InlineCalls(Module& module, const PassContext& context) {
  REQUIRE(module.StatedCores() == 0 || module.StatedCores() == context.replicas,
          "the program is for ", module.StatedCores(), " replicas, not ", context.replicas);
  ASSIGN_OR_RETURN(module.entry,
                   Inliner(module, context.replicas, context.inlining)
                       .Flatten(*module.entry, ShapesOf(module.entry->parameters), nullptr));
  return absl::OkStatus();
}

}  // namespace tpusim
