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

  explicit Runners(const PodOptions& options);
  ~Runners();

  Results Run(Executable& executable, int64_t replicas, absl::Span<const Argument> arguments);

  // The same on another thread, while this one asks now and then whether to give up. The result
  // is then kCancelled.
  Results RunUnless(absl::FunctionRef<bool()> interrupted, Executable& executable, int64_t replicas,
                    absl::Span<const Argument> arguments);

 private:
  struct Runner;
  Results WithRunner(int64_t replicas, absl::FunctionRef<Results(Runner&)> run);

  PodOptions options_;
  std::mutex mutex_;
  std::map<int64_t, std::vector<std::unique_ptr<Runner>>> idle_;  // By replicas.
};

}  // namespace tpusim
