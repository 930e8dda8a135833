#include "sim/launch/runners.h"

#include <chrono>
#include <future>
#include <optional>
#include <utility>
// After <utility>, which Boost 1.74 forgets.
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "absl/cleanup/cleanup.h"

namespace tpusim {

struct Runners::Runner {
  Results Run() { return pod->Run(job->executable, job->arguments, step); }

  const Job* job = nullptr;
  int64_t step = 0;
  std::atomic<bool> cancelled = false;
  std::optional<Pod> pod;
  std::optional<boost::asio::thread_pool> thread;
};

Runners::Runners(const PodOptions& options) : options_(options) {}

Runners::~Runners() = default;

Runners::Results Runners::WithRunner(const Job& job, absl::FunctionRef<Results(Runner&)> run) {
  std::unique_lock lock(mutex_);
  std::vector<std::unique_ptr<Runner>>& idle = idle_[job.replicas];
  if (idle.empty()) {
    auto made = std::make_unique<Runner>();
    PodOptions options = options_;
    options.replicas = job.replicas;
    options.cancelled = &made->cancelled;
    options.host_callback = [&job = made->job](const auto&... call) {
      return job->host_callback(call...);
    };
    made->pod.emplace(options);
    idle.push_back(std::move(made));
  }
  std::unique_ptr<Runner> runner = std::move(idle.back());
  idle.pop_back();
  runner->job = &job;
  runner->step = jobs_++;
  runner->cancelled = false;
  lock.unlock();
  Results results = run(*runner);
  lock.lock();
  idle.push_back(std::move(runner));
  return results;
}

Runners::Results Runners::Run(const Job& job) {
  return WithRunner(job, [](Runner& runner) { return runner.Run(); });
}

Runners::Results Runners::RunUnless(absl::FunctionRef<bool()> interrupted, const Job& job) {
  return WithRunner(job, [&](Runner& runner) -> Results {
    if (!runner.thread) runner.thread.emplace(1);
    std::packaged_task<Results()> task([&] { return runner.Run(); });
    std::future<Results> done = task.get_future();
    boost::asio::post(*runner.thread, [task = std::move(task)]() mutable { task(); });
    // Python ends a daemon thread by unwinding it, and the task refers to this stack.
    const absl::Cleanup outlive_task = [&] {
      runner.cancelled = true;
      if (done.valid()) done.wait();
    };
    while (done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      if (interrupted()) return absl::CancelledError("the call that computes it was interrupted");
    }
    return done.get();
  });
}

}  // namespace tpusim
