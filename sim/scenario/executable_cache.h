#pragma once

#include <map>
#include <mutex>

#include "runtime/exec/executable.h"

namespace tpusim {

// The compiled forms of one module, for all the runs and threads that use it.
class ExecutableCache {
 public:
  // `module` must be the same in every call.
  absl::StatusOr<Executable> Compile(const Module& module, int64_t cores, bool round_products) {
    const std::lock_guard lock(mutex_);
    const std::pair key(cores, round_products);
    if (const auto known = compiled_.find(key); known != compiled_.end()) return known->second;
    ASSIGN_OR_RETURN(Executable executable,
                     Executable::Compile(module, cores, {.round_products = round_products}));
    if (compiled_.size() == kMaxForms) compiled_.clear();
    return compiled_[key] = std::move(executable);
  }

 private:
  static constexpr size_t kMaxForms = 4;

  std::mutex mutex_;
  std::map<std::pair<int64_t, bool>, Executable> compiled_;
};

}  // namespace tpusim
