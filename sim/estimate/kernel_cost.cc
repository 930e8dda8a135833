#include "sim/estimate/kernel_cost.h"

#include <cmath>
#include <numbers>

#include "absl/container/node_hash_map.h"
#include "absl/strings/numbers.h"
#include "ops/tensor/packed_bits.h"
#include "sim/estimate/tiling.h"
#include "sim/estimate/unit_work.h"
#include "sim/formats/json.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxSamples = 512;            // Of a longer grid, so many steps stand for all.
constexpr int64_t kMaxEvaluations = 4'000'000;  // After so many instructions no more are sampled.

// The vector unit has four ALUs for each three ports to VMEM, and a port carries 4 bytes a lane.
constexpr double kVmemBytesPerVectorOp = 3;

void Add(KernelCost& total, const KernelCost& part, double times = 1) {
  total.seconds += part.seconds * times;
  total.matrix_seconds += part.matrix_seconds * times;
  total.flops += part.flops * times;
  total.bytes += part.bytes * times;
}

// The arithmetic of a computation, without that of its loops and branches. Blocks are larger than
// the registers, so what a program would keep in HBM between fused ops goes through VMEM here.
KernelCost StraightLineCost(const Computation& computation, const Target& target) {
  const Chip& chip = target.slice.chip;
  const auto bytes_of = [&](Value value) {
    const Shape& shape = value.shape();
    return Amount::Plain(static_cast<double>(TiledBytes(shape, RowMajorLayout(shape, chip))));
  };
  KernelCost cost;
  Amount vector_seconds;
  Amount vmem_bytes;
  std::vector<bool> is_counted(computation.size());
  for (FusedOp& op : Fuse(computation)) {
    // XLA repeats cheap work in each fusion that needs it, but a kernel runs as it is written.
    std::erase_if(op.parts, [&](const FusedOp::Part& part) {
      const bool repeats = is_counted[part.instruction->id];
      is_counted[part.instruction->id] = part.fraction == 1 || repeats;
      return repeats;
    });
    const UnitWork work = WorkOf(op, target, [](const Instruction&) { return 1.0; });
    // The interpreter's loads and stores are copies, but a kernel's are part of its arithmetic.
    if (op.IsScalar() || work.matrix_flops + work.vector_flops == 0) continue;
    cost.flops += work.matrix_flops;
    cost.matrix_seconds += work.matrix_seconds;
    vector_seconds += work.vector_seconds;
    vmem_bytes += TrafficOf(op, bytes_of, bytes_of);
  }
  const double vmem_rate = chip.PerDevice(chip.vector_ops) * kVmemBytesPerVectorOp;
  cost.seconds =
      CoreSeconds(chip, cost.matrix_seconds, vector_seconds, vmem_bytes * (1 / vmem_rate));
  return cost;
}

// Follows the integers of a kernel through its loops and branches, and adds up what runs.
class KernelWalker {
 public:
  explicit KernelWalker(const Target& target) : target_(target) {}

  bool is_stuck() const { return is_stuck_; }
  bool is_tired() const { return evaluations_ > kMaxEvaluations; }

  // What it returns holds until the same computation is walked again.
  const KnownIntegers& Walk(const Computation& computation,
                            absl::Span<const KnownInteger> arguments, KernelCost& cost) {
    Frame& frame = frames_.try_emplace(&computation, computation, target_).first->second;
    frame.known.Set(computation.parameters, arguments);
    Add(cost, frame.cost);
    evaluations_ += 1 + std::ssize(frame.known.instructions());
    for (const Instruction* op : frame.known.instructions()) {
      if (op->opcode == Opcode::kWhile) {
        WalkLoop(*op, frame.known, cost);
      } else if (op->opcode == Opcode::kConditional) {
        WalkConditional(*op, frame.known, cost);
      } else {
        frame.known.Evaluate(*op);
      }
    }
    return frame.known;
  }

 private:
  struct Frame {
    Frame(const Computation& computation, const Target& target)
        : known(computation, target.replicas - 1), cost(StraightLineCost(computation, target)) {}
    KnownIntegers known;
    KernelCost cost;
  };

  void WalkLoop(const Instruction& loop, KnownIntegers& known, KernelCost& cost) {
    const Computation& condition = *loop.called[0];
    const Computation& body = *loop.called[1];
    KnownIntegerList state = known.Get(loop.operands);
    while (!is_stuck_) {
      const Scalar goes_on = Walk(condition, state, cost)[condition.results[0]];
      is_stuck_ = is_stuck_ || !goes_on || evaluations_ > 2 * kMaxEvaluations;
      if (is_stuck_ || *goes_on == 0) break;
      state = Walk(body, state, cost).Get(body.results);
    }
    known.Set(loop.results(), state);
  }

