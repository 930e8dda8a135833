#pragma once

#include <cstdint>

namespace tpusim {

// What a thread's arithmetic does with numbers below the smallest normal one. A TPU reads them as
// zero, and gives zero in their place.
enum class Subnormals : uint8_t { kKept, kFlushed };

Subnormals ThreadSubnormals();

// Sets that for this thread, until the end of the scope. Code that is not tpusim's, such as a host
// callback, must run with kKept.
class SubnormalsScope {
 public:
  explicit SubnormalsScope(Subnormals mode);
  SubnormalsScope(const SubnormalsScope&) = delete;
  SubnormalsScope& operator=(const SubnormalsScope&) = delete;
  ~SubnormalsScope();

 private:
  uint64_t outer_;
};

}  // namespace tpusim
