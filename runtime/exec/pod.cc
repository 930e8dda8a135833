// A step goes in rounds. Every core that can run does so until it must wait. Then the collectives
// whose cores have all arrived are concluded, or the host runs the shared thunks. If neither is
// possible, that is a deadlock, and no clock is needed to tell.
#include "runtime/exec/pod.h"

#include <bit>
#include <map>

#include "absl/strings/str_join.h"
#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/cpu/kernel/subnormals.h"
#include "runtime/exec/core.h"
#include "runtime/exec/peers.h"
#include "runtime/exec/thread_pool.h"

namespace tpusim {
namespace {

absl::Status CheckMemory(const MemoryPlan& memory, int64_t cores, int threads, int64_t limit) {
  const double bytes =
      memory.shared_bytes + memory.waiting_bytes * static_cast<double>(cores) +
      memory.running_bytes * static_cast<double>(std::min<int64_t>(threads, cores));
  REQUIRE_LIMIT(bytes <= static_cast<double>(limit), "a step needs ", ByteText(bytes),
                " of host memory, above the limit of ", ByteText(static_cast<double>(limit)),
                "; --max-memory raises it. The largest array is ", memory.largest);
  return absl::OkStatus();
}

class Scheduler {
 public:
  Scheduler(PodContext& pod, Peers& peers, ThreadPool& threads)
      : pod_(pod), peers_(peers), threads_(threads), cores_(pod.options.replicas) {}

  absl::Status Run() {
    // An error in one process waits for the next round, where all of them learn of it.
    absl::Status status;
    Resume();
    for (;;) {
      if (status.ok()) status = RunCores();
      RETURN_IF_ERROR(peers_.SharePositions(status, pod_.plan, cores_));
      if (const std::vector<FullGroup> full = FullGroups(); !full.empty()) {
        RETURN_IF_ERROR(peers_.ShareParts(full, pod_, threads_.worker()));
        status = Conclude(full);
        continue;
      }
      if (std::ranges::any_of(cores_, [&](const Core& core) { return !ThunkOf(core).shared; }))
        return Deadlock();
      host_.next_thunk = cores_[0].next_thunk;
      if (ThunkOf(host_).kind == Thunk::Kind::kEnd) return absl::OkStatus();
      status = Interpreter(pod_, threads_.worker()).RunHost(host_);
      Resume();
    }
  }

 private:
  const Thunk& ThunkOf(const Core& core) const { return pod_.plan.thunks[core.next_thunk]; }

  // Sends all cores on from where the host has stopped.
  void Resume() {
    for (Core& core : cores_) core.next_thunk = host_.next_thunk;
    runnable_ = ThunkOf(host_).shared
                    ? Ints()
                    : Sequence(peers_.end_core() - peers_.first_core(), peers_.first_core());
  }

  // Reports the error of the lowest core, whichever thread found one first.
  absl::Status RunCores() {
    constexpr double kWorthThreadsNanoseconds = 30'000;
    const Ints runnable = std::exchange(runnable_, {});
    const auto count = std::ssize(runnable);
    // Runs of neighbours, a power of two long, add up their own part of a reduction tree.
    const bool worth_threads =
        pod_.plan.core_nanoseconds * static_cast<double>(count) > kWorthThreadsNanoseconds;
    const auto run = worth_threads ? static_cast<int64_t>(std::bit_floor(
                                         static_cast<uint64_t>(count / (8 * threads_.size()))))
                                   : count;
    std::mutex mutex;
    std::atomic<int64_t> failed = pod_.options.replicas;
    absl::Status error;
    threads_.worker().ParallelRanges(
        count, run, [&](int64_t first, int64_t length, Worker& worker) {
          Interpreter interpreter(pod_, worker);
          for (int64_t replica : IntSpan(runnable).subspan(first, length)) {
            if (replica > failed) return;
            const absl::Status status = interpreter.RunCore(cores_[replica], replica);
            if (status.ok()) continue;
            const std::lock_guard lock(mutex);
            if (replica < failed) error = status;
            failed = std::min<int64_t>(failed, replica);
          }
        });
    return error;
  }

  // A wait for several collectives is one that all cores share, so its groups are full together.
  std::vector<FullGroup> FullGroups() const {
    std::vector<FullGroup> full;
    const auto at_same_step = [&](const Core& core) {
      return core.next_thunk == cores_[0].next_thunk;
    };
    if (std::ranges::all_of(cores_, at_same_step)) {
      for (const Thunk::Arrival& arrival : ThunkOf(cores_[0]).arrivals) {
        const auto groups = std::ssize(pod_.plan.collectives[arrival.collective].grouping->groups);
        for (int group = 0; group < groups; ++group) full.push_back({arrival.collective, group});
      }
      return full;
    }
    absl::flat_hash_map<std::pair<int, int>, size_t> arrived;
    for (size_t core = 0; core < cores_.size(); ++core) {
      for (const Thunk::Arrival& arrival : ThunkOf(cores_[core]).arrivals) {
        if (!pod_.plan.collectives[arrival.collective].is_common) continue;
        const Grouping& grouping = *pod_.plan.collectives[arrival.collective].grouping;
        const int group = grouping.places[core].group;
        if (++arrived[{arrival.collective, group}] == grouping.groups[group].size())
          full.push_back({arrival.collective, group});
      }
    }
    return full;
  }

