#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/ir/module.h"

namespace tpusim {

// How the host runs one opcode. An opcode needs none if it always ends up in a fusion, if a pass
// expands it, or if the runtime carries it out.
struct KernelDef {
  Opcode opcode;
  absl::StatusOr<Kernel> (*prepare)(const Instruction&);
  // Memory that the kernel works in, where that can be far more than its operands and results.
  double (*working_bytes)(const Instruction&) = nullptr;
};

using KernelDefs = std::vector<KernelDef>;

// Each family's file lists its own.
KernelDefs ConvolutionKernels();
KernelDefs FactorizationKernels();
KernelDefs FftKernels();
KernelDefs IndexingKernels();
KernelDefs RaggedDotKernels();
KernelDefs RandomKernels();
KernelDefs ReduceKernels();
KernelDefs SmallKernels();
KernelDefs SortKernels();
KernelDefs TriangularSolveKernels();
KernelDefs WindowKernels();

}  // namespace tpusim
