#pragma once

#include <string>
#include <vector>

#include "ops/base/status.h"

namespace tpusim {

// The link between processes that each run a block of the replicas.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int process() const = 0;
  virtual int process_count() const = 0;

  // All processes call this together. Each sends messages[p] to process p, and gets what each has
  // sent to it. It fails if one of them has left.
  virtual absl::StatusOr<std::vector<std::string>> Exchange(std::vector<std::string> messages) = 0;

  // The last call. It returns once all have left, with what each had to say.
  virtual std::vector<std::string> Leave(const std::string& last_words) = 0;
};

}  // namespace tpusim
