// A training step whose weights `w` are the same on all replicas, and whose batch `x` is not:
//
//                              earliest   latest   chosen
//   h = dot(x, w)                 1          1        1     the cores' first phase
//   g = all-reduce(grad(h))       1          1        1
//   new = subtract(w, g)          2          2        2     the host, once
//   best = arg-max(h)             1          3        1
//   y = dot(x, new)               3          3        3     the cores' second phase
//
// Only the results need `best`, so it could wait for stage 3. But then every replica would hold its
// large `h` until then, so it follows that operand instead.
#include "runtime/plan/phases.h"

namespace tpusim {
namespace {

class Stager {
 public:
  Stager(const Computation& computation, const std::vector<bool>& runs_on_host)
      : computation_(computation),
        runs_on_host_(runs_on_host),
        live_(computation.Live()),
        earliest_(computation.size()) {}

  std::vector<int> Run() {
    int last = 0;
    for (const Instruction& op : computation_.instructions()) {
      int ready = 0;
      for (Value operand : op.operands)
        ready = std::max(ready, earliest_[operand->id] + Delay(*operand.instruction));
      earliest_[op.id] = ready + (Suits(op, ready) ? 0 : 1);
      if (live_[op.id]) last = std::max(last, earliest_[op.id] + Delay(op));
    }
    std::vector<int> stages(computation_.size(), last);
    MakeLatest(stages);
    FollowLargeOperands(stages);
    MakeLatest(stages, /*keep=*/true);
    return stages;
  }

 private:
  static int Delay(const Instruction& op) { return op.op_class() == OpClass::kCollective ? 1 : 0; }
  bool Suits(const Instruction& op, int stage) const {
    return IsSharedStage(stage) == runs_on_host_[op.id];
  }

  // Lowers each stage until all users come after it. With `keep`, the entries are stages already,
  // and not yet deadlines for the results.
  void MakeLatest(std::vector<int>& stages, bool keep = false) const {
    for (int id = computation_.size() - 1; id >= 0 && keep; --id)
      stages[id] += Delay(computation_.instructions()[id]);
    for (int id = computation_.size() - 1; id >= 0; --id) {
      const Instruction& op = computation_.instructions()[id];
      stages[id] -= Delay(op);
      if (!Suits(op, stages[id])) --stages[id];
      if (!live_[id]) continue;
      for (Value operand : op.operands)
        stages[operand->id] = std::min(stages[operand->id], stages[id]);
    }
  }

  // An accuracy that only the output needs should not keep the activations until the last phase.
  void FollowLargeOperands(std::vector<int>& stages) const {
    struct Held {
      int64_t bytes = -1;
      int stage = 0;
    };
    std::vector<Held> held(computation_.size());
    for (const Instruction& op : computation_.instructions()) {
      if (!live_[op.id] || runs_on_host_[op.id] || op.operands.empty()) continue;
      Held largest;
      for (Value operand : op.operands) {
        if (held[operand->id].bytes > largest.bytes) largest = held[operand->id];
      }
      if (op.op_class() == OpClass::kView) {
        held[op.id] = largest;
        continue;
      }
      int64_t bytes = 0;
      for (const Shape& shape : op.shapes) bytes = std::max(bytes, shape.bytes());
      if (bytes <= largest.bytes)
        stages[op.id] = std::min(stages[op.id], std::max(earliest_[op.id], largest.stage));
      held[op.id] = {bytes, stages[op.id] + 2 * Delay(op)};
    }
  }

  const Computation& computation_;
  const std::vector<bool>& runs_on_host_;
  const std::vector<bool> live_;
  std::vector<int> earliest_;
};

}  // namespace

std::vector<int> AssignStages(const Computation& computation,
                              const std::vector<bool>& runs_on_host) {
  return Stager(computation, runs_on_host).Run();
}

}  // namespace tpusim
