#pragma once

#include <vector>

#include "ops/cpu/copy/views.h"
#include "ops/cpu/kernel/kernel.h"
#include "ops/cpu/loop/lanes.h"
#include "ops/defs/elementwise.h"

namespace tpusim {

// The longest row that a loop can reduce and then use again.
inline constexpr int64_t kMaxLoopRowLength = 1 << 16;

// One step of a loop, on one block. `in` and `out` are registers.
struct LoopStep {
  enum class Kind : uint8_t {
    kLoad,        // out = the block's part of `view` of `input`.
    kApply,       // out = apply(in...), in the memory of `result` if there is one.
    kFoldRows,    // out = each row of in[0], folded from the identity in `input`.
    kSpreadRows,  // out = each element of in[0], repeated along its row.
    kStore,       // `result` gets in[0].
    kAccumulate,  // in[0] is folded into `result` through `view`.
  };

  Kind kind = Kind::kApply;
  bool per_row = false;  // It works on one element of each row, not on all.
  bool dense = false;    // `view` is contiguous.
  int width = 0;         // Of the elements that it writes.
  int out = -1;
  int result = -1;
  absl::InlinedVector<int, 3> in;
  LaneFn apply = nullptr;
  int parameter = 0;
  Folds folds;
  FusedInput input;
  View view;
};

// Elementwise ops and reductions as one pass over rows x columns. It runs a block of about a
// thousand elements at a time, through registers that stay in the first-level cache, so the cost of
// dispatch is spread thin and no JIT is needed.
//
// Each value has either an element for every position or one for every row. A softmax goes back
// and forth between the two: fold rows, spread, subtract, exp, fold rows, spread, divide.
struct LoopProgram {
  // For a fused computation.
  static absl::StatusOr<LoopProgram> ForFusion(const Computation& fused);

  // For a function of scalars, to be run with any number of `rows`. Its outputs may be its inputs.
  static absl::StatusOr<LoopProgram> ForScalars(const Computation& function);

  void Run(absl::Span<std::byte* const> inputs, absl::Span<std::byte* const> outputs,
           int64_t first_row, int64_t row_count, Worker& worker) const;

  int64_t rows = 1;
  int64_t columns = 1;
  int64_t block_rows = 1;
  std::vector<LoopStep> splat_steps;  // Values that are the same everywhere, computed first.
  std::vector<LoopStep> steps;
  int registers = 0;
  int64_t register_bytes = 0;
};

// The op that a reduce folds with, if a loop can run it: one of `Folds`, on a lane type, from its
// identity. The compiler brings every reduce with such an op into this form.
std::optional<Opcode> LoopFoldOf(const Instruction& reduce);

// Whether a reduce folds the last dimensions of its operand.
bool ReducesRows(const Instruction& reduce);

// The op, if `function` is just one of `Folds` on its two parameters. For pred that is and or or.
std::optional<Opcode> SingleFoldOf(const Computation& function);

// Whether two reducers are known to do the same.
inline bool SameFunction(const ComputationPtr& a, const ComputationPtr& b) {
  return a == b || (SingleFoldOf(*a) && SingleFoldOf(*a) == SingleFoldOf(*b));
}

// For a fused computation of elementwise ops and folds over views.
absl::StatusOr<Kernel> PrepareLoopFusion(const Computation& fused);

}  // namespace tpusim
