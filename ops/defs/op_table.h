// The one table of ops. It says what each opcode means, and nothing of how the host runs it.
#pragma once

#include "ops/defs/dim_map.h"
#include "ops/defs/inference.h"

namespace tpusim {

// `batch` products of a rows x depth matrix with a depth x columns one.
struct MatrixShape {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
};

// The arithmetic of one instruction.
struct Cost {
  double flops = 0;
  bool transcendental = false;        // Each takes a TPU several vector operations.
  std::optional<MatrixShape> matrix;  // Where they are the work of the matrix unit.
};

// How a TPU's compiler treats an op when it fuses.
enum class FusionRole : uint8_t {
  kUnset,
  kStored,  // In memory from the start.
  kCheap,   // Repeated in every fusion that uses it.
  kLoop,    // Computed once, inside a user if it can be.
  kMatrix,  // The same, but one to a fusion.
  kRoot,    // Takes in its producers, and always writes its result.
  kAlone,
};

// A row of the table. The first five fields have no default: a test fails if a row lacks one.
struct OpDef {
  static constexpr int kAllOperands = std::numeric_limits<int>::max();

  Opcode opcode;
  absl::Status (*infer)(Inference&);
  DimMap (*map_dims)(Value result);
  Cost (*cost)(const Instruction&);
  FusionRole fusion;

  // As HLO text names them, with a blank between. One that ends in '?' may be left out.
  absl::string_view attributes = "";

  // If each element of a result is a copy of one element of an operand: how many of the first
  // operands are such data. The rest are positions and sizes.
  int moved_operands = 0;
  bool reads_part = false;        // Of its first operand, only as much as the result holds.
  bool updates_in_place = false;  // Result i is operand i, changed where it lies.
};

using OpDefs = std::vector<OpDef>;

// Each family's file lists its own rows.
OpDefs CollectiveOps();
OpDefs ControlOps();
OpDefs CustomCallOps();
OpDefs ElementwiseOps();
OpDefs FftOps();
OpDefs IndexingOps();
OpDefs LinearAlgebraOps();
OpDefs ProductOps();
OpDefs ReductionOps();
OpDefs ShapeOps();
OpDefs SourceOps();
OpDefs WindowOps();

const OpDef& DefinitionOf(Opcode opcode);

// Checks an instruction and finds its result shapes.
absl::Status Infer(Inference& inference);

// Replaces the instruction's declared shapes by the inferred ones.
absl::Status InferInPlace(Instruction& instruction, bool real_sizes = false);

inline DimMap MapDims(Value result) { return DefinitionOf(result->opcode).map_dims(result); }

inline Cost CostOf(const Instruction& op) { return DefinitionOf(op.opcode).cost(op); }
inline double Flops(const Instruction& op) { return CostOf(op).flops; }

// The cost rule of what only moves data, or whose work is that of the computations it calls.
inline Cost NoArithmetic(const Instruction& /*op*/) { return {}; }

// Where the work of a loop must be guessed before it runs.
inline constexpr double kGuessedIterations = 16;

// A rough count for a computation without calls.
double TotalFlops(const Computation& computation);

}  // namespace tpusim
