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
  std::atomic<bool> cancelled = false;
  std::optional<Pod> pod;
  std::optional<boost::asio::thread_pool> thread;
};

Runners::Runners(const PodOptions& options) : options_(options) {}

Runners::~Runners() = default;

Runners::Results Runners::WithRunner(int64_t replicas, absl::FunctionRef<Results(Runner&)> run) {
  std::unique_ptr<Runner> runner;
  if (const std::lock_guard lock(mutex_); !idle_[replicas].empty()) {
    runner = std::move(idle_[replicas].back());
    idle_[replicas].pop_back();
  } else {
    runner = std::make_unique<Runner>();
    PodOptions options = options_;
    options.replicas = replicas;
    options.cancelled = &runner->cancelled;
    runner->pod.emplace(options);
  }
  runner->cancelled = false;
  Results results = run(*runner);
  const std::lock_guard lock(mutex_);
  idle_[replicas].push_back(std::move(runner));
  return results;
}

Runners::Results Runners::Run(Executable& executable, int64_t replicas,
                              absl::Span<const Argument> arguments) {
  return WithRunner(replicas,
                    [&](Runner& runner) { return runner.pod->Run(executable, arguments); });
}

Runners::Results Runners::RunUnless(absl::FunctionRef<bool()> interrupted, Executable& executable,
                                    int64_t replicas, absl::Span<const Argument> arguments) {
  return WithRunner(replicas, [&](Runner& runner) -> Results {
    if (!runner.thread) runner.thread.emplace(1);
    std::packaged_task<Results()> task([&] { return runner.pod->Run(executable, arguments); });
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
