#pragma once

#include <functional>

#include "absl/functional/function_ref.h"
#include "ops/tensor/tensor.h"

namespace tpusim {

// What one host thread lends a kernel: memory, and other threads if there are any. This base class
// has none.
class Worker {
 public:
  using Task = absl::FunctionRef<void(int64_t index, Worker& worker)>;

  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  Tensor Allocate(const Shape& shape) { return {shape, pool_.Allocate(shape.bytes())}; }

  // Valid until this worker's next Scratch or ParallelFor.
  std::byte* Scratch(int64_t bytes) {
    if (bytes > scratch_bytes_) {
      scratch_bytes_ = std::max<int64_t>(bytes, 4096);
      scratch_ = AllocateBuffer(scratch_bytes_);
    }
    return scratch_.get();
  }

  // Runs task(0) to task(count - 1) in any order. Where the split affects rounding, callers
  // derive it from shapes alone, so that results do not depend on the number of threads.
  virtual void ParallelFor(int64_t count, Task task) {
    for (int64_t i = 0; i < count; ++i) task(i, *this);
  }

  // How many threads would share a ParallelFor now. A hint.
  virtual int available_threads() const { return 1; }

  // Covers [0, count) with calls of `task(first, length, worker)`, each at most `grain` long.
  template <class RangeTask>
  void ParallelRanges(int64_t count, int64_t grain, const RangeTask& task) {
    grain = std::max<int64_t>(grain, 1);
    ParallelFor(CeilDiv(count, grain), [&](int64_t i, Worker& worker) {
      task(i * grain, std::min(grain, count - i * grain), worker);
    });
  }

 private:
  BufferPool pool_;
  Buffer scratch_;
  int64_t scratch_bytes_ = 0;
};

using Operands = absl::Span<const Tensor* const>;

struct KernelCall {
  Operands operands;
  absl::Span<Tensor> results;
  Worker& worker;

  const Tensor& operand(int64_t i) const { return *operands[i]; }
  const Tensor& result() const { return results[0]; }
};

// One instruction on static shapes, prepared once and run often, from any thread.
struct Kernel {
  enum class Storage : uint8_t {
    kFresh,    // `run` fills new buffers.
    kAlias,    // The result is the first operand's memory from `alias_offset` on; nothing runs.
    kInPlace,  // Result i starts out as operand `first_updated` + i, and `run` updates it.
  };

  std::function<void(const KernelCall&)> run;
  Storage storage = Storage::kFresh;
  std::function<int64_t(Operands)> alias_offset;  // In elements; null for 0.
  int first_updated = 0;
  Shapes results;

  // Fills in `call.results`. For kInPlace, a caller that solely owns such an operand may move it
  // into its result beforehand, which saves the copy.
  void operator()(const KernelCall& call) const;
};

// The addresses of several tensors' data.
using Pointers = absl::InlinedVector<std::byte*, 8>;
Pointers DataOf(Operands tensors);
Pointers DataOf(absl::Span<const Tensor> tensors);

}  // namespace tpusim
