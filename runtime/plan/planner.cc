// For all-reduce(negate(x)), where each replica has its own x, the plan is:
//
//   core  c0 = feed()
//   core  c1 = kernel(c0)
//   core  contribute(c1)
//   core  s0 = wait()
//   host  output(s0)
//
// A "c" slot is a core's own, and an "s" slot is shared. `tpusim inspect --after plan` prints this.
#include "runtime/plan/planner.h"

#include "ops/analysis/loops.h"
#include "ops/analysis/uniformity.h"
#include "ops/cpu/kernels.h"
#include "ops/defs/custom_calls.h"
#include "ops/defs/op_table.h"
#include "runtime/plan/phases.h"
#include "runtime/plan/plan_writer.h"
#include "runtime/plan/schedule.h"

namespace tpusim {
namespace {

using Kind = Thunk::Kind;

// Who runs a computation.
enum class Mode : uint8_t {
  kPod,   // All replicas in thunk: the host does the uniform work, and cores the rest, in phases.
  kHost,  // The host alone, since all of it is uniform.
  kCore,  // Each core at its own pace.
};

struct Binding {
  Slot slot;
  bool owned = false;      // The computation that has it releases it after its last use.
  bool read_only = false;  // It passes through a loop, so nothing in there updates it in place.
};

using Bindings = absl::InlinedVector<Binding, 2>;

double GuessNanoseconds(const Instruction& op) {
  double bytes = 0;
  for (const Shape& shape : op.shapes) bytes += static_cast<double>(shape.bytes());
  return 100 + Flops(op) / 50 + bytes / 20;
}

class Planner {
 public:
  explicit Planner(int64_t replicas) : writer_(replicas), uniformity_(replicas) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Run(const ComputationPtr& entry,
                                                  const Uniformity::Flags& shared_parameters) {
    writer_.plan().programs.push_back(entry);
    ASSIGN_OR_RETURN(const Bindings results, Emit(*entry, {}, shared_parameters, Mode::kPod));
    std::vector<Slot> none;
    for (const Binding& result : results)
      writer_.plan().shared_results.push_back(result.slot.shared);
    for (bool shared : {true, false}) {
      Thunk output{.kind = Kind::kOutput, .shared = shared};
      for (int i = 0; i < std::ssize(results); ++i) {
        if (results[i].slot.shared != shared) continue;
        output.operands.push_back(results[i].slot);
        output.targets.push_back(i);
      }
      if (!output.operands.empty()) writer_.Append(std::move(output), none);
    }
    return writer_.Finish();
  }

 private:
  // One computation while its thunks are written.
  struct Scope {
    Mode mode;
    const ValueMap<bool>* uniform;  // For kPod.
    ValueMap<Binding> bindings;
    ValueMap<int> uses;
    // Slots whose last reader has been written. Only the host empties shared ones, so they wait
    // here until it next runs; and the other way round.
    std::array<std::vector<Slot>, 2> dead;
    std::vector<Thunk::Arrival> started;

    bool IsShared(Value value) const {
      return mode == Mode::kPod ? (*uniform)[value] : mode == Mode::kHost;
    }

    Slots SlotsOf(ValueSpan values) const {
      Slots slots;
      for (Value value : values) slots.push_back(bindings[value].slot);
      return slots;
    }

    void Use(Value value) {
      if (--uses[value] == 0) DropIfOwned(value);
    }

    void DropIfOwned(Value value) {
      if (bindings[value].owned) dead[bindings[value].slot.shared].push_back(bindings[value].slot);
    }
  };

  // The entry has no `arguments`: it is fed when it needs each.
  absl::StatusOr<Bindings> Emit(const Computation& computation, const Bindings& arguments,
                                const Uniformity::Flags& uniform_parameters, Mode mode) {
    Scope scope{mode,
                mode == Mode::kPod ? &uniformity_.Of(computation, uniform_parameters) : nullptr,
                ValueMap<Binding>(computation), ValueMap<int>(computation)};
    const Schedule schedule = ScheduleComputation(computation, Stages(computation, scope));
    writer_.plan().programs.push_back(schedule.fusions);
    for (const Task& task : schedule.tasks) {
      for (Value operand : task.operands) ++scope.uses[operand];
    }
    for (Value result : computation.results) ++scope.uses[result];
    ValueMap<int> fed_from(computation, -1);
    for (int i = 0; i < std::ssize(computation.parameters); ++i) {
      const Value parameter = computation.parameters[i];
      if (arguments.empty()) {
        fed_from[parameter] = i;
        continue;
      }
      scope.bindings[parameter] = arguments[i];
      if (scope.uses[parameter] == 0) scope.DropIfOwned(parameter);
    }
    for (size_t i = 0; i < schedule.tasks.size(); ++i) {
      const Task& task = schedule.tasks[i];
      if (task.instruction->opcode != Opcode::kParameter) {
        RETURN_IF_ERROR(EmitTask(task, scope));
      } else if (const int argument = fed_from[task.results[0]]; argument >= 0) {
        Append({.kind = Kind::kFeed, .index = argument}, task, scope);
      }
      const bool ends_stage =
          i + 1 == schedule.tasks.size() || schedule.tasks[i + 1].stage != task.stage;
      if (ends_stage || mode == Mode::kCore) EmitWait(scope);
    }
    for (std::vector<Slot>& dead : scope.dead) writer_.Release(dead);
    return scope.bindings.Get(computation.results);
  }

