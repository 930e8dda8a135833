#pragma once

#include "ops/cpu/kernel/kernel.h"
#include "ops/defs/inference.h"

namespace tpusim {

// All that is known of one opcode. Each family's file lists its own.
struct OpDef {
  Opcode opcode;
  absl::Status (*infer)(Inference&);
  // Null where the compiler never leaves the op on its own, or the runtime carries it out.
  absl::StatusOr<Kernel> (*prepare)(const Instruction&) = nullptr;
  // Arithmetic operations, where that is not one for each element of the result.
  double (*flops)(const Instruction&) = nullptr;
  // Memory that the kernel works in, where that can be far more than its operands and results.
  double (*working_bytes)(const Instruction&) = nullptr;
};

using OpDefs = std::vector<OpDef>;

OpDefs CollectiveOps();
OpDefs ConcatOps();
OpDefs ControlOps();
OpDefs ConvolutionOps();
OpDefs CustomCallOps();
OpDefs DotOps();
OpDefs ElementwiseOps();
OpDefs IndexingOps();
OpDefs LinearAlgebraOps();
OpDefs RandomOps();
OpDefs ReduceOps();
OpDefs SortOps();
OpDefs SourceOps();
OpDefs ViewOps();
OpDefs WindowOps();

// Checks an instruction and finds its result shapes.
absl::Status Infer(Inference& inference);

// Replaces the instruction's declared shapes by the inferred ones.
absl::Status InferInPlace(Instruction& instruction, bool real_sizes = false);

// For an instruction on static shapes.
absl::StatusOr<Kernel> Prepare(const Instruction& instruction);

double Flops(const Instruction& instruction);
double WorkingBytes(const Instruction& instruction);

// Where the work of a loop must be guessed before it runs.
inline constexpr double kGuessedIterations = 16;

// A rough count for a computation without calls.
double TotalFlops(const Computation& computation);

}  // namespace tpusim
