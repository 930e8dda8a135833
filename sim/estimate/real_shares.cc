#include "sim/estimate/real_shares.h"

#include "ops/defs/products.h"

namespace tpusim {
namespace {

RealShares PickShares(const RealShares& shares, IntSpan dims) {
  RealShares picked;
  for (int64_t d : dims) picked.push_back(shares[d]);
  return picked;
}

RealShares SameSizeShares(Value result, const ValueInfoMap& info) {
  RealShares shares(result.rank(), 1);
  for (Value operand : result->operands) {
    if (operand.rank() != result.rank()) continue;
    for (int d = 0; d < result.rank(); ++d) {
      // A pad or a slice that moves the edge by a little leaves the share about as it was.
      const auto [least, most] = std::minmax(operand.dims()[d], result.dims()[d]);
      if (2 * least > most) shares[d] = std::min(shares[d], info[operand].real[d]);
    }
  }
  return shares;
}

// A share goes to the result dimension in which its own dimension starts: [B,S,D] to [B*S,D]
// multiplies those of B and S.
RealShares ReshapeShares(Value result, const ValueInfoMap& info) {
  const Value operand = result->operands[0];
  RealShares shares(result.rank(), 1);
  if (result.rank() == 0) return shares;
  int to = 0;
  int64_t before = 1;
  int64_t through = result.dims()[0];
  for (int from = 0; from < operand.rank(); ++from) {
    while (through <= before && to + 1 < result.rank()) {
      through = Product({through, result.dims()[++to]});
    }
    shares[to] *= info[operand].real[from];
    before = Product({before, operand.dims()[from]});
  }
  return shares;
}

RealShares DotShares(const Instruction& dot, const ValueInfoMap& info) {
  const Attributes& attrs = dot.attrs();
  const RealShares& lhs = info[dot.operands[0]].real;
  const RealShares& rhs = info[dot.operands[1]].real;
  RealShares shares;
  for (size_t i = 0; i < attrs.lhs_batch.size(); ++i) {
    shares.push_back(std::min(lhs[attrs.lhs_batch[i]], rhs[attrs.rhs_batch[i]]));
  }
  for (int64_t d : LhsFreeDims(dot)) shares.push_back(lhs[d]);
  for (int64_t d : RhsFreeDims(dot)) shares.push_back(rhs[d]);
  return shares;
}

RealShares ConvolutionShares(const Instruction& op, const ValueInfoMap& info) {
  const Attributes& attrs = op.attrs();
  RealShares shares(op.shape().rank(), 1);
  for (size_t label = 0; label < shares.size(); ++label) {
    shares[attrs.output_labels[label]] = label == 1
                                             ? info[op.operands[1]].real[attrs.kernel_labels[0]]
                                             : info[op.operands[0]].real[attrs.input_labels[label]];
  }
  return shares;
}

RealShares GatherShares(const Instruction& op, const ValueInfoMap& info) {
  const Value indices = op.operands[1];
  const Ints from = Complement(indices.rank(), {op.attrs().index_vector_dim});
  const Ints to = Complement(op.shape().rank(), op.attrs().window_dims);
  RealShares shares(op.shape().rank(), 1);
  for (size_t i = 0; i < to.size(); ++i) shares[to[i]] = info[indices].real[from[i]];
  return shares;
}

RealShares BroadcastShares(const Instruction& op, const ValueInfoMap& info) {
  RealShares shares(op.shape().rank(), 1);
  const RealShares& operand = info[op.operands[0]].real;
  for (size_t d = 0; d < operand.size(); ++d) shares[op.attrs().dimensions[d]] = operand[d];
  return shares;
}

}  // namespace

RealShares ResultShares(Value result, const ValueInfoMap& info) {
  const Instruction& op = *result.instruction;
  switch (op.opcode) {
    case Opcode::kBroadcast:
    case Opcode::kDynamicBroadcast:
      return BroadcastShares(op, info);
    case Opcode::kConvolution:
      return ConvolutionShares(op, info);
    case Opcode::kDot:
      return DotShares(op, info);
    case Opcode::kGather:
      return GatherShares(op, info);
    case Opcode::kOptBarrier:
      return info[op.operands[result.index]].real;
    case Opcode::kReduce:
      return PickShares(info[op.operands[0]].real,
                        Complement(op.operands[0].rank(), op.attrs().dimensions));
    case Opcode::kAllGather:
    case Opcode::kReduceWindow:
      return info[op.operands[0]].real;
    case Opcode::kReshape:
    case Opcode::kDynamicReshape:
      return ReshapeShares(result, info);
    case Opcode::kTranspose:
      return PickShares(info[op.operands[0]].real, op.attrs().dimensions);
    default:
      return SameSizeShares(result, info);
  }
}

double RealWorkShare(const Instruction& op, const ValueInfoMap& info) {
  if (op.shapes.empty()) return 1;
  if (op.opcode == Opcode::kReduce) return info[op.operands[0]].RealShare();
  double share = info[{&op, 0}].RealShare();
  const auto contract = [&](int64_t lhs, int64_t rhs) {
    share *= std::min(info[op.operands[0]].real[lhs], info[op.operands[1]].real[rhs]);
  };
  const Attributes& attrs = op.attrs();
  if (op.opcode == Opcode::kConvolution) contract(attrs.input_labels[1], attrs.kernel_labels[1]);
  for (size_t i = 0; i < attrs.lhs_contracting.size(); ++i) {
    contract(attrs.lhs_contracting[i], attrs.rhs_contracting[i]);
  }
  return share;
}

}  // namespace tpusim
