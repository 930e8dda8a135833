#include "sim/estimate/op_order.h"

#include <queue>

namespace tpusim {
namespace {

class Scheduler {
 public:
  Scheduler(const Computation& computation, std::vector<FusedOp> ops, IntSpan donated)
      : ops_(std::move(ops)), states_(ops_.size()), buffers_(computation) {
    for (int64_t index : donated) buffers_[computation.parameters[index]].can_be_freed = true;
    for (const FusedOp& op : ops_) {
      for (Value value : op.writes) buffers_[value] = {.is_written = true, .can_be_freed = true};
    }
    for (Value result : computation.results) buffers_[result].can_be_freed = false;
    for (int op = 0; op < std::ssize(ops_); ++op) {
      for (Value value : ops_[op].writes) states_[op].growth += Bytes(value);
      for (const FusedOp::Read& read : ops_[op].reads) {
        Buffer& buffer = buffers_[read.value];
        buffer.readers.push_back(op);
        ++buffer.reads_left;
        states_[op].missing += buffer.is_written ? 1 : 0;
      }
    }
  }

  std::vector<FusedOp> Order() && {
    for (int op = 0; op < std::ssize(ops_); ++op) {
      for (const FusedOp::Read& read : ops_[op].reads) CreditLastReader(read.value);
      Offer(op);
    }
    std::vector<FusedOp> order;
    while (!ready_.empty()) {
      const int op = std::get<2>(ready_.top());
      ready_.pop();
      if (std::exchange(states_[op].done, true)) continue;
      Retire(ops_[op]);
      order.push_back(std::move(ops_[op]));
    }
    return order;
  }

 private:
  struct State {
    int missing = 0;    // Reads that are not written yet.
    double growth = 0;  // Bytes that it writes, less those that it is the last to read.
    bool done = false;
  };
  struct Buffer {
    bool is_written = false;
    bool can_be_freed = false;
    std::vector<int> readers;
    int reads_left = 0;
  };
  using Entry = std::tuple<bool, int, int>;  // Whether it can wait, its position, the op.

  static double Bytes(Value value) { return static_cast<double>(value.shape().bytes()); }

  void Offer(int op) {
    if (states_[op].missing > 0) return;
    ready_.emplace(states_[op].growth > 0 && !ops_[op].IsScalar(), ops_[op].main().id, op);
  }

  void CreditLastReader(Value value) {
    const Buffer& buffer = buffers_[value];
    if (buffer.reads_left != 1 || !buffer.can_be_freed) return;
    const int last =
        *std::ranges::find_if(buffer.readers, [&](int op) { return !states_[op].done; });
    const bool grew = states_[last].growth > 0;
    states_[last].growth -= Bytes(value);
    if (grew && states_[last].growth <= 0) Offer(last);
  }

  void Retire(const FusedOp& op) {
    for (const FusedOp::Read& read : op.reads) {
      --buffers_[read.value].reads_left;
      CreditLastReader(read.value);
    }
    for (Value value : op.writes) {
      for (int reader : buffers_[value].readers) {
        --states_[reader].missing;
        Offer(reader);
      }
    }
  }

  std::vector<FusedOp> ops_;
  std::vector<State> states_;
  ValueMap<Buffer> buffers_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready_;
};

}  // namespace

std::vector<FusedOp> OrderOps(const Computation& computation, std::vector<FusedOp> ops,
                              IntSpan donated_parameters) {
  return Scheduler(computation, std::move(ops), donated_parameters).Order();
}

}  // namespace tpusim
