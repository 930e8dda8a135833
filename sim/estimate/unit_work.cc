#include "sim/estimate/unit_work.h"

#include <cmath>

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

constexpr int64_t kRowsAtATime = 8;  // That the matrix unit takes in.
constexpr double kProductsOfComplex = 4;
constexpr double kOpsOfComplexProduct = 6;

// One operand stands in the matrix unit in whole squares, and the other's rows stream through.
double MatrixPadding(const MatrixShape& shape, int64_t side) {
  const auto growth = [](int64_t size, int64_t multiple) {
    return static_cast<double>(RoundUp(size, multiple)) / static_cast<double>(size);
  };
  return growth(shape.depth, side) *
         std::min(growth(shape.columns, side) * growth(shape.rows, kRowsAtATime),
                  growth(shape.rows, side) * growth(shape.columns, kRowsAtATime));
}

// For a whole chip. A narrow type without a rate of its own is widened to bf16, and a wide one
// takes several passes.
double MatrixRate(DType type, Precision precision, const Chip& chip) {
  const int64_t bits = BitWidth(type);
  if (bits <= 8) {
    const double own = IsFloat(type) ? chip.fp8_flops
                       : bits <= 4   ? std::max(chip.int4_ops, chip.int8_ops)
                                     : chip.int8_ops;
    return own > 0 ? own : chip.bf16_flops;
  }
  if (type == DType::kBF16) return chip.bf16_flops;
  if (type == DType::kF16) return chip.bf16_flops / 2;
  constexpr double kPasses[] = {1, 3, 6};
  const bool is_single = type == DType::kF32 || type == DType::kC64;
  return chip.bf16_flops / kPasses[static_cast<int>(is_single ? precision : Precision::kHighest)] /
         (IsComplex(type) ? kProductsOfComplex : 1);
}

Amount MatrixSeconds(const Instruction& op, const Amount& flops, const Target& target) {
  const Chip& chip = target.slice.chip;
  const std::optional<MatrixShape> shape = CostOf(op).matrix;
  if (flops.tiled == 0 || !shape) return {};
  const Precision precision = target.highest_precision ? Precision::kHighest : op.attrs().precision;
  const double rate = std::min(MatrixRate(op.operands[0].type(), precision, chip),
                               MatrixRate(op.operands[1].type(), precision, chip));
  Amount padded = flops;
  padded.tiled *= MatrixPadding(*shape, chip.mxu_size);
  // A thin product, such as a depthwise convolution, is quicker on the vector unit.
  return ForEachCount([](double a, double b) { return std::min(a, b); },
                      padded * (1 / chip.PerDevice(rate * chip.mxu_efficiency)),
                      flops * (1 / chip.PerDevice(chip.vector_ops)));
}

// For each of an instruction's FLOPs.
double VectorOps(const Instruction& op, const Cost& cost) {
  const double real = cost.transcendental ? kTranscendentalOps : 1;
  if (op.op_class() != OpClass::kElementwise || !IsComplex(op.shape().type)) return real;
  const bool mixes_parts = cost.transcendental || op.opcode == Opcode::kMultiply;
  return real * (mixes_parts ? kOpsOfComplexProduct : 2);
}

}  // namespace

UnitWork WorkOf(const FusedOp& op, const Target& target,
                absl::FunctionRef<double(const Instruction&)> real_share) {
  const Chip& chip = target.slice.chip;
  UnitWork work;
  for (const auto& [part, fraction] : op.parts) {
    const Cost cost = CostOf(*part);
    if (cost.flops == 0) continue;
    const Amount flops = Amount{1, 1, real_share(*part)} * cost.flops;
    if (part == op.matrix) {
      work.matrix_flops = cost.flops;
      work.matrix_seconds = MatrixSeconds(*part, flops, target);
    } else {
      const double operations = fraction * VectorOps(*part, cost);
      work.vector_flops += cost.flops * fraction;
      work.vector_seconds += flops * (operations / chip.PerDevice(chip.vector_ops));
    }
  }
  return work;
}

Amount TrafficOf(const FusedOp& op, absl::FunctionRef<Amount(Value)> bytes_of,
                 absl::FunctionRef<Amount(Value)> update_bytes_of) {
  Amount bytes;
  Values updated;
  for (Value value : op.writes) {
    const size_t in_place = OperandsUpdatedInPlace(*value.instruction);
    if (in_place == 0) {
      bytes += bytes_of(value);
      continue;
    }
    updated.push_back(value->operands[value.index]);
    // A scatter reads what it changes, too.
    bytes += value->opcode == Opcode::kScatter
                 ? update_bytes_of(value->operands[in_place + 1 + value.index]) * 2
                 : update_bytes_of(value->operands[1]);
  }
  for (const auto& [value, fraction] : op.reads) {
    if (std::ranges::count(updated, value) == 0) bytes += bytes_of(value) * fraction;
  }
  return bytes;
}

Amount CoreSeconds(const Chip& chip, const Amount& matrix, const Amount& vector,
                   const Amount& vmem) {
  return ForEachCount(
      [&](double a, double b, double c) {
        return std::lerp(a + b + c, std::max({a, b, c}), chip.unit_overlap);
      },
      matrix, vector, vmem);
}

}  // namespace tpusim
