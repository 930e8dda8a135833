#include "ops/cpu/kernels.h"

#include <array>

#include "ops/cpu/copy/copy_fusion.h"
#include "ops/cpu/gemm/dot.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/cpu/loop/loop_program.h"

namespace tpusim {
namespace {

// The computation is on static shapes, and its parameters come first, in order.
absl::StatusOr<Kernel> PrepareFusion(const Instruction& op) {
  if (op.attrs().fusion_kind == FusionKind::kCopy) return PrepareCopyFusion(*op.called[0]);
  if (op.attrs().fusion_kind == FusionKind::kLoop) return PrepareLoopFusion(*op.called[0]);
  return PrepareDotFusion(*op.called[0]);
}

const KernelDef& KernelOf(Opcode opcode) {
  static const auto table = [] {
    std::array<KernelDef, kAllOpcodes.size()> by_opcode{};
    for (const KernelDefs& family :
         {KernelDefs{{Opcode::kFusion, PrepareFusion}}, ConvolutionKernels(),
          FactorizationKernels(), FftKernels(), IndexingKernels(), TriangularSolveKernels(),
          RaggedDotKernels(), RandomKernels(), ReduceKernels(), SmallKernels(), SortKernels(),
          WindowKernels()}) {
      for (const KernelDef& def : family) by_opcode[static_cast<int>(def.opcode)] = def;
    }
    return by_opcode;
  }();
  return table[static_cast<int>(opcode)];
}

}  // namespace

absl::StatusOr<Kernel> Prepare(const Instruction& instruction) {
  REQUIRE(HasKernel(instruction.opcode), OpcodeName(instruction.opcode), " cannot run here");
  ASSIGN_OR_RETURN(Kernel kernel, KernelOf(instruction.opcode).prepare(instruction));
  kernel.results = instruction.shapes;
  return kernel;
}

bool HasKernel(Opcode opcode) { return KernelOf(opcode).prepare != nullptr; }

double WorkingBytes(const Instruction& instruction) {
  const auto working_bytes = KernelOf(instruction.opcode).working_bytes;
  return working_bytes != nullptr ? working_bytes(instruction) : 0;
}

}  // namespace tpusim
