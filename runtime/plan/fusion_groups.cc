// Groups are found from the results backwards, so that work joins its last user: what only the
// backward pass needs of an activation is computed there, and not stored by the forward pass.
//
//   e = exponential(x)      height 3   its users have heights 2 and 1, and the higher is no loop
//   d = dot(e, w)           height 2   a product stands alone
//   m = multiply(e, d)      height 1   joins its only user
//   y = tanh(m)             height 1
//
// A group's height is above that of every group that reads it. An instruction joins its highest
// users or else stands above them, so no cycle can form and nothing has to be searched: had `e`
// joined `m`, that loop would have had to run both before and after `d`.
#include "runtime/plan/fusion_groups.h"

#include "ops/cpu/copy/views.h"
#include "ops/cpu/loop/loop_program.h"

namespace tpusim {
namespace {

constexpr int kMaxViewChainLength = 8;
constexpr int kMaxCopyTreeDepth = 6;
constexpr int kMaxLoopSize = 512;

// A number of elements, which may depend on real sizes.
struct Count {
  int64_t fixed = 1;
  absl::InlinedVector<SizeSource, 1> real;
  bool operator==(const Count&) const = default;
};

Count CountOf(Value value, int dims = kMaxRank) {
  Count count;
  for (int d = 0; d < std::min(dims, value.rank()); ++d) {
    if (value.shape().bounded(d)) {
      count.real.push_back(SourceOfSize(value, d));
    } else {
      count.fixed *= value.dims()[d];
    }
  }
  return count;
}

// How the elements that a user sees relate to those of the value, through any views between.
enum class Edge : uint8_t { kSame, kRepeatsRows, kOther };

struct Use {
  int user;
  Edge edge;
  bool only_moves;  // The views are slices, reverses and transposes.
};

bool FitsInRows(const Shape& whole, const Shape& rows) {
  return rows.elements() > 1 && whole.elements() / rows.elements() <= kMaxLoopRowLength;
}

Edge EdgeThrough(const Instruction& view) {
  const Value x = view.operands[0];
  if (IsReshape(view.opcode)) return CountOf(x) == CountOf({&view}) ? Edge::kSame : Edge::kOther;
  const Ints& mapping = view.attrs().dimensions;
  const bool leads = IsBroadcast(view.opcode) && !mapping.empty() &&
                     std::ranges::is_sorted(mapping) &&
                     CountOf(x) == CountOf({&view}, static_cast<int>(mapping.back()) + 1);
  for (int d = 0; d < x.rank() && leads; ++d) {
    if (x.shape().bounded(d) != view.shape().bounded(mapping[d])) return Edge::kOther;
  }
  return leads && FitsInRows(view.shape(), x.shape()) ? Edge::kRepeatsRows : Edge::kOther;
}

std::optional<FusionKind> KindOf(const Instruction& op) {
  if (op.opcode == Opcode::kDot) return FusionKind::kDot;
  if (op.opcode == Opcode::kPad || op.opcode == Opcode::kConcatenate) return FusionKind::kCopy;
  const bool renames_lanes = op.opcode == Opcode::kBitcastConvert &&
                             ByteWidth(op.shape().type) >= 4 &&
                             op.shape().rank() == op.operand_shape(0).rank();
  if (op.op_class() == OpClass::kElementwise || renames_lanes || LoopFoldOf(op))
    return FusionKind::kLoop;
  return std::nullopt;
}

bool PadsInside(const Instruction& op) {
  return std::ranges::any_of(op.attrs().padding,
                             [](const PadDim& pad) { return pad.interior > 0; });
}

class Grouper {
 public:
  Grouper(const Computation& computation, const std::vector<int>& stages)
      : computation_(computation),
        stages_(stages),
        live_(computation.Live()),
        nodes_(computation.size()) {
    const size_t size = computation.size();
    out_ = {std::vector<int>(size, FusionGroups::kNone),
            std::vector<std::optional<FusionKind>>(size), std::vector<bool>(size),
            std::vector<bool>(size), std::vector<bool>(size)};
  }

