// Ops that only look at their operand another way have no kernels: whatever reads them takes their
// strides.
#pragma once

#include "ops/ir/module.h"
#include "ops/tensor/view.h"

namespace tpusim {

// What a view instruction makes of `operand`, if strides can say it.
std::optional<View> ApplyView(const Instruction& instruction, const View& operand);

// A value as a view of the first instruction below it that is not one.
struct ResolvedView {
  Value source;
  View view;
};

// Inside a fusion, where every chain of views resolves.
ResolvedView ResolveView(Value value);

// Where a fused kernel finds a parameter or a constant.
struct FusedInput {
  int operand = -1;
  Tensor literal;

  FusedInput() = default;
  FusedInput(const Computation& fused, Value source);
  std::byte* data(absl::Span<std::byte* const> operands) const {
    return operand < 0 ? literal.data() : operands[operand];
  }
};

}  // namespace tpusim