  std::vector<int> Stages(const Computation& computation, const Scope& scope) {
    if (scope.mode != Mode::kPod) return std::vector<int>(computation.size());
    std::vector<bool> runs_on_host;
    for (const Instruction& op : computation.instructions()) {
      runs_on_host.push_back(NeedsOtherCores(op) ? uniformity_.RunsInStep(op, *scope.uniform)
                                                 : op.shapes.empty() || scope.IsShared({&op}));
    }
    return AssignStages(computation, runs_on_host);
  }

  static bool OnHost(const Task& task, const Scope& scope) {
    return scope.mode == Mode::kPod ? IsSharedStage(task.stage) : scope.mode == Mode::kHost;
  }

  Slots NewResults(ValueSpan results, Scope& scope) {
    for (Value result : results)
      scope.bindings[result] = {writer_.NewSlot(scope.IsShared(result), result), true};
    return scope.SlotsOf(results);
  }

  static void DropUnused(ValueSpan results, Scope& scope) {
    for (Value result : results) {
      if (scope.uses[result] == 0) scope.DropIfOwned(result);
    }
  }

  int Append(Thunk thunk, Scope& scope) {
    std::vector<Slot>& dead = scope.dead[thunk.shared];
    return writer_.Append(std::move(thunk), dead);
  }

  void Append(Thunk thunk, const Task& task, Scope& scope) {
    thunk.shared = OnHost(task, scope);
    thunk.instruction = task.instruction;
    thunk.operands = scope.SlotsOf(task.operands);
    const bool gives_results = thunk.kind != Kind::kContribute;
    if (gives_results) thunk.results = NewResults(task.results, scope);
    if (!thunk.shared)
      writer_.plan().core_nanoseconds += repeats_ * GuessNanoseconds(*task.instruction);
    for (Value operand : task.operands) scope.Use(operand);
    Append(std::move(thunk), scope);
    if (gives_results) DropUnused(task.results, scope);
  }

  absl::Status EmitTask(const Task& task, Scope& scope) {
    const Instruction& op = *task.instruction;
    if (op.opcode == Opcode::kWhile) return EmitLoop(task, scope);
    if (op.opcode == Opcode::kConditional) return EmitConditional(task, scope);
    if (op.opcode == Opcode::kConstant) {
      scope.bindings[task.results[0]] = {writer_.ConstantSlot(op.attrs().literal)};
      return absl::OkStatus();
    }
    Thunk thunk{.kind = Kind::kKernel};
    if (op.opcode == Opcode::kCoreId) {
      thunk.kind = Kind::kCoreId;
    } else if (CustomCallOf(op) == CustomCall::kHostCallback) {
      thunk.kind = Kind::kCallback;
      ASSIGN_OR_RETURN(thunk.index, At(op.Describe(), CallbackIndex(op)));
    } else if (op.op_class() == OpClass::kCollective) {
      thunk.kind = Kind::kContribute;
      ASSIGN_OR_RETURN(thunk.index, writer_.CollectiveFor(op, /*alone=*/scope.mode == Mode::kPod));
      scope.started.push_back({thunk.index, {}, &op});
    } else if (op.IsDynamic()) {
      thunk.dynamic = std::make_unique<DynamicKernel>(op);
    } else if (op.opcode == Opcode::kDynamicSlice && scope.bindings[task.operands[0]].read_only) {
      ASSIGN_OR_RETURN(thunk.kernel, PrepareSliceOfReadOnly(op));
    } else {
      ASSIGN_OR_RETURN(thunk.kernel, At(op.Describe(), Prepare(op)));
    }
    Append(std::move(thunk), task, scope);
    return absl::OkStatus();
  }

  void EmitWait(Scope& scope) {
    if (scope.started.empty()) return;
    writer_.Release(scope.dead[0]);
    for (Thunk::Arrival& arrival : scope.started)
      arrival.results = NewResults(arrival.instruction->results(), scope);
    Append({.kind = Kind::kWait, .arrivals = scope.started}, scope);
    for (const Thunk::Arrival& arrival : scope.started)
      DropUnused(arrival.instruction->results(), scope);
    scope.started.clear();
  }

  // Cores go first: what they read may be a shared slot that the host is about to overwrite.
  void EmitMoves(const Slots& from, const Slots& to, Scope& scope) {
    for (bool shared : {false, true}) {
      Thunk move{.kind = Kind::kMove, .shared = shared};
      for (size_t i = 0; i < to.size(); ++i) {
        if (to[i].shared != shared) continue;
        move.operands.push_back(from[i]);
        move.results.push_back(to[i]);
      }
      if (!move.results.empty() || !scope.dead[shared].empty()) Append(std::move(move), scope);
    }
  }

