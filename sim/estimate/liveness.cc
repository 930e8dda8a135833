#include "sim/estimate/liveness.h"

#include <deque>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "ops/analysis/loops.h"

namespace tpusim {
namespace {

constexpr int kNone = -1;

// The value whose buffer a write merely passes on, if it does.
Value PassedOn(const FusedOp& op, const Values& renamed, size_t write) {
  if (!renamed.empty()) return renamed[write];
  const bool invariant = op.root->opcode == Opcode::kWhile && PassesThrough(*op.root, write);
  return invariant ? op.root->operands[write] : Value();
}

// Each element that it writes needs only the same element of what it reads.
bool IsElementwise(const FusedOp& op) {
  return std::ranges::all_of(op.parts, [](const FusedOp::Part& part) {
    const Opcode opcode = part.instruction->opcode;
    return ClassOf(opcode) == OpClass::kElementwise || opcode == Opcode::kBroadcast ||
           opcode == Opcode::kConstant || opcode == Opcode::kCopy || opcode == Opcode::kReshape ||
           opcode == Opcode::kSetDimensionSize;
  });
}

class Allocator {
 public:
  Allocator(const Computation& computation, const std::vector<FusedOp>& ops,
            const Footprints& footprints, const Convention& convention)
      : footprints_(footprints),
        end_(static_cast<int>(ops.size())),
        origin_(computation),
        last_use_(computation, kNone),
        buffer_of_(computation, kNone),
        copied_(ops.size() + 1) {
    FindLastUses(computation, ops);
    for (Value parameter : computation.parameters) Allocate(parameter, 0).kind = Kind::kArgument;
    for (int64_t index : convention.donated) BufferOf(computation.parameters[index]).donated = true;
    for (int now = 0; now < end_; ++now) Run(ops[now], now);
    PlaceResults(computation, convention);
  }

  Liveness Finish(const Convention& convention) && {
    Liveness liveness{.live_bytes = std::vector<double>(end_ + 2), .copied = std::move(copied_)};
    for (Buffer& buffer : buffers_) {
      LiveRange& range = buffer.range;
      if (buffer.kind != Kind::kTemporary) range.last = end_;
      if (range.last < range.first) continue;
      if (buffer.kind == Kind::kArgument && !convention.owns_parameters) continue;
      liveness.buffers.push_back(range);
      liveness.buffers.back().is_argument = buffer.kind == Kind::kArgument;
      liveness.live_bytes[range.first] += range.bytes.tiled;
      liveness.live_bytes[range.last + 1] -= range.bytes.tiled;
    }
    liveness.live_bytes.pop_back();
    std::partial_sum(liveness.live_bytes.begin(), liveness.live_bytes.end(),
                     liveness.live_bytes.begin());
    return liveness;
  }

 private:
  enum class Kind : uint8_t { kTemporary, kArgument, kConstant };
  struct Buffer {
    LiveRange range;
    Kind kind = Kind::kTemporary;
    bool donated = false;
  };

  Value Origin(Value value) const { return origin_[value] ? origin_[value] : value; }
  Buffer& BufferOf(Value value) { return buffers_[buffer_of_[Origin(value)]]; }

  void FindLastUses(const Computation& computation, const std::vector<FusedOp>& ops) {
    for (int now = 0; now < end_; ++now) {
      const FusedOp& op = ops[now];
      for (const FusedOp::Read& read : op.reads) last_use_[Origin(read.value)] = now;
      const Values renamed = op.Renamed();
      for (size_t i = 0; i < op.writes.size(); ++i) {
        if (const Value from = PassedOn(op, renamed, i)) origin_[op.writes[i]] = Origin(from);
      }
    }
    for (Value result : computation.results) last_use_[Origin(result)] = end_;
    for (const Instruction& op : computation.instructions()) {
      if (!IsStoredConstant(op)) continue;
      for (Value value : op.results()) {
        if (last_use_[value] != kNone) Allocate(value, 0).kind = Kind::kConstant;
      }
    }
  }

  Buffer& Allocate(Value value, int now) {
    buffer_of_[value] = static_cast<int>(buffers_.size());
    return buffers_.emplace_back(
        Buffer{{value, footprints_.Stored(value), now, std::max(now, last_use_[value])}});
  }

  void Run(const FusedOp& op, int now) {
    absl::flat_hash_set<const Buffer*> taken;  // One buffer cannot become two results.
    for (Value value : op.writes) {
      if (origin_[value]) taken.insert(&BufferOf(value));
    }
    std::multimap<double, Buffer*> spent = Overwritable(op, now);
    for (Value value : op.writes) {
      if (origin_[value]) continue;
      if (OperandsUpdatedInPlace(*value.instruction) > 0) {
        const Value operand = Origin(value->operands[value.index]);
        Buffer& buffer = BufferOf(operand);
        if (buffer.range.last == now && (buffer.kind == Kind::kTemporary || buffer.donated) &&
            taken.insert(&buffer).second) {
          buffer_of_[value] = buffer_of_[operand];
          buffer.range.last = std::max(now, last_use_[value]);
          continue;
        }
        copied_[now] += footprints_.Stored(operand);
      }
      if (auto reused = spent.extract(Allocate(value, now).range.bytes.tiled)) {
        reused.mapped()->range.last = now - 1;
      }
    }
  }

  // By size: the operands that are not needed again, and whose place a result can take.
  std::multimap<double, Buffer*> Overwritable(const FusedOp& op, int now) {
    std::multimap<double, Buffer*> buffers;
    if (!IsElementwise(op)) return buffers;
    for (const FusedOp::Read& read : op.reads) {
      Buffer& buffer = BufferOf(read.value);
      if (buffer.kind == Kind::kTemporary && buffer.range.last == now) {
        buffers.emplace(buffer.range.bytes.tiled, &buffer);
      }
    }
    return buffers;
  }

  // In order, each result moves into a donated parameter of its size, once that is free.
  void PlaceResults(const Computation& computation, const Convention& convention) {
    std::map<double, std::deque<const Buffer*>> homes;
    for (int64_t index : convention.donated) {
      const Buffer& home = BufferOf(computation.parameters[index]);
      if (home.range.last < end_) homes[home.range.bytes.tiled].push_back(&home);
    }
    for (Value result : computation.results) {
      Buffer& buffer = BufferOf(result);
      if (convention.owns_results && buffer.kind != Kind::kTemporary && !buffer.donated) {
        copied_[end_] += buffer.range.bytes;
        buffers_.push_back({{result, buffer.range.bytes, end_, end_}});
      }
      if (buffer.kind != Kind::kTemporary || buffer.range.last < end_) continue;
      std::deque<const Buffer*>& fitting = homes[buffer.range.bytes.tiled];
      if (!fitting.empty()) {
        buffer.range.last = fitting.front()->range.last - 1;
        fitting.pop_front();
      } else if (!convention.owns_results) {
        buffer.range.last = kNone;
      }
    }
  }

  const Footprints& footprints_;
  int end_;
  ValueMap<Value> origin_;  // Of a value that is another under a new name.
  ValueMap<int> last_use_;
  ValueMap<int> buffer_of_;
  std::deque<Buffer> buffers_;
  std::vector<Amount> copied_;
};

}  // namespace

Liveness FindLiveness(const Computation& computation, const std::vector<FusedOp>& ops,
                      const Footprints& footprints, const Convention& convention) {
  return Allocator(computation, ops, footprints, convention).Finish(convention);
}

}  // namespace tpusim
