#include "runtime/exec/thread_pool.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
// After <utility>, which Boost 1.74 forgets.
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "ops/cpu/kernel/subnormals.h"

namespace tpusim {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a thread costs tens of microseconds, so one that has just worked looks out for more first.
constexpr std::chrono::microseconds kLookout(300);

int UsableProcessors() {
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

}  // namespace

class ThreadPool::State {
 public:
  explicit State(int threads) : size(threads), idle_(threads - 1) {}

  ~State() {
    stopping_ = true;
    if (threads_) threads_->join();
  }

  class PoolWorker : public Worker {
   public:
    explicit PoolWorker(State& pool) : pool_(pool) {}

    void ParallelFor(int64_t count, Task task) override {
      if (count <= 1 || pool_.size == 1) return Worker::ParallelFor(count, task);
      pool_.Share(count, task, *this);
    }

    int available_threads() const override {
      return 1 + std::max(pool_.idle_.load(std::memory_order_relaxed), 0);
    }

   private:
    State& pool_;
  };

  const int size;
  PoolWorker caller{*this};

 private:
  struct Job {
    Worker::Task task;
    int64_t count;
    Subnormals subnormals = ThreadSubnormals();  // Helpers compute as the caller does.
    uint64_t serial = 0;
    std::atomic<int64_t> next = 0;
    std::atomic<int> helpers = 0;
    std::exception_ptr failure;  // Out of memory.
  };

  void Share(int64_t count, Worker::Task task, Worker& worker) {
    Job job{task, count};
    job.next =
        1;  // The caller takes the first part, so that it works on the same memory each time.
    {
      const std::lock_guard lock(mutex_);
      job.serial = ++published_;
      open_.push_back(&job);
      for (int64_t wanted = count - 1; wanted > 0 && awake_ < size - 1; --wanted, ++awake_) Wake();
    }
    Work(job, 0, worker);
    {
      const std::lock_guard lock(mutex_);
      std::erase(open_, &job);
    }
    // Only younger jobs are helped meanwhile: an older one's part could take far longer than this
    // wait.
    ++idle_;
    uint64_t seen = job.serial;
    for (auto since = Clock::now(); job.helpers > 0;) {
      if (Help(job.serial, seen, worker)) since = Clock::now();
      Clock::now() - since < 10 * kLookout ? std::this_thread::yield()
                                           : std::this_thread::sleep_for(kLookout / 6);
    }
    --idle_;
    if (job.failure) std::rethrow_exception(job.failure);
  }

  void Work(Job& job, int64_t first, Worker& worker) {
    const SubnormalsScope scope(job.subnormals);
    try {
      for (int64_t i = first; i < job.count; i = job.next++) job.task(i, worker);
    } catch (...) {
      job.next = job.count;
      const std::lock_guard lock(mutex_);
      job.failure = std::current_exception();
    }
  }

  // Works on the oldest job after `older` that has parts left. `seen` spares the lock while
  // nothing new has been published.
  bool Help(uint64_t older, uint64_t& seen, Worker& worker) {
    if (published_ == seen) return false;
    std::unique_lock lock(mutex_);
    const auto open = std::ranges::find_if(
        open_, [&](Job* job) { return job->serial > older && job->next < job->count; });
    if (open == open_.end()) {
      seen = published_;
      return false;
    }
    Job& job = **open;
    ++job.helpers;
    lock.unlock();
    --idle_;
    Work(job, job.next++, worker);
    ++idle_;
    --job.helpers;
    return true;
  }

  // With the lock held.
  void Wake() {
    if (!threads_) threads_.emplace(size - 1);
    if (resting_.empty()) resting_.push_back(&workers_.emplace_back(*this));
    boost::asio::post(*threads_, [this, worker = resting_.back()] { LookOut(*worker); });
    resting_.pop_back();
  }

  void LookOut(PoolWorker& worker) {
    uint64_t seen = 0;
    for (auto since = Clock::now();; std::this_thread::yield()) {
      if (Help(0, seen, worker)) since = Clock::now();
      if (Clock::now() - since < kLookout && !stopping_) continue;
      const std::lock_guard lock(mutex_);
      if (published_ != seen) continue;
      resting_.push_back(&worker);
      --awake_;
      return;
    }
  }

  std::mutex mutex_;
  std::vector<Job*> open_;  // Oldest first.
  std::atomic<uint64_t> published_ = 0;
  std::atomic<int> idle_;
  std::atomic<bool> stopping_ = false;
  int awake_ = 0;
  std::deque<PoolWorker> workers_;
  std::vector<PoolWorker*> resting_;
  std::optional<boost::asio::thread_pool> threads_;
};

ThreadPool::ThreadPool(int threads)
    : state_(std::make_unique<State>(threads > 0 ? threads : UsableProcessors())) {}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return state_->size; }

Worker& ThreadPool::worker() { return state_->caller; }

}  // namespace tpusim