  // Where data chooses the branch, the slowest counts.
  void WalkConditional(const Instruction& op, KnownIntegers& known, KernelCost& cost) {
    const Scalar selector = known[op.operands[0]];
    const int last = static_cast<int>(op.called.size()) - 1;
    int chosen = last;
    if (op.operands[0].type() == DType::kPred) {
      chosen = selector == 1 ? 0 : 1;
    } else if (selector >= 0 && selector < last) {
      chosen = static_cast<int>(*selector);
    }
    KernelCost slowest;
    KnownIntegerList results(op.shapes.size());
    for (int i = 0; i <= last; ++i) {
      if (selector && i != chosen) continue;
      KernelCost branch;
      const KnownIntegers& inside = Walk(*op.called[i], known.Get(BranchArguments(op, i)), branch);
      if (branch.seconds.tiled >= slowest.seconds.tiled) slowest = branch;
      if (selector) results = inside.Get(op.called[i]->results);
    }
    Add(cost, slowest);
    known.Set(op.results(), results);
  }

  const Target& target_;
  absl::node_hash_map<const Computation*, Frame> frames_;
  int64_t evaluations_ = 0;
  bool is_stuck_ = false;
};

// The part of an operand or a result that one step works on.
struct Block {
  double bytes = 0;
  ValueSpan starts;  // In the body of the grid. None if it is the whole array.
};

// The interpreter pads arrays to whole blocks on the way in, and cuts them on the way out.
Value Unpadded(Value value) {
  while (value->opcode == Opcode::kPad || value->opcode == Opcode::kSlice ||
         value->opcode == Opcode::kReshape || value->opcode == Opcode::kConvert) {
    value = value->operands[0];
  }
  return value;
}

// The rest of the grid's state is counters, tables, and scratch arrays in VMEM.
std::vector<Block> FindBlocks(const Computation& kernel, const Instruction& grid) {
  const Computation& body = *grid.called[1];
  std::vector<Block> blocks;
  for (Value state : grid.results()) {
    if (Unpadded(grid.operands[state.index])->opcode != Opcode::kParameter &&
        std::ranges::count(kernel.results, state, Unpadded) == 0) {
      continue;
    }
    const Instruction& store = *body.results[state.index].instruction;
    if (store.opcode == Opcode::kDynamicUpdateSlice) {
      blocks.push_back({static_cast<double>(PackedBytes(store.operand_shape(1))),
                        ValueSpan(store.operands).subspan(2)});
    } else {
      blocks.push_back({static_cast<double>(PackedBytes(state.shape()))});
    }
  }
  return blocks;
}

// The interpreter's loop has a count of the steps, and after it an index for each axis of the grid.
class GridCounters {
 public:
  GridCounters(const Instruction& grid, const KnownIntegers& first_step) {
    const Computation& body = *grid.called[1];
    for (size_t i = 0; i < body.results.size(); ++i) {
      // An index becomes select(length == next, 0, next).
      const Value index = body.results[i];
      if (index.rank() > 0 || index->opcode != Opcode::kSelect) continue;
      const Value wraps = index->operands[0];
      if (wraps->opcode != Opcode::kCompare) continue;
      const Scalar length = first_step[wraps->operands[wraps->operands[0] == index->operands[2]]];
      if (length >= 1) axes_.emplace_back(i, *length);
    }
  }

  double steps() const {
    double steps = 1;
    for (const auto& [position, length] : axes_) steps *= length;
    return steps;
  }

  void JumpTo(double step, KnownIntegerList& state) const {
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
      state[axis->first] = {std::fmod(step, axis->second)};
      step = std::floor(step / axis->second);
    }
  }

 private:
  std::vector<std::pair<size_t, double>> axes_;  // The position in the state, and the length.
};

class GridPricer {
 public:
  GridPricer(const Computation& kernel, const Instruction& grid, KnownIntegerList initial,
             const Target& target)
      : grid_(grid),
        body_(*grid.called[1]),
        chip_(target.slice.chip),
        blocks_(FindBlocks(kernel, grid)),
        state_(std::move(initial)),
        walker_(target) {}

