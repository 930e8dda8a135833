#include "runtime/plan/schedule.h"

#include <queue>

#include "absl/container/flat_hash_map.h"
#include "runtime/plan/fusion_groups.h"

namespace tpusim {
namespace {

// Copies a group into a computation of its own, with the views that it reads through.
class FusionBuilder {
 public:
  explicit FusionBuilder(const FusionGroups& groups) : groups_(groups) {}

  Task Build(absl::Span<const Instruction* const> members, int stage, Computation& fusions) {
    Task task{.stage = stage};
    for (const Instruction* member : members) {
      const Value copy = copies_[{member}] = Clone(*member);
      if (!groups_.escapes[member->id]) continue;
      task.results.push_back({member});
      fused_->results.push_back(copy);
    }
    const Instruction& root = *members.back();
    Instruction fusion{Opcode::kFusion, operands_, ShapesOf(task.results),
                       nullptr,         {fused_},  root.origin};
    fusion.set_attrs({.fusion_kind = groups_.kind[root.id].value_or(FusionKind::kCopy)});
    task.instruction = &fusions.Append(std::move(fusion));
    task.operands = std::move(operands_);
    return task;
  }

 private:
  Value Clone(const Instruction& op) {
    Instruction copy{op.opcode, {}, op.shapes, op.attributes, op.called, op.origin};
    for (Value operand : op.operands) {
      const bool through_views =
          !groups_.is_view[op.id] || (copy.operands.empty() && groups_.continues[op.id]);
      copy.operands.push_back(Read(operand, through_views));
    }
    return {&fused_->Append(std::move(copy))};
  }

  Value Read(Value value, bool through_views) {
    const bool is_view = groups_.is_view[value->id];
    const bool inside = is_view ? through_views
                                : copies_.contains(value) ||
                                      (value->opcode == Opcode::kConstant && value.rank() == 0);
    auto& known = inside ? copies_ : parameters_;
    if (const auto found = known.find(value); found != known.end()) return found->second;
    Value made;
    if (inside) {
      made = Clone(*value.instruction);
    } else {
      made = fused_->parameters.emplace_back(Value{&fused_->Append({.shapes = {value.shape()}})});
      operands_.push_back(value);
    }
    return known[value] = made;
  }

  const FusionGroups& groups_;
  std::shared_ptr<Computation> fused_ = std::make_shared<Computation>();
  Values operands_;
  absl::flat_hash_map<Value, Value> copies_;
  absl::flat_hash_map<Value, Value> parameters_;
};

// In the order of their last instructions.
std::vector<Task> MakeTasks(const Computation& computation, const std::vector<int>& stages,
                            Computation& fusions) {
  const FusionGroups groups = FindFusionGroups(computation, stages);
  std::vector<absl::InlinedVector<const Instruction*, 1>> members(computation.size());
  for (const Instruction& op : computation.instructions()) {
    if (groups.group[op.id] != FusionGroups::kNone) members[groups.group[op.id]].push_back(&op);
  }
  std::vector<Task> tasks;
  for (const Instruction& op : computation.instructions()) {
    const int group = groups.group[op.id];
    if (group == FusionGroups::kNone || members[group].back() != &op) continue;
    tasks.push_back(groups.kind[op.id]
                        ? FusionBuilder(groups).Build(members[group], stages[op.id], fusions)
                        : Task{&op, op.operands, op.results(), stages[op.id]});
  }
  return tasks;
}

double BytesOf(ValueSpan values) {
  double bytes = 0;
  for (Value value : values) bytes += static_cast<double>(value.shape().bytes());
  return bytes;
}

// Lower goes first. The program's own order is kept, with three exceptions.
std::vector<int> Priorities(const std::vector<Task>& tasks,
                            const std::vector<std::vector<int>>& users,
                            const std::vector<int>& producer) {
  constexpr int kAtOnce = -1;
  const auto is_collective = [&](int task) {
    return tasks[task].instruction->op_class() == OpClass::kCollective;
  };
  std::vector<int> priorities(tasks.size());
  for (int i = 0; i < std::ssize(tasks); ++i) {
    const Task& task = tasks[i];
    const Opcode opcode = task.instruction->opcode;
    const double read = BytesOf(task.operands);
    const double written = BytesOf(task.results);
    priorities[i] = i;
    if (opcode == Opcode::kDynamicUpdateSlice || opcode == Opcode::kScatter) {
      // An update in place waits for the other readers of the old value.
      priorities[i] = std::max(i, users[producer[task.operands[0]->id]].back() + 1);
    } else if (!users[i].empty() && 4 * read < written) {
      // What makes much out of little waits for its first user.
      priorities[i] = users[i].front();
    } else if (task.stage > 0 && !task.operands.empty() &&
               (is_collective(i) || 4 * written <= read ||
                (!users[i].empty() && std::ranges::all_of(users[i], is_collective)))) {
      // A gradient joins its sum at once, and the activations behind it can go.
      priorities[i] = kAtOnce;
    }
  }
  return priorities;
}

}  // namespace

Schedule ScheduleComputation(const Computation& computation, const std::vector<int>& stages) {
  auto fusions = std::make_shared<Computation>();
  std::vector<Task> tasks = MakeTasks(computation, stages, *fusions);
  std::vector<int> producer(computation.size());
  for (int i = 0; i < std::ssize(tasks); ++i) {
    for (Value result : tasks[i].results) producer[result->id] = i;
  }
  std::vector<std::vector<int>> users(tasks.size());
  std::vector<size_t> waiting_for(tasks.size());
  for (int i = 0; i < std::ssize(tasks); ++i) {
    for (Value operand : tasks[i].operands) users[producer[operand->id]].push_back(i);
    waiting_for[i] = tasks[i].operands.size();
  }
  const std::vector<int> priorities = Priorities(tasks, users, producer);

  using Key = std::tuple<int, int, int>;
  std::priority_queue<Key, std::vector<Key>, std::greater<>> ready;
  const auto offer = [&](int i) {
    if (waiting_for[i] == 0) ready.emplace(tasks[i].stage, priorities[i], i);
  };
  for (int i = 0; i < std::ssize(tasks); ++i) offer(i);
  Schedule schedule{.fusions = fusions};
  while (!ready.empty()) {
    const int next = std::get<2>(ready.top());
    ready.pop();
    schedule.tasks.push_back(std::move(tasks[next]));
    for (int user : users[next]) {
      --waiting_for[user];
      offer(user);
    }
  }
  return schedule;
}

}  // namespace tpusim
