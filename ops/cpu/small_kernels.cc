// The kernels that take a few lines each.
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/cpu/loop/element_function.h"
#include "ops/tensor/packed_bits.h"

namespace tpusim {
namespace {

absl::StatusOr<Kernel> PrepareBitcastConvert(const Instruction& op) {
  const int from = BitWidth(op.operand_shape(0).type);
  const int to = BitWidth(op.shape().type);
  if (to == from || (to < from && to >= 8)) return Kernel{.storage = Kernel::Storage::kAlias};
  // Even bytes are copied, since the operand need not be aligned for the wider type.
  return Kernel{[to](const KernelCall& call) {
    const Tensor packed = to >= 8 ? call.result() : call.worker.Allocate(call.result().shape());
    PackBits(call.operand(0), packed.data());
    if (to < 8) UnpackBits(packed.data(), call.result());
  }};
}

absl::StatusOr<Kernel> PrepareMap(const Instruction& op) {
  ASSIGN_OR_RETURN(const ElementFunction function, ElementFunction::Compile(*op.called[0]));
  return Kernel{[function](const KernelCall& call) {
    function.ApplyAll(DataOf(call.operands), call.results, call.worker);
  }};
}

// A copy marks a value that must exist in memory, and an assert is checked with its shapes. By the
// time that either runs, nothing is left to do.
absl::StatusOr<Kernel> PrepareNothing(const Instruction&) {
  return Kernel{.storage = Kernel::Storage::kAlias};
}

// Memory that will be written before it is read.
absl::StatusOr<Kernel> PrepareAllocate(const Instruction&) {
  return Kernel{[](const KernelCall&) {}};
}

// The compiler leaves only s32 vectors, and converts and broadcasts those.
absl::StatusOr<Kernel> PrepareIota(const Instruction&) {
  return Kernel{[](const KernelCall& call) {
    auto* first = call.result().data<int32_t>();
    std::iota(first, first + call.result().elements(), 0);
  }};
}

absl::StatusOr<Kernel> PrepareGetDimensionSize(const Instruction& op) {
  const auto size = static_cast<int32_t>(op.operand_shape(0).dims[op.attrs().dimensions[0]]);
  return Kernel{[size](const KernelCall& call) { *call.result().data<int32_t>() = size; }};
}

// A bounded dimension can also grow, into zeros. That is no view.
absl::StatusOr<Kernel> PrepareSetDimensionSize(const Instruction& op) {
  std::vector<PadDim> padding;
  for (int d = 0; d < op.shape().rank(); ++d) {
    padding.push_back({.high = op.shape().dims[d] - op.operand_shape(0).dims[d]});
  }
  if (op.shape() == op.operand_shape(0)) return Kernel{.storage = Kernel::Storage::kAlias};
  BoxList boxes(op.shape());
  boxes.AddPadded(View::Dense(op.operand_shape(0).dims), padding);
  return Kernel{[boxes, zero = Tensor::Scalar(op.shape().type, 0.0)](const KernelCall& call) {
    boxes.Write(call.result().data(), {call.operand(0).data(), zero.data()}, call.worker);
  }};
}

}  // namespace

KernelDefs SmallKernels() {
  return {
      {Opcode::kAllocate, PrepareAllocate},
      {Opcode::kAssert, PrepareNothing},
      {Opcode::kBitcastConvert, PrepareBitcastConvert},
      {Opcode::kCopy, PrepareNothing},
      {Opcode::kGetDimensionSize, PrepareGetDimensionSize},
      {Opcode::kIota, PrepareIota},
      {Opcode::kMap, PrepareMap},
      {Opcode::kSetDimensionSize, PrepareSetDimensionSize},
  };
}

}  // namespace tpusim
