// Passes over an inlined computation. Each builds a new one through a `Simplifier`, and so also
// drops dead code and repeats.
#pragma once

#include "ops/builder/builder.h"
#include "runtime/exec/executable.h"

namespace tpusim {

// Brings every op into a form that has a fast kernel, and applies the TPU's precision to products.
// Refuses what has no kernel.
absl::StatusOr<ComputationPtr> ExpandForKernels(const Computation& entry,
                                                const CompileOptions& options);

// Lays out the right operand of a dot for the matrix kernel, where it is the same on all replicas
// or in every iteration of a loop. Later passes see to it that this is then done once.
absl::StatusOr<ComputationPtr> PackReusedOperands(const Computation& entry,
                                                  const std::vector<bool>& shared_parameters,
                                                  int64_t replicas);

// Moves what a loop would compute in every iteration in front of it.
absl::StatusOr<ComputationPtr> HoistLoopInvariants(const Computation& entry);

using ComputationPass = absl::FunctionRef<absl::StatusOr<ComputationPtr>(const Computation&)>;

// A copy of `op` with `pass` applied to each computation of a while or a conditional.
Values CopyThroughControlFlow(const Instruction& op, Values operands, Builder& b,
                              ComputationPass pass);

inline bool IsControlFlow(const Instruction& op) {
  return op.opcode == Opcode::kWhile || op.opcode == Opcode::kConditional;
}

// Whether a loop hands element `i` of its state on unchanged.
inline bool PassesThrough(const Instruction& loop, size_t i) {
  return loop.called[1]->results[i] == loop.called[1]->parameters[i];
}

// By id: whether an instruction of a loop's body gives the same in every iteration.
std::vector<bool> InvariantInstructions(const Computation& body);

}  // namespace tpusim
