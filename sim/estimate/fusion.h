// Groups instructions as a TPU's compiler would, to find which values ever reach HBM. This is not
// the plan that the simulator runs on the CPU.
#pragma once

#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// One pass over memory: elementwise work, with at most one matrix product, or
// else a single instruction that fuses with nothing.
struct FusedOp {
  // `fraction` is below 1 where only a slice is used.
  struct Part {
    const Instruction* instruction = nullptr;
    double fraction = 1;
  };
  struct Read {
    Value value;
    double fraction = 1;
  };

  const Instruction* root = nullptr;
  const Instruction* matrix = nullptr;  // Its dot or convolution.
  std::vector<Part> parts;
  std::vector<Read> reads;
  Values writes;

  // What the op is called after.
  const Instruction& main() const { return matrix != nullptr ? *matrix : *root; }

  // Where it only gives buffers another name or shape, at no cost: the one behind each write.
  Values Renamed() const;

  // The elements that its loop goes over.
  int64_t LoopSize() const;

  bool IsKernel() const;

  // It runs on the scalar unit, beside the real work.
  bool IsScalar() const;
};

// A constant that lies in HBM, not in the instructions that use it.
bool IsStoredConstant(const Instruction& instruction);

// How many of an instruction's first operands it changes where they are, if nothing else needs
// them.
size_t OperandsUpdatedInPlace(const Instruction& instruction);

// In no useful order; see OrderOps.
std::vector<FusedOp> Fuse(const Computation& computation);

}  // namespace tpusim