  FusionGroups Run() {
    Classify();
    for (Value result : computation_.results) out_.escapes[result->id] = true;
    for (int id = computation_.size() - 1; id >= 0; --id) {
      if (!live_[id]) continue;
      const Instruction& op = computation_.instructions()[id];
      out_.is_view[id] ? VisitView(op) : Visit(op);
      nodes_[id].uses = {};
    }
    for (int id = 0; id < computation_.size(); ++id) {
      if (out_.group[id] != FusionGroups::kNone) out_.group[id] = Find(id);
    }
    return std::move(out_);
  }

 private:
  struct Node {
    std::vector<Use> uses;
    int height = 0;
    // Of a loop, kept by the node that names it.
    int members = 1;
    absl::InlinedVector<Count, 2> counts;
    int copy_depth = 0;
    int finished_by = FusionGroups::kNone;  // The transpose or add that a product is fused into.
  };

  void Classify() {
    const std::vector<int> readers = computation_.ReaderCounts();
    std::vector<std::unique_ptr<View>> views(computation_.size());
    std::vector<int> chain(computation_.size());
    for (const Instruction& op : computation_.instructions()) {
      if (!live_[op.id]) continue;
      out_.kind[op.id] = KindOf(op);
      if (const Value product = ProductToFinish(op, readers)) {
        out_.kind[op.id] = FusionKind::kDot;
        nodes_[product->id].finished_by = op.id;
        continue;
      }
      if (op.op_class() != OpClass::kView) continue;
      const Value x = op.operands[0];
      if (op.opcode == Opcode::kSetDimensionSize && x.shape().bounded(op.attrs().dimensions[0]))
        continue;

      out_.is_view[op.id] = true;
      out_.kind[op.id] = FusionKind::kCopy;
      bool continues = out_.is_view[x->id] && chain[x->id] < kMaxViewChainLength;
      std::optional<View> view;
      if (continues && views[x->id] && !op.IsDynamic()) view = ApplyView(op, *views[x->id]);
      // Whether strides can express a reshape must not depend on real sizes.
      if (IsReshape(op.opcode) && !view) continues = false;
      if (!continues && !op.IsDynamic()) view = ApplyView(op, View::Dense(x.dims()));
      if (view) views[op.id] = std::make_unique<View>(*std::move(view));
      out_.continues[op.id] = continues;
      chain[op.id] = continues ? chain[x->id] + 1 : 1;
    }
  }

  // A dot writes its result in any order for free, and can add it to an array that is then done
  // with.
  Value ProductToFinish(const Instruction& op, const std::vector<int>& readers) const {
    const auto read_once = [&](Value value) { return readers[value->id] == 1; };
    if (op.opcode == Opcode::kTranspose && op.operands[0]->opcode == Opcode::kDot &&
        read_once(op.operands[0]))
      return op.operands[0];
    if (op.opcode != Opcode::kAdd || op.IsDynamic() || !std::ranges::all_of(op.operands, read_once))
      return {};
    for (int side = 0; side < 2; ++side) {
      const Value product = op.operands[side];
      const Value total = op.operands[1 - side];
      const Value dot = product->opcode == Opcode::kTranspose ? product->operands[0] : product;
      if (out_.kind[product->id] == FusionKind::kDot && dot->opcode == Opcode::kDot &&
          !out_.is_view[total->id] && total->opcode != Opcode::kConstant &&
          stages_[product->id] == stages_[op.id]) {
        return product;
      }
    }
    return {};
  }

  int Find(int id) {
    while (out_.group[id] != id) id = out_.group[id] = out_.group[out_.group[id]];
    return id;
  }

  int HighestUser(const Node& node) {
    int highest = 0;
    for (const Use& use : node.uses) highest = std::max(highest, HeightOf(use.user));
    return highest;
  }

  int HeightOf(int id) { return nodes_[out_.kind[id] == FusionKind::kLoop ? Find(id) : id].height; }

