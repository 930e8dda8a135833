#include "ops/defs/op_table.h"

#include <array>

#include "ops/base/text.h"

namespace tpusim {

const OpDef& DefinitionOf(Opcode opcode) {
  static const auto table = [] {
    std::array<OpDef, kAllOpcodes.size()> by_opcode{};
    for (const OpDefs& family :
         {CollectiveOps(), ControlOps(), CustomCallOps(), ElementwiseOps(), FftOps(), IndexingOps(),
          LinearAlgebraOps(), ProductOps(), ReductionOps(), ShapeOps(), SourceOps(), WindowOps()}) {
      for (const OpDef& def : family) by_opcode[static_cast<int>(def.opcode)] = def;
    }
    return by_opcode;
  }();
  return table[static_cast<int>(opcode)];
}

absl::Status Infer(Inference& inference) {
  const int arity = Arity(inference.op.opcode);
  REQUIRE(arity == kAnyArity || arity == inference.operand_count(), "takes ",
          Plural(arity, "operand"), ", not ", inference.operand_count());
  absl::Status status = DefinitionOf(inference.op.opcode).infer(inference);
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

double TotalFlops(const Computation& computation) {
  double flops = 0;
  for (const Instruction& op : computation.instructions()) {
    flops +=
        op.opcode == Opcode::kWhile ? kGuessedIterations * TotalFlops(*op.called[1]) : Flops(op);
  }
  return flops;
}

}  // namespace tpusim
