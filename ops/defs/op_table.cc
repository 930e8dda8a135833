#include "ops/defs/op_table.h"

#include <array>

#include "ops/base/text.h"

namespace tpusim {
namespace {

const OpDef& Definition(Opcode opcode) {
  static const auto table = [] {
    std::array<OpDef, 256> by_opcode{};
    for (const OpDefs& family :
         {CollectiveOps(), ConcatOps(), ControlOps(), ConvolutionOps(), CustomCallOps(), DotOps(),
          ElementwiseOps(), IndexingOps(), LinearAlgebraOps(), RandomOps(), ReduceOps(), SortOps(),
          SourceOps(), ViewOps(), WindowOps()}) {
      for (const OpDef& def : family) by_opcode[static_cast<int>(def.opcode)] = def;
    }
    return by_opcode;
  }();
  return table[static_cast<int>(opcode)];
}

}  // namespace

absl::Status Infer(Inference& inference) {
  const int arity = Arity(inference.op.opcode);
  REQUIRE(arity == kAnyArity || arity == inference.operand_count(), "takes ",
          Plural(arity, "operand"), ", not ", inference.operand_count());
  absl::Status status = Definition(inference.op.opcode).infer(inference);
  if (status.ok() || inference.op.opcode == Opcode::kAssert) return status;
  Shapes arrays;
  for (Value operand : inference.op.operands) {
    if (operand.rank() > 0) arrays.push_back(operand.shape());
  }
  if (arrays.empty()) return status;
  return {status.code(), absl::StrCat(status.message(), " (operands ", ShapesText(arrays), ")")};
}

absl::Status InferInPlace(Instruction& instruction, bool real_sizes) {
  Inference inference(instruction, real_sizes);
  RETURN_IF_ERROR(Infer(inference));
  instruction.shapes = std::move(inference.shapes);
  instruction.size_sources = std::move(inference.size_sources);
  return absl::OkStatus();
}

absl::StatusOr<Kernel> Prepare(const Instruction& instruction) {
  const auto prepare = Definition(instruction.opcode).prepare;
  REQUIRE(prepare != nullptr, OpcodeName(instruction.opcode), " cannot run here");
  ASSIGN_OR_RETURN(Kernel kernel, prepare(instruction));
  kernel.results = instruction.shapes;
  return kernel;
}

double Flops(const Instruction& instruction) {
  if (const auto flops = Definition(instruction.opcode).flops) return flops(instruction);
  if (instruction.op_class() != OpClass::kElementwise) return 0;
  return static_cast<double>(instruction.shape().elements());
}

double WorkingBytes(const Instruction& instruction) {
  const auto working_bytes = Definition(instruction.opcode).working_bytes;
  return working_bytes != nullptr ? working_bytes(instruction) : 0;
}

double TotalFlops(const Computation& computation) {
  double flops = 0;
  for (const Instruction& op : computation.instructions()) {
    flops +=
        op.opcode == Opcode::kWhile ? kGuessedIterations * TotalFlops(*op.called[1]) : Flops(op);
  }
  return flops;
}

}  // namespace tpusim
