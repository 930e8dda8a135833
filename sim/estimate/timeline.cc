#include "sim/estimate/timeline.h"

#include <array>
#include <functional>
#include <limits>
#include <map>
#include <queue>

namespace tpusim {
namespace {

template <class T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

constexpr int kUnitCount = std::numeric_limits<Units>::digits;
constexpr int kNoTask = -1;

// A time for each unit.
class UnitClocks {
 public:
  double Latest(Units units) const {
    double latest = 0;
    for (int unit = 0; units >> unit != 0; ++unit) {
      if ((units >> unit & 1) != 0) latest = std::max(latest, times_[unit]);
    }
    return latest;
  }

  void Set(Units units, double time) {
    for (int unit = 0; units >> unit != 0; ++unit) {
      if ((units >> unit & 1) != 0) times_[unit] = time;
    }
  }

  void Add(Units units, double seconds) {
    for (int unit = 0; units >> unit != 0; ++unit) {
      if ((units >> unit & 1) != 0) times_[unit] += seconds;
    }
  }

 private:
  std::array<double, kUnitCount> times_{};
};

// For one of the three counts of an Amount.
class TimelineRun {
 public:
  TimelineRun(absl::Span<const TimelineTask> tasks, double Amount::*count, const Chip& chip,
              const Timeline* previous)
      : tasks_(tasks),
        count_(count),
        pipelines_(previous != nullptr),
        max_prefetched_(static_cast<double>(chip.spare_vmem_bytes) / chip.device_hbm_rate()),
        slots_(tasks.size()),
        waiting_for_(tasks.size()),
        users_(tasks.size()),
        prefetched_(previous != nullptr ? previous->prefetched.*count : 0) {
    for (int task = 0; task < std::ssize(tasks); ++task) {
      waiting_for_[task] = tasks[task].after.size();
      for (int earlier : tasks[task].after) users_[earlier].push_back(task);
    }
  }

  // Fills in its count, and the slots.
  Timeline Run(Timeline timeline) && {
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (waiting_for_[task] == 0) Offer(task);
    }
    while (true) {
      while (!events_.empty() && events_.top().first <= now_) {
        const int task = events_.top().second;
        events_.pop();
        if (task != kNoTask) Release(task);
      }
      if (StartOne()) continue;
      if (events_.empty()) break;
      now_ = events_.top().first;
    }
    TakeCore(kNoTask, 0);
    timeline.seconds.*count_ = FitPipelined();
    timeline.prefetched.*count_ = prefetched_;
    timeline.slots = std::move(slots_);
    return timeline;
  }

 private:
  double SecondsOf(int task) const { return tasks_[task].seconds.*count_; }

  void Offer(int task) {
    if (tasks_[task].units == 0) return events_.emplace(now_, task);
    if (!pipelines_ || !tasks_[task].is_pipelined) {
      return ready_[tasks_[task].units].push(task);
    }
    pipelined_.push_back(task);
    slots_[task] = {now_, SecondsOf(task)};
    TakeCore(task, SecondsOf(task) * tasks_[task].on_core);
    events_.emplace(now_, task);
  }

  void Release(int task) {
    if (tasks_[task].is_transfer()) awaited_ = task;
    for (int user : users_[task]) {
      if (--waiting_for_[user] == 0) Offer(user);
    }
  }

  bool StartOne() {
    MinHeap<int>* first = nullptr;
    for (auto& [units, tasks] : ready_) {
      if (tasks.empty() || free_.Latest(units) > now_) continue;
      if (first == nullptr || tasks.top() < first->top()) first = &tasks;
    }
    if (first == nullptr) return false;
    const int task = first->top();
    first->pop();
    tasks_[task].is_transfer() ? StartTransfer(task) : StartWork(task);
    return true;
  }

  void StartTransfer(int index) {
    const TimelineTask& task = tasks_[index];
    const double seconds = SecondsOf(index);
    const double start = std::max(now_ - seconds * task.head, free_.Latest(task.units));
    slots_[index] = {start, seconds};
    Occupy(task.units, start, seconds);
    TakeCore(index, seconds * task.on_core);
    events_.emplace(start + seconds * (1 - task.tail), index);
  }

  void StartWork(int index) {
    const TimelineTask& task = tasks_[index];
    prefetched_ = std::min(prefetched_ + now_ - work_end_, max_prefetched_);
    const double saved = std::min(prefetched_, SecondsOf(index) * task.prefetchable);
    prefetched_ += SecondsOf(index) * task.idle_hbm - saved;
    const double seconds = SecondsOf(index) - saved;
    slots_[index] = {now_, seconds};
    TakeCore(index, seconds);
    Occupy(task.units & ~kCoreUnit, now_, seconds);
    work_end_ = now_ + seconds;
    events_.emplace(work_end_, index);
  }

  void Occupy(Units units, double start, double seconds) {
    free_.Set(units, start + seconds);
    load_.Add(units, seconds);
    events_.emplace(start + seconds, kNoTask);
  }

  // If the core has been idle until now, it was waiting for the last transfer to arrive.
  void TakeCore(int task, double seconds) {
    const double free = free_.Latest(kCoreUnit);
    if (now_ > free && awaited_ != kNoTask) slots_[awaited_].exposed += now_ - free;
    if (task != kNoTask) slots_[task].exposed += seconds;
    Occupy(kCoreUnit, std::max(now_, free), seconds);
  }

  // Pipelined transfers fill the gaps on their links, and delay an iteration only by what does not
  // fit. Returns its length.
  double FitPipelined() {
    UnitClocks placed;
    double all = 0;
    double end = now_;
    for (int task : pipelined_) {
      const Units units = tasks_[task].units;
      slots_[task].start = placed.Latest(units);
      placed.Set(units, slots_[task].start + SecondsOf(task));
      load_.Add(units, SecondsOf(task));
      end = std::max({end, load_.Latest(units), placed.Latest(units)});
    }
    const auto is_late = [&](int task) { return load_.Latest(tasks_[task].units) > now_; };
    if (std::ranges::any_of(pipelined_, is_late)) std::erase_if(pipelined_, std::not_fn(is_late));
    for (int task : pipelined_) all += SecondsOf(task);
    for (int task : pipelined_) {
      if (all > 0) slots_[task].exposed += (end - now_) * SecondsOf(task) / all;
    }
    return end;
  }

  absl::Span<const TimelineTask> tasks_;
  double Amount::*count_;
  bool pipelines_;
  double max_prefetched_;

  std::vector<TimeSlot> slots_;
  std::vector<size_t> waiting_for_;
  std::vector<std::vector<int>> users_;
  std::map<Units, MinHeap<int>> ready_;
  MinHeap<std::pair<double, int>> events_;  // When a task's result is there, or a unit is free.
  std::vector<int> pipelined_;
  UnitClocks free_;
  UnitClocks load_;
  double now_ = 0;
  double work_end_ = 0;
  double prefetched_;  // The time for which HBM has been loading ahead.
  int awaited_ = kNoTask;
};

}  // namespace

Timeline ScheduleTasks(absl::Span<const TimelineTask> tasks, const Chip& chip,
                       const Timeline* previous) {
  Timeline timeline;
  for (double Amount::*count : {&Amount::real, &Amount::untiled, &Amount::tiled}) {
    timeline = TimelineRun(tasks, count, chip, previous).Run(std::move(timeline));
  }
  // A greedy schedule of shorter tasks is not always shorter.
  Amount& seconds = timeline.seconds;
  seconds.untiled = std::min(seconds.untiled, seconds.tiled);
  seconds.real = std::min(seconds.real, seconds.untiled);
  return timeline;
}

}  // namespace tpusim
