#include "sim/estimate/overlap.h"

#include "sim/estimate/interconnect.h"

namespace tpusim {
namespace {

constexpr int kNoWriter = -1;

// Elementwise work and transfers, which XLA moves along with a transfer that it pipelines.
bool IsLight(const FusedOp& op) {
  return op.matrix == nullptr && !op.IsKernel() && !IsControlFlow(op.root->opcode);
}

// The share of a collective that can run beside a product. The first shard cannot, and each of the
// others is a transfer of its own to start.
double HiddenShare(const TimelineTask& collective, const TimelineTask& product, double shards,
                   const Chip& chip) {
  const double both = std::min(collective.seconds.tiled, product.seconds.tiled);
  const double hidden = (both / shards - chip.collective_seconds) * (shards - 1);
  return hidden > 0 ? hidden / collective.seconds.tiled : 0;
}

// By op: whether it needs nothing from earlier iterations but counters.
std::vector<bool> FindEarly(const Computation& body, absl::Span<const FusedOp> ops) {
  ValueMap<bool> varies(body, false);
  for (size_t i = 0; i < body.parameters.size(); ++i) {
    const Value state = body.parameters[i];
    varies[state] = body.results[i] != state && (state.rank() > 0 || IsFloat(state.type()));
  }
  std::vector<bool> early;
  for (const FusedOp& op : ops) {
    early.push_back(IsLight(op) && std::ranges::none_of(op.reads, [&](const FusedOp::Read& read) {
                      return varies[read.value];
                    }));
    for (Value value : op.writes) varies[value] = !early.back();
  }
  return early;
}

// By op: whether its results only go into totals and stacks that nothing else in the loop reads.
std::vector<bool> FindLate(const Computation& body, absl::Span<const FusedOp> ops,
                           absl::Span<const TimelineTask> tasks) {
  ValueMap<std::vector<const FusedOp*>> readers(body);
  for (const FusedOp& op : ops) {
    for (const FusedOp::Read& read : op.reads) readers[read.value].push_back(&op);
  }
  ValueMap<bool> is_needed(body, false);
  for (size_t i = 0; i < body.results.size(); ++i) {
    for (const FusedOp* reader : readers[body.parameters[i]]) {
      if (std::ranges::count(reader->writes, body.results[i]) == 0 ||
          tasks[reader - ops.data()].is_transfer()) {
        is_needed[body.results[i]] = true;
      }
    }
  }
  std::vector<bool> late(ops.size());
  for (int64_t i = std::ssize(ops) - 1; i >= 0; --i) {
    late[i] = IsLight(ops[i]) &&
              std::ranges::none_of(ops[i].writes, [&](Value value) { return is_needed[value]; });
    if (late[i]) continue;
    for (const FusedOp::Read& read : ops[i].reads) is_needed[read.value] = true;
  }
  return late;
}

}  // namespace

void AddDependencies(const Computation& computation, absl::Span<const FusedOp> ops,
                     std::vector<TimelineTask>& tasks) {
  ValueMap<int> writer(computation, kNoWriter);
  for (int i = 0; i < std::ssize(ops); ++i) {
    for (const FusedOp::Read& read : ops[i].reads) {
      if (writer[read.value] != kNoWriter) tasks[i].after.push_back(writer[read.value]);
    }
    for (Value value : ops[i].writes) writer[value] = i;
  }
}

void DecomposeCollectives(absl::Span<const FusedOp> ops, const Chip& chip, int64_t replicas,
                          std::vector<TimelineTask>& tasks) {
  const auto share = [&](int collective, int product) {
    const auto shards = static_cast<double>(GroupSize(*ops[collective].root, replicas));
    return HiddenShare(tasks[collective], tasks[product], shards, chip);
  };
  std::vector<bool> is_decomposed(ops.size());  // A product's loop has room for one collective.
  const auto join = [&](int collective, int product, double& hidden) {
    if (ops[product].matrix == nullptr || is_decomposed[product] || hidden > 0) return;
    hidden = share(collective, product);
    is_decomposed[product] = hidden > 0;
  };
  for (int user = 0; user < std::ssize(ops); ++user) {
    const Opcode opcode = ops[user].root->opcode;
    std::vector<int> writers = tasks[user].after;
    std::ranges::stable_sort(writers, std::greater(),
                             [&](int writer) { return tasks[writer].seconds.tiled; });
    for (int writer : writers) {
      if (ops[writer].root->opcode == Opcode::kAllGather) {
        join(writer, user, tasks[writer].tail);
      } else if (opcode == Opcode::kReduceScatter || opcode == Opcode::kAllReduce) {
        join(user, writer, tasks[user].head);
      }
    }
  }
}

void PipelineTransfers(const Computation& body, absl::Span<const FusedOp> ops,
                       std::vector<TimelineTask>& tasks) {
  const std::vector<bool> early = FindEarly(body, ops);
  const std::vector<bool> late = FindLate(body, ops, tasks);
  for (size_t i = 0; i < ops.size(); ++i) {
    tasks[i].is_pipelined = tasks[i].is_transfer() && (early[i] || late[i]);
  }
}

}  // namespace tpusim
