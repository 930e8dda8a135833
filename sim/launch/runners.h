// Pods for a script's calls, which may come from several threads, or from within a callback.
#pragma once

#include <map>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "runtime/exec/pod.h"

namespace tpusim {

class Runners {
 public:
  using Results = absl::StatusOr<std::vector<PerReplica>>;

  struct Job {
    Executable& executable;
    int64_t replicas;
    absl::Span<const Argument> arguments;
    const HostCallback& host_callback;
  };

  explicit Runners(const PodOptions& options);
  ~Runners();

  Results Run(const Job& job);

  // The same on another thread, while this one asks now and then whether to give up. The result
  // is then kCancelled.
  Results RunUnless(absl::FunctionRef<bool()> interrupted, const Job& job);

 private:
  struct Runner;
  Results WithRunner(const Job& job, absl::FunctionRef<Results(Runner&)> run);

  PodOptions options_;
  std::mutex mutex_;
  int64_t jobs_ = 0;
  std::map<int64_t, std::vector<std::unique_ptr<Runner>>> idle_;  // By replicas.
};

}  // namespace tpusim