  absl::Status Conclude(absl::Span<const FullGroup> full) {
    std::vector<bool> released(cores_.size());
    for (const FullGroup& group : full) {
      const Ints& members = pod_.plan.collectives[group.collective].grouping->groups[group.group];
      RETURN_IF_ERROR(Deliver(group, members));
      for (int64_t core : members) released[core] = true;
    }
    for (int64_t core = 0; core < std::ssize(cores_); ++core) {
      if (!released[core]) continue;
      ++cores_[core].next_thunk;
      if (peers_.Owns(core) && !ThunkOf(cores_[core]).shared) runnable_.push_back(core);
    }
    return absl::OkStatus();
  }

  absl::Status Deliver(const FullGroup& group, const Ints& members) {
    const auto arrival_of = [&](int64_t core) -> const Thunk::Arrival& {
      // A wait's collectives are in increasing order.
      return *std::ranges::lower_bound(ThunkOf(cores_[core]).arrivals, group.collective, {},
                                       &Thunk::Arrival::collective);
    };
    const Thunk::Arrival& first = arrival_of(members[0]);
    const bool shared = first.results[0].shared;
    Ints positions;
    for (int64_t position = 0; position < std::ssize(members) && !shared; ++position) {
      if (peers_.Owns(members[position])) positions.push_back(position);
    }
    if (shared) positions = {0};
    if (positions.empty()) return absl::OkStatus();
    absl::StatusOr<std::vector<Tensors>> results =
        pod_.rendezvous[group.collective].Conclude(group.group, positions, threads_.worker());
    if (!results.ok()) return At(first.instruction->Describe(), results.status());
    for (size_t i = 0; i < positions.size(); ++i) {
      const int64_t core = members[positions[i]];
      const Slots& slots = arrival_of(core).results;
      const Tensors& tensors = (*results)[results->size() == 1 ? 0 : i];
      for (size_t k = 0; k < slots.size(); ++k) {
        (shared ? pod_.shared_frame[slots[k].index]
                : cores_[core].held.emplace_back(slots[k].index, Tensor()).second) = tensors[k];
      }
    }
    return absl::OkStatus();
  }

  absl::Status Deadlock() const {
    std::map<int, Ints> waiting;
    for (int64_t core = 0; core < std::ssize(cores_); ++core)
      waiting[cores_[core].next_thunk].push_back(core);
    std::vector<std::string> parts;
    for (const auto& [position, cores] : waiting) {
      const bool one = cores.size() == 1;
      const std::vector<Thunk::Arrival>& arrivals = pod_.plan.thunks[position].arrivals;
      parts.push_back(absl::StrCat(one ? "replica " : "replicas ", RangeText(cores),
                                   arrivals.empty() ? " went on without joining"
                                   : one            ? " waits at "
                                                    : " wait at ",
                                   arrivals.empty() ? "" : arrivals[0].instruction->Describe()));
    }
    return absl::AbortedError("deadlock: " + absl::StrJoin(parts, "; "));
  }

  PodContext& pod_;
  Peers& peers_;
  ThreadPool& threads_;
  std::vector<Core> cores_;  // Of other processes' cores only the positions are kept.
  Core host_;
  Ints runnable_;
};

}  // namespace

struct Pod::State {
  PodOptions options;
  ThreadPool threads;

  explicit State(const PodOptions& given) : options(given), threads(given.threads) {}
};

Pod::Pod(const PodOptions& options) : state_(std::make_unique<State>(options)) {}

Pod::~Pod() = default;

Worker& Pod::worker() { return state_->threads.worker(); }

absl::StatusOr<std::vector<PerReplica>> Pod::Run(Executable& executable,
                                                 absl::Span<const Argument> given, int64_t step) {
  const PodOptions& options = state_->options;
  std::vector<Argument> with_key;
  if (executable.takes_rng_key()) {
    with_key.assign(given.begin(), given.end());
    with_key.push_back(
        {true, [step](int64_t, Worker&) { return Tensor::Scalar(DType::kU64, step); }});
  }
  const absl::Span<const Argument> arguments = with_key.empty() ? given : with_key;
  REQUIRE(arguments.size() == executable.entry().parameters.size(), "the program takes ",
          Plural(std::ssize(executable.entry().parameters), "argument"), ", not ",
          arguments.size());
  std::vector<bool> shared_arguments;
  for (const Argument& argument : arguments)
    shared_arguments.push_back(argument.shared || options.replicas == 1);
  ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan, executable.PlanFor(shared_arguments));
  // A single core is not worth sharing out: every process runs it.
  Peers peers(options.replicas > 1 ? options.transport : nullptr, options.replicas);
  RETURN_IF_ERROR(CheckMemory(plan->memory, peers.end_core() - peers.first_core(),
                              state_->threads.size(), options.max_memory));

  const SubnormalsScope as_on_a_tpu(Subnormals::kFlushed);
  PodContext pod{*plan, options, arguments, plan->shared_frame};
  for (const Collective& collective : plan->collectives) pod.rendezvous.emplace_back(collective);
  for (bool shared : plan->shared_results)
    pod.results.push_back({Tensors(shared ? 1 : options.replicas)});
  RETURN_IF_ERROR(Scheduler(pod, peers, state_->threads).Run());
  pod.results.resize(executable.result_count());
  RETURN_IF_ERROR(peers.ShareResults(pod.results, worker()));
  return std::move(pod.results);
}

}  // namespace tpusim
