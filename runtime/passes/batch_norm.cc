#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace tpusim {
namespace {

Values Expand(const Instruction& op, Builder& b) {
  const Values& operands = op.operands;
  const bool training = op.opcode == Opcode::kBatchNormTraining;
  const int64_t feature = op.attrs().feature_index;
  const Value scale = operands[1];
  const Value x = b.Convert(operands[0], scale.type());
  const Ints batch = Complement(x.rank(), {feature});
  const Value count = b.Convert(b.AsValue(b.ProductOf(b.SizesOf(x, batch))), x.type());
  const auto spread = [&](Value per_feature) {
    return b.Broadcast(per_feature, b.SizesOf(x), {feature});
  };
  const auto sum = [&](Value value) { return b.Reduce(Opcode::kAdd, value, batch); };
  const auto averaged = [&](Value total) {
    return b.Op(Opcode::kDivide, {total, b.Splat(count, total)});
  };
  const auto times = [&](Value left, Value right) {
    return b.Op(Opcode::kMultiply, {left, right});
  };
  const auto minus = [&](Value left, Value right) {
    return b.Op(Opcode::kSubtract, {left, right});
  };

  const int first_moment = op.opcode == Opcode::kBatchNormGrad ? 2 : 3;
  const Value mean = training ? averaged(sum(x)) : operands[first_moment];
  const Value centred = minus(x, spread(mean));
  const Value variance =
      training ? averaged(sum(times(centred, centred))) : operands[first_moment + 1];
  const Value inverse_deviation =
      b.Op(Opcode::kRsqrt, {b.Op(Opcode::kAdd, {variance, b.Like(variance, op.attrs().epsilon)})});
  const Value normal = times(centred, spread(inverse_deviation));
  if (op.opcode != Opcode::kBatchNormGrad) {
    const Value y =
        b.Convert(b.Op(Opcode::kAdd, {times(normal, spread(scale)), spread(operands[2])}),
                  operands[0].type());
    return training ? Values{y, mean, variance} : Values{y};
  }
  const Value dy = b.Convert(operands[4], x.type());
  const Value d_scale = sum(times(dy, normal));
  const Value d_offset = sum(dy);
  const Value rest =
      minus(minus(dy, spread(averaged(d_offset))), times(normal, spread(averaged(d_scale))));
  return {b.Convert(times(rest, spread(times(scale, inverse_deviation))), operands[0].type()),
          d_scale, d_offset};
}

}  // namespace

absl::Status ExpandBatchNorm(Module& module, const PassContext& /*context*/) {
  using enum Opcode;
  return RewriteEach(module, {kBatchNormGrad, kBatchNormInference, kBatchNormTraining},
                     Simplifying::kNo, Expand);
}

}  // namespace tpusim