  // A view hands its users on to its operand. If something needs it in memory, it is a user too.
  void VisitView(const Instruction& view) {
    Node& node = nodes_[view.id];
    if (out_.escapes[view.id]) {
      out_.group[view.id] = view.id;
      node.height = std::max(node.height, HighestUser(node)) + 1;
      node.uses.push_back({view.id, Edge::kOther, true});
    }
    const Edge own = EdgeThrough(view);
    const bool moves = view.opcode == Opcode::kSlice || view.opcode == Opcode::kReverse ||
                       view.opcode == Opcode::kTranspose;
    for (const Use& use : node.uses) {
      const Edge edge = own == Edge::kSame        ? use.edge
                        : use.edge == Edge::kSame ? own
                                                  : Edge::kOther;
      AddUse(view.operands[0], {use.user, edge, use.only_moves && moves}, out_.continues[view.id]);
      for (Value size : ValueSpan(view.operands).subspan(1))
        AddUse(size, {use.user, Edge::kOther, false}, false);
    }
  }

  void AddUse(Value value, Use use, bool reads_through_views) {
    if (out_.is_view[value->id] && !reads_through_views) {
      // The view is materialised below this user, and only that reads further.
      out_.escapes[value->id] = true;
      nodes_[value->id].height = std::max(nodes_[value->id].height, HeightOf(use.user));
      return;
    }
    nodes_[value->id].uses.push_back(use);
  }

  void Visit(const Instruction& op) {
    Node& node = nodes_[op.id];
    const std::optional<FusionKind> kind = out_.kind[op.id];
    out_.group[op.id] = op.id;
    node.height = HighestUser(node) + 1;
    if (kind == FusionKind::kLoop) JoinLoops(op);
    if (kind == FusionKind::kCopy) JoinCopyTree(op);
    if (node.finished_by != FusionGroups::kNone) out_.group[op.id] = node.finished_by;
    for (const Use& use : node.uses)
      out_.escapes[op.id] = out_.escapes[op.id] || Find(use.user) != Find(op.id);
    for (Value operand : op.operands) AddUse(operand, {op.id, Edge::kSame, true}, kind.has_value());
  }

  void JoinLoops(const Instruction& op) {
    Node& node = nodes_[op.id];
    node.counts = {CountOf(op.operands[0])};
    if (op.opcode == Opcode::kReduce &&
        !(ReducesRows(op) && FitsInRows(op.operand_shape(0), op.shape())))
      return;
    const int highest = node.height - 1;
    Node merged{.height = highest, .counts = node.counts};
    const auto include = [&](const Count& count) {
      if (std::ranges::find(merged.counts, count) == merged.counts.end())
        merged.counts.push_back(count);
    };
    include(CountOf({&op}));
    std::vector<int> loops;
    for (const Use& use : node.uses) {
      if (HeightOf(use.user) < highest) continue;
      if (use.edge == Edge::kOther || out_.kind[use.user] != FusionKind::kLoop ||
          stages_[use.user] != stages_[op.id])
        return;
      const int loop = Find(use.user);
      if (std::ranges::find(loops, loop) != loops.end()) continue;
      loops.push_back(loop);
      merged.members += nodes_[loop].members;
      for (const Count& count : nodes_[loop].counts) include(count);
      if (merged.counts.size() > 2 || merged.members > kMaxLoopSize) return;
    }
    if (loops.empty()) return;
    for (int loop : loops) out_.group[loop] = op.id;
    merged.uses = std::move(node.uses);
    node = std::move(merged);
  }

  // A pad or a concatenate is never stored if all its users are parts of one larger copy.
  void JoinCopyTree(const Instruction& op) {
    Node& node = nodes_[op.id];
    if (out_.escapes[op.id] || PadsInside(op) || node.uses.empty()) return;
    const int tree = Find(node.uses[0].user);
    int depth = 0;
    for (const Use& use : node.uses) {
      if (!use.only_moves || out_.kind[use.user] != FusionKind::kCopy || Find(use.user) != tree ||
          stages_[use.user] != stages_[op.id] ||
          PadsInside(computation_.instructions()[use.user])) {
        return;
      }
      depth = std::max(depth, nodes_[use.user].copy_depth + 1);
    }
    if (depth >= kMaxCopyTreeDepth) return;
    node.copy_depth = depth;
    out_.group[op.id] = tree;
  }

  const Computation& computation_;
  const std::vector<int>& stages_;
  const std::vector<bool> live_;
  std::vector<Node> nodes_;
  FusionGroups out_;
};

}  // namespace

FusionGroups FindFusionGroups(const Computation& computation, const std::vector<int>& stages) {
  return Grouper(computation, stages).Run();
}

}  // namespace tpusim
