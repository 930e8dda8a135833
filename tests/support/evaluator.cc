#include "tests/support/evaluator.h"

#include <map>

#include "tests/support/reference_ops.h"

namespace tpusim {
namespace {

using enum Opcode;
using reference::Array;
using reference::Arrays;
using reference::Cast;
using reference::Check;
using reference::Index;

// Some values on each of the replicas that have come this way. They all go in lockstep.
using Crowd = std::map<int64_t, Arrays>;

Array FromTensor(const Tensor& tensor) {
  Array array{tensor.dims()};
  for (int64_t i = 0; i < tensor.elements(); ++i)
    array.data.push_back(IsInexact(tensor.type()) ? tensor.at(i)
                                                  : Cast(tensor.at(i), tensor.type()));
  return array;
}

// Part `which` of `count` equal ones.
Array TileOf(const Array& x, int64_t axis, int64_t which, int64_t count) {
  Check(x.dims[axis] % count == 0, "uneven tiles");
  Dims dims = x.dims;
  dims[axis] /= count;
  return Array::Generate(dims, [&](Index i) {
    i[axis] += which * dims[axis];
    return x[i];
  });
}

Array Combine(const Computation& combiner, const Arrays& parts) {
  for (const Array& part : parts) Check(part.dims == parts[0].dims, "all-reduce sizes");
  return Array::Generate(parts[0].dims, [&](const Index& i) {
    Number total = parts[0][i];
    for (size_t k = 1; k < parts.size(); ++k)
      total = reference::CallOnScalars(combiner, {total, parts[k][i]})[0];
    return total;
  });
}

class Evaluator {
 public:
  Evaluator(int64_t replicas, bool round_products)
      : everyone_{Sequence(replicas)}, round_products_(round_products) {}

  Crowd Call(const Computation& computation, const Crowd& arguments) const {
    std::vector<Crowd> by_id(computation.size());
    const auto collect = [&](ValueSpan values) {
      Crowd crowd;
      for (const auto& entry : arguments) {
        Arrays& arrays = crowd[entry.first];
        for (Value value : values) arrays.push_back(by_id[value->id].at(entry.first)[value.index]);
      }
      return crowd;
    };
    for (const auto& [replica, arrays] : arguments) {
      for (size_t i = 0; i < arrays.size(); ++i)
        by_id[computation.parameters[i]->id][replica] = {arrays[i]};
    }
    const std::vector<bool> live = computation.Live();
    for (const Instruction& op : computation.instructions()) {
      if (live[op.id] && op.opcode != kParameter) by_id[op.id] = Step(op, collect(op.operands));
    }
    return collect(computation.results);
  }

 private:
  Crowd Step(const Instruction& op, const Crowd& in) const {
    if (op.opcode == kCall || op.opcode == kFusion) return Call(*op.called[0], in);
    if (op.opcode == kWhile) return While(op, in);
    if (op.opcode == kConditional) return Conditional(op, in);
    Crowd out;
    for (const auto& [replica, operands] : in) {
      if (op.op_class() == OpClass::kCollective) {
        out[replica] = {Collective(op, in, replica)};
      } else if (op.opcode == kCoreId || op.opcode == kReplicaId) {
        out[replica] = {{{}, {static_cast<uint64_t>(replica)}}};
      } else if (op.opcode == kConstant) {
        out[replica] = {FromTensor(op.attrs().literal)};
      } else {
        out[replica] = reference::EvaluateOp(op, operands, round_products_);
      }
    }
    return out;
  }

  Crowd While(const Instruction& op, Crowd looping) const {
    Crowd finished;
    while (!looping.empty()) {
      for (const auto& [replica, go_on] : Call(*op.called[0], looping)) {
        if (ToInt(go_on[0].data[0]) == 0) finished.insert(looping.extract(replica));
      }
      looping = Call(*op.called[1], looping);
    }
    return finished;
  }

  Crowd Conditional(const Instruction& op, const Crowd& in) const {
    const auto branches = std::ssize(op.called);
    Crowd out;
    for (int64_t branch = 0, first = 1; branch < branches; ++branch) {
      const auto count = std::ssize(op.called[branch]->parameters);
      Crowd takers;
      for (const auto& [replica, operands] : in) {
        int64_t choice = ToInt(operands[0].data[0]);
        if (op.operands[0].type() == DType::kPred) choice = 1 - choice;
        if (choice < 0 || choice >= branches) choice = branches - 1;
        if (choice == branch)
          takers[replica].assign(operands.begin() + first, operands.begin() + first + count);
      }
      out.merge(Call(*op.called[branch], takers));
      first += count;
    }
    return out;
  }

  Array Collective(const Instruction& op, const Crowd& in, int64_t replica) const {
    const auto sent_by = [&](int64_t sender) {
      Check(in.contains(sender), "a deadlock");
      return in.at(sender)[0];
    };
    const absl::Span<const Ints> lists = op.attrs().groups.lists();
    Array zeros = sent_by(replica);
    std::ranges::fill(zeros.data, Cast(0.0, op.shape().type));
    if (op.opcode == kCollectivePermute) {
      const auto pair = std::ranges::find(lists, replica, [](const Ints& ends) { return ends[1]; });
      return pair == lists.end() ? zeros : sent_by(pair->front());
    }
    for (const Ints& group : lists.empty() ? absl::MakeConstSpan(everyone_) : lists) {
      if (!Contains(group, replica)) continue;
      Arrays parts;
      for (int64_t member : group) parts.push_back(sent_by(member));
      return InGroup(op, parts, IndexOf(group, replica));
    }
    return zeros;
  }

  static Array InGroup(const Instruction& op, Arrays parts, int64_t position) {
    const Ints& axes = op.attrs().dimensions;
    const auto count = std::ssize(parts);
    switch (op.opcode) {
      case kAllReduce:
        return Combine(*op.called[0], parts);
      case kReduceScatter:
        return TileOf(Combine(*op.called[0], parts), axes[0], position, count);
      case kAllToAll:
        for (Array& part : parts) part = TileOf(part, axes.front(), position, count);
        [[fallthrough]];
      case kAllGather:
        return reference::Concatenate(parts, axes.back());
      default:
        return parts[0];
    }
  }

  std::vector<Ints> everyone_;
  bool round_products_;
};

}  // namespace

absl::StatusOr<std::vector<PerReplica>> Evaluate(const Module& module,
                                                 absl::Span<const PerReplica> arguments,
                                                 int64_t replicas, bool round_products) {
  Crowd crowd;
  for (int64_t replica = 0; replica < replicas; ++replica) {
    Arrays& arrays = crowd[replica];
    for (const PerReplica& argument : arguments) arrays.push_back(FromTensor(argument.on(replica)));
  }
  try {
    crowd = Evaluator(replicas, round_products).Call(*module.entry, crowd);
  } catch (const reference::Mismatch& mismatch) {
    return Invalid("the evaluator met ", mismatch.what());
  }
  std::vector<PerReplica> results(module.entry->results.size());
  for (const auto& [replica, arrays] : crowd) {
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape shape(module.entry->results[i].type(), arrays[i].dims);
      ASSIGN_OR_RETURN(results[i].tensors.emplace_back(),
                       Tensor::FromNumbers(shape, arrays[i].data));
    }
  }
  return results;
}

}  // namespace tpusim
