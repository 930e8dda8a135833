// A host callback has an effect, which no other pass knows of. So it is made a matter of data:
//
//   callback(x)                     t0 = core-id()
//   y = callback(x)        ==>      t1 = callback(x, t0)
//   return y                        y, t2 = callback(x, t1)
//                                   return y, t2
//
// Each callback now needs the one before it, and the last is a result. None can be dropped, merged,
// reordered or moved out of a loop. The token differs between cores, so each makes its own calls.
#include "ops/builder/builder.h"
#include "ops/defs/custom_calls.h"
#include "runtime/passes/passes.h"

namespace tpusim {
namespace {

const Shape& TokenShape() {
  static const Shape shape(DType::kU32, {});
  return shape;
}

class TokenThreader {
 public:
  bool HasCallbacks(const Computation& computation) {
    if (!computation.Contains(Opcode::kCustomCall)) return false;
    if (const auto known = has_.find(&computation); known != has_.end()) return known->second;
    const bool has = std::ranges::any_of(computation.instructions(),
                                         [&](const Instruction& op) { return NeedsToken(op); });
    return has_[&computation] = has;
  }

  absl::StatusOr<ComputationPtr> Entry(const Computation& entry) {
    Builder b;
    const Values parameters = b.ParametersLike(entry);
    return b.Finish(Thread(entry, parameters, b.Op(Opcode::kCoreId, {}), b));
  }

 private:
  bool NeedsToken(const Instruction& op) {
    const CustomCall call = CustomCallOf(op);
    const bool runs_callees = op.opcode == Opcode::kCall || op.opcode == Opcode::kFusion ||
                              IsControlFlow(op.opcode) || call == CustomCall::kPallas;
    return call == CustomCall::kHostCallback ||
           (runs_callees && std::ranges::any_of(op.called, [&](const ComputationPtr& callee) {
              return HasCallbacks(*callee);
            }));
  }

  // Gives the results and then the token.
  Values Thread(const Computation& computation, ValueSpan arguments, Value token, Builder& b) {
    ValueMap<Value> map(computation);
    map.Set(computation.parameters, arguments);
    for (const Instruction& op : computation.instructions()) {
      if (op.opcode == Opcode::kParameter) continue;
      const bool needs_token = NeedsToken(op);
      const Values operands = map.Get(op.operands);
      const Values results = needs_token ? WithToken(op, operands, token, b) : b.Copy(op, operands);
      if (!b.ok()) return {};
      if (needs_token) token = results.back();
      map.Set(op.results(), results);
    }
    Values results = map.Get(computation.results);
    results.push_back(token);
    return results;
  }

  Values WithToken(const Instruction& op, const Values& operands, Value token, Builder& b) {
    Instruction copy{op.opcode, operands, op.shapes, op.attributes, {}, op.origin};
    copy.shapes.push_back(TokenShape());
    size_t end = 1;  // Of a branch's arguments.
    for (const ComputationPtr& callee : op.called) {
      const bool is_condition = op.opcode == Opcode::kWhile && copy.called.empty();
      absl::StatusOr<ComputationPtr> threaded = Callee(*callee, is_condition);
      if (!threaded.ok()) return {b.Adopt(threaded.status())};
      copy.called.push_back(*std::move(threaded));
      if (op.opcode != Opcode::kConditional) continue;
      end += callee->parameters.size();
      copy.operands.insert(copy.operands.begin() + end++, token);
    }
    if (op.opcode != Opcode::kConditional) copy.operands.push_back(token);
    return b.Add(std::move(copy));
  }

  absl::StatusOr<ComputationPtr> Callee(const Computation& callee, bool is_condition) {
    const std::pair key(&callee, is_condition);
    if (const auto known = threaded_.find(key); known != threaded_.end()) return known->second;
    Builder b;
    const Values parameters = b.ParametersLike(callee);
    Values results = Thread(callee, parameters, b.Parameter(TokenShape()), b);
    if (is_condition && b.ok()) {
      // A condition has room for only one result, which is made to need the token.
      const Value always = b.Compare(Direction::kGe, results[1], b.Like(results[1], 0.0));
      results = {HasCallbacks(callee) ? b.Op(Opcode::kAnd, {results[0], always}) : results[0]};
    } else if (b.ok()) {
      // A loop that handed the token on unchanged would be dead, and its condition with it.
      results.back() = b.Op(Opcode::kAdd, {results.back(), b.Like(results.back(), 1.0)});
    }
    ASSIGN_OR_RETURN(ComputationPtr threaded, b.Finish(std::move(results)));
    return threaded_[key] = std::move(threaded);
  }

  absl::flat_hash_map<const Computation*, bool> has_;
  absl::flat_hash_map<std::pair<const Computation*, bool>, ComputationPtr> threaded_;
};

}  // namespace

absl::Status OrderCallbacks(Module& module, const PassContext& /*context*/) {
  TokenThreader threader;
  if (!threader.HasCallbacks(*module.entry)) return absl::OkStatus();
  ASSIGN_OR_RETURN(module.entry, threader.Entry(*module.entry));
  return absl::OkStatus();
}

}  // namespace tpusim