  std::optional<KernelCost> Price() {
    std::vector<Scalar> scalars;
    for (size_t i = 0; i < state_.size(); ++i) {
      scalars.push_back(state_[i].scalar);
      // What an earlier step may have written is not known.
      if (grid_.shapes[i].rank() > 0 && !PassesThrough(grid_, i)) state_[i] = {};
    }
    KernelCost total;
    const GridCounters counters(grid_, walker_.Walk(body_, state_, total));
    const double steps = counters.steps();
    if (LoopAnalysis(grid_, scalars).trips() != steps) return std::nullopt;

    KernelCost sampled;
    double samples = 0;
    for (; samples < std::min<double>(steps, kMaxSamples) && !walker_.is_tired(); ++samples) {
      // Multiples of the golden ratio fall evenly on each axis, whatever its length.
      const double spread = std::floor(std::fmod(samples * std::numbers::phi, 1) * steps);
      const double step = steps <= kMaxSamples ? samples : spread;
      Add(sampled, PriceStep(counters, step, /*is_last=*/step + 1 == steps));
    }
    if (walker_.is_stuck() || samples == 0) return std::nullopt;

    // Nothing hides the first blocks' way in, or the last ones' way out.
    total = {};
    for (const Block& block : blocks_) total.bytes += block.bytes;
    total.seconds = Amount::Plain(total.bytes / chip_.device_hbm_rate());
    Add(total, sampled, steps / samples);
    return total;
  }

 private:
  using Starts = std::vector<std::vector<Scalar>>;  // By block and dimension.

  Starts Walk(const GridCounters& counters, double step, KernelCost& cost) {
    counters.JumpTo(step, state_);
    const KnownIntegers& known = walker_.Walk(body_, state_, cost);
    Starts starts(blocks_.size());
    for (size_t i = 0; i < blocks_.size(); ++i) {
      for (Value start : blocks_[i].starts) starts[i].push_back(known[start]);
    }
    return starts;
  }

  KernelCost PriceStep(const GridCounters& counters, double step, bool is_last) {
    KernelCost cost;
    KernelCost unused;
    const Starts now = Walk(counters, step, cost);
    const Starts next = is_last ? now : Walk(counters, step + 1, unused);
    for (size_t i = 0; i < blocks_.size() && !is_last; ++i) {
      const bool stays = now[i] == next[i] && std::ranges::count(now[i], Scalar()) == 0;
      if (!stays) cost.bytes += blocks_[i].bytes;
    }
    const double transfers = cost.bytes / chip_.device_hbm_rate();
    const double overhead = chip_.grid_step_seconds;
    cost.seconds = ForEachCount([&](double body) { return overhead + std::max(body, transfers); },
                                cost.seconds);
    return cost;
  }

  const Instruction& grid_;
  const Computation& body_;
  const Chip& chip_;
  std::vector<Block> blocks_;
  KnownIntegerList state_;
  KernelWalker walker_;
};

}  // namespace

std::optional<KernelCost> PriceKernelBody(const Instruction& call,
                                          absl::Span<const KnownInteger> operands,
                                          const Target& target) {
  if (call.called.empty() || call.called[0]->parameters.size() != operands.size()) {
    return std::nullopt;
  }
  const Computation& kernel = *call.called[0];
  KnownIntegers known(kernel, target.replicas - 1);
  known.Set(kernel.parameters, operands);
  for (const Instruction* op : known.instructions()) {
    if (op->opcode == Opcode::kWhile) {
      return GridPricer(kernel, *op, known.Get(op->operands), target).Price();
    }
    known.Evaluate(*op);
  }
  return std::nullopt;
}

std::optional<KernelCost> PriceStatedCost(const Instruction& call, const Chip& chip) {
  const absl::StatusOr<Json> config = Json::Parse(call.attrs().backend_config);
  const std::optional<Json> inner = config.ok() ? config->Find("custom_call_config") : std::nullopt;
  const std::optional<Json> stated = inner ? inner->Find("cost_estimate") : std::nullopt;
  if (!stated) return std::nullopt;
  const auto figure = [&](absl::string_view key) {
    const std::optional<Json> entry = stated->Find(key);
    double value = entry ? entry->AsDouble().value_or(0) : 0;
    // XLA's dumps put 64-bit numbers in quotes.
    if (entry && entry->is_string() && !absl::SimpleAtod(*entry->AsString(), &value)) return 0.0;
    return value > 0 && value < 1e30 ? value : 0;
  };
  KernelCost cost{.flops = figure("flops"), .bytes = figure("bytes_accessed")};
  cost.matrix_seconds =
      Amount::Plain(cost.flops / chip.PerDevice(chip.bf16_flops * chip.mxu_efficiency));
  const double vector_ops = figure("transcendentals") * kTranscendentalOps;
  cost.seconds = CoreSeconds(chip, cost.matrix_seconds,
                             Amount::Plain(vector_ops / chip.PerDevice(chip.vector_ops)));
  return cost;
}

}  // namespace tpusim