  // Moves what a called computation gave into `to`, and lets go of it. Its slots are released by
  // the same thunks, so an array that is updated in place keeps a single owner.
  void EmitReturn(const Bindings& results, const Slots& to, const Computation& callee) {
    Scope inner{Mode::kCore, nullptr, ValueMap<Binding>(callee), ValueMap<int>(callee)};
    inner.bindings.Set(callee.results, results);
    for (Value result : callee.results) ++inner.uses[result];
    for (Value result : callee.results) inner.Use(result);
    Slots from;
    Slots into;
    for (size_t i = 0; i < to.size(); ++i) {
      if (results[i].slot == to[i] && !results[i].owned) continue;
      from.push_back(results[i].slot);
      into.push_back(to[i]);
    }
    EmitMoves(from, into, inner);
  }

  Mode ModeInside(const Task& control, const Scope& scope) const {
    if (!OnHost(control, scope)) return Mode::kCore;
    return NeedsOtherCores(*control.instruction) ? Mode::kPod : Mode::kHost;
  }

  static Bindings Borrowed(const Slots& slots) {
    Bindings bindings;
    for (Slot slot : slots) bindings.push_back({slot, false});
    return bindings;
  }

  static Uniformity::Flags SharedFlags(const Slots& slots) {
    Uniformity::Flags flags;
    for (Slot slot : slots) flags.push_back(slot.shared);
    return flags;
  }

  //         state = operands
  //   top:  condition; branch body, done
  //   body: ...; state = its results; repeat top
  //   done:
  absl::Status EmitLoop(const Task& task, Scope& scope) {
    const Instruction& loop = *task.instruction;
    const Mode mode = ModeInside(task, scope);
    const bool shared = mode != Mode::kCore;
    Values changing;
    Slots initial;
    for (Value result : task.results) {
      const Value operand = task.operands[result.index];
      scope.bindings[result] = {.slot = scope.bindings[operand].slot, .read_only = true};
      if (PassesThrough(loop, result.index)) continue;
      changing.push_back(result);
      initial.push_back(scope.bindings[operand].slot);
      scope.Use(operand);
    }
    const Slots own_state = NewResults(changing, scope);
    EmitMoves(initial, own_state, scope);
    const Slots state = scope.SlotsOf(task.results);
    for (Slot slot : own_state) writer_.Pin(slot, true);
    const double outer_repeats = std::exchange(repeats_, repeats_ * kGuessedIterations);

    const int top = writer_.position();
    ASSIGN_OR_RETURN(const Bindings go_on,
                     Emit(*loop.called[0], Borrowed(state), SharedFlags(state), mode));
    std::vector<Slot> tested;
    if (go_on[0].owned) tested.push_back(go_on[0].slot);
    const int branch = writer_.Append(
        {.kind = Kind::kBranch, .shared = shared, .operands = {go_on[0].slot}}, tested);
    ASSIGN_OR_RETURN(const Bindings next, Emit(*loop.called[1], scope.bindings.Get(task.results),
                                               SharedFlags(state), mode));
    EmitReturn(next, state, *loop.called[1]);
    Append({.kind = Kind::kRepeat, .shared = shared, .targets = {top}, .instruction = &loop},
           scope);
    writer_.plan().thunks[branch].targets = {branch + 1, writer_.position()};

    repeats_ = outer_repeats;
    for (Slot slot : own_state) writer_.Pin(slot, false);
    for (Value result : task.results) {
      if (PassesThrough(loop, result.index)) scope.Use(task.operands[result.index]);
    }
    DropUnused(changing, scope);
    return absl::OkStatus();
  }

  absl::Status EmitConditional(const Task& task, Scope& scope) {
    const Instruction& conditional = *task.instruction;
    const Mode mode = ModeInside(task, scope);
    const bool shared = mode != Mode::kCore;
    const Slots results = NewResults(task.results, scope);
    const int branch = Append(
        {.kind = Kind::kBranch, .shared = shared, .operands = scope.SlotsOf({task.operands[0]})},
        scope);
    std::vector<int> exits;
    for (int i = 0; i < std::ssize(conditional.called); ++i) {
      writer_.plan().thunks[branch].targets.push_back(writer_.position());
      const Slots arguments = scope.SlotsOf(BranchArguments(conditional, i));
      ASSIGN_OR_RETURN(const Bindings given, Emit(*conditional.called[i], Borrowed(arguments),
                                                  SharedFlags(arguments), mode));
      EmitReturn(given, results, *conditional.called[i]);
      exits.push_back(Append({.kind = Kind::kJump, .shared = shared}, scope));
    }
    for (int exit : exits) writer_.plan().thunks[exit].targets = {writer_.position()};
    for (Value operand : task.operands) scope.Use(operand);
    DropUnused(task.results, scope);
    return absl::OkStatus();
  }

  PlanWriter writer_;
  Uniformity uniformity_;
  double repeats_ = 1;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(const ComputationPtr& entry,
                                                     const std::vector<bool>& shared_parameters,
                                                     int64_t replicas) {
  return Planner(replicas).Run(entry, shared_parameters);
}

}  // namespace tpusim
