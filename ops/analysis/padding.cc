#include "ops/analysis/padding.h"

#include <deque>

#include "ops/analysis/loops.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

using Kind = DimLayout::Kind;
using OwnerPtr = std::shared_ptr<const Owner>;
using DimsList = absl::InlinedVector<PaddedDims, 2>;

// Of going round a loop whose trips are known, and round any other.
constexpr double kMaxCountedRounds = 1024;
constexpr int kMaxRounds = 8;

bool SameDim(const PaddedDim& a, const PaddedDim& b) {
  return SameLayout(a.layout, b.layout) && SameOwner(a.owner, b.owner);
}

bool HasLayout(const PaddedDim& dim) { return dim.layout != nullptr; }
bool HasPadding(const PaddedDims& dims) { return std::ranges::any_of(dims, HasLayout); }

// Where dimensions meet, the greater rank decides whose real sizes the result has.
int RankOf(const PaddedDim& dim) {
  if (dim.owner && dim.owner->kind == Owner::Kind::kMixed) return 3;
  if (dim.owner && dim.owner->kind == Owner::Kind::kGroup) return 1;
  return dim.layout ? 2 : 0;
}

OwnerPtr CommonOwner(const PaddedDim& a, const PaddedDim& b) {
  if (RankOf(a) != RankOf(b)) return RankOf(a) > RankOf(b) ? a.owner : b.owner;
  if (!a.layout || !b.layout) return a.layout ? a.owner : b.owner;
  if (SameOwner(a.owner, b.owner)) return a.owner;
  return std::make_shared<Owner>(Owner{RankOf(a) == 1 ? Owner::Kind::kGroup : Owner::Kind::kMixed});
}

// Two dimensions that an op lays over each other.
PaddedDim Both(const PaddedDim& a, const PaddedDim& b) {
  if (!a.layout || !b.layout || SameLayout(a.layout, b.layout))
    return {a.layout ? a.layout : b.layout, CommonOwner(a, b)};
  return {DimLayout::Make({Kind::kBoth, a.layout->size, {a.layout, b.layout}}), CommonOwner(a, b)};
}

// A dimension that is the one or the other, by what a branch or a loop does.
PaddedDim Either(const PaddedDim& a, const PaddedDim& b) {
  PaddedDim either{a.layout ? a.layout : b.layout, CommonOwner(a, b)};
  if (a.layout && b.layout && RankOf(a) != RankOf(b)) either.owner = std::make_shared<Owner>();
  return either;
}

PaddedDim Derived(const PaddedDim& from, DimLayout layout) {
  if (!from.layout) return from;
  layout.parts = {from.layout};
  return {DimLayout::Make(std::move(layout)), from.owner};
}

// Parts with their sizes, joined or merged.
using Sized = std::pair<PaddedDim, int64_t>;

PaddedDim Combined(Kind kind, absl::Span<const Sized> parts, Value result, int64_t d) {
  DimLayout layout{.kind = kind, .size = result.dims()[d], .bounded = result.shape().bounded(d)};
  PaddedDim all;
  for (const auto& [part, size] : parts) {
    all = {all.layout ? all.layout : part.layout, CommonOwner(all, part)};
    layout.parts.push_back(DimLayout::OrWhole(part.layout, size));
  }
  if (all.layout) all.layout = parts.size() == 1 ? all.layout : DimLayout::Make(std::move(layout));
  return all;
}

// Once the rows are summed up or reordered, only the longest tells where the others end.
DimLayoutPtr WithoutRows(const DimLayoutPtr& layout) {
  if (!layout || !layout->varies_by_row) return layout;
  if (layout->kind != Kind::kMerged)
    return DimLayout::Make({Kind::kLongest, layout->size, {layout}});
  DimLayout merged{.kind = Kind::kMerged, .size = layout->size, .bounded = layout->bounded};
  for (const DimLayoutPtr& part : layout->parts) merged.parts.push_back(WithoutRows(part));
  return DimLayout::Make(std::move(merged));
}

// The operand's dimensions as one list of factors, from which each of the result's takes its size.
// [rows=4, words=6] to [2,12] gives Major(rows) and Merged(Minor(rows), words).
class Reshaper {
 public:
  Reshaper(const PaddedDims& dims, const Shape& shape) {
    int64_t before = 1;
    for (int d = 0; d < shape.rank(); before *= shape.dims[d++]) {
      const DimLayoutPtr& layout = dims[d].layout;
      if (layout && layout->kind == Kind::kMerged) {
        int64_t within = 1;
        for (const DimLayoutPtr& part : layout->parts) {
          Add({part->kind == Kind::kWhole ? nullptr : part, dims[d].owner}, part->size,
              before * within);
          within *= part->size;
        }
      } else {
        Add(dims[d], shape.dims[d], before);
      }
    }
  }

  PaddedDims To(Value result) {
    PaddedDims dims;
    int64_t before = 1;
    for (int d = 0; d < result.rank(); before *= result.dims()[d++]) {
      std::vector<Sized> parts;
      // A shard of one row is still a part of the rows.
      if (const auto unit = std::ranges::find(units_, before, &Sized::second);
          unit != units_.end()) {
        parts.emplace_back(unit->first, 1);
        units_.erase(unit);
      }
      for (int64_t wanted = result.dims()[d]; wanted > 1; wanted /= parts.back().second)
        parts.push_back(Take(wanted));
      dims.push_back(Combined(Kind::kMerged, parts, result, d));
    }
    return dims;
  }

 private:
  void Add(const PaddedDim& dim, int64_t size, int64_t elements_before) {
    if (size > 1) factors_.emplace_back(dim, size);
    if (size == 1 && dim.layout) units_.emplace_back(dim, elements_before);
  }

  // A factor whose size divides `wanted`.
  Sized Take(int64_t wanted) {
    PaddedDim dim;
    int64_t size = 0;
    std::tie(dim, size) = Pop();
    while (wanted % size != 0 && size % wanted != 0) {
      const auto [next, next_size] = Pop();
      dim = {DimLayout::Make({Kind::kMerged,
                              size * next_size,
                              {DimLayout::OrWhole(dim.layout, size),
                               DimLayout::OrWhole(next.layout, next_size)}}),
             CommonOwner(dim, next)};
      size *= next_size;
    }
    if (wanted % size == 0) return {dim, size};
    factors_.emplace_front(Derived(dim, {Kind::kMinor, size / wanted}), size / wanted);
    return {Derived(dim, {Kind::kMajor, wanted}), wanted};
  }

  Sized Pop() {
    Sized first = std::move(factors_.front());
    factors_.pop_front();
    return first;
  }

  std::deque<Sized> factors_;
  std::vector<Sized> units_;  // Dimensions of size 1, each with the elements in front of it.
};

// A chunk of a dimension as `size` of it, where the chunks are put together again.
DimLayoutPtr Regrown(const DimLayoutPtr& chunk, int64_t size) {
  if (!chunk) return nullptr;
  if (chunk->kind == Kind::kMerged) {
    DimLayout merged{Kind::kMerged, size, chunk->parts};
    merged.parts[0] = Regrown(chunk->parts[0], size / (chunk->size / chunk->parts[0]->size));
    return merged.parts[0] ? DimLayout::Make(std::move(merged)) : nullptr;
  }
  if (chunk->kind != Kind::kMinor) return nullptr;
  const DimLayoutPtr& whole = chunk->parts[0];
  if (size <= whole->size)
    return size == whole->size ? whole : DimLayout::Make({Kind::kMinor, size, {whole}});
  return nullptr;
}

// XLA pads a dimension that the cores do not divide, and cuts that off again.
bool UndoesPad(const DimLayoutPtr& layout, const SliceDim& slice) {
  return layout && layout->kind == Kind::kPadded && layout->pad.interior == 0 &&
         slice == SliceDim{layout->pad.low, layout->pad.low + layout->parts[0]->size};
}

class Follower {
 public:
  Follower(int64_t replicas, bool has_shards) : replicas_(replicas), has_shards_(has_shards) {}

  ValueMap<PaddedDims> Follow(const Computation& computation, absl::Span<const PaddedDims> given) {
    ValueMap<PaddedDims> dims(computation);
    dims.Set(ValueSpan(computation.parameters).first(given.size()), given);
    for (const Instruction& op : computation.instructions()) {
      const auto is_marked = [&](Value operand) {
        return std::ranges::any_of(dims[operand],
                                   [](const PaddedDim& dim) { return RankOf(dim) > 0; });
      };
      if (op.op_class() == OpClass::kCollective || std::ranges::any_of(op.operands, is_marked)) {
        if (op.opcode == Opcode::kWhile) {
          dims.Set(op.results(), ThroughLoop(op, dims.Get(op.operands)));
        } else if (op.opcode == Opcode::kConditional) {
          dims.Set(op.results(), ThroughBranches(op, dims));
        } else {
          for (Value result : op.results()) dims[result] = ThroughOp(result, dims);
        }
      }
      for (Value result : op.results()) dims[result].resize(result.rank());
    }
    return dims;
  }

 private:
  DimsList ThroughLoop(const Instruction& loop, DimsList state) {
    const Computation& body = *loop.called[1];
    const std::optional<double> trips = LoopAnalysis(loop).trips();
    const bool counted = trips && *trips <= kMaxCountedRounds;
    std::optional<std::vector<PaddedDim>> outer = std::exchange(walked_, std::vector<PaddedDim>());
    // The first pass finds what the body walks along, which may come after what it fills.
    if (body.Contains(Opcode::kDynamicSlice)) Follow(body, state);
    bool changed = true;
    for (int round = 0; changed && round < (counted ? *trips : kMaxRounds); ++round) {
      const DimsList next = Follow(body, state).Get(body.results);
      changed = false;
      for (size_t i = 0; i < state.size(); ++i) {
        for (size_t d = 0; d < state[i].size(); ++d) {
          PaddedDim dim = Either(state[i][d], next[i][d]);
          if (counted && RankOf(next[i][d]) > 0) dim.owner = next[i][d].owner;
          changed |= !SameDim(dim, state[i][d]);
          state[i][d] = std::move(dim);
        }
      }
    }
    walked_ = std::move(outer);
    return state;
  }

  DimsList ThroughBranches(const Instruction& op, const ValueMap<PaddedDims>& dims) {
    DimsList results;
    for (int i = 0; i < std::ssize(op.called); ++i) {
      const Computation& branch = *op.called[i];
      const DimsList given = Follow(branch, dims.Get(BranchArguments(op, i))).Get(branch.results);
      if (i == 0) results = given;
      for (size_t k = 0; k < given.size(); ++k)
        std::ranges::transform(results[k], given[k], results[k].begin(), Either);
    }
    return results;
  }

  PaddedDims ThroughOp(Value result, const ValueMap<PaddedDims>& dims) {
    const Instruction& op = *result.instruction;
    const DimMap map = MapDims(result);
    if (map.reshapes) {
      const Shape& operand = op.operand_shape(0);
      if (operand.elements() != result.shape().elements() || operand.elements() == 0) return {};
      return Reshaper(dims[op.operands[0]], operand).To(result);
    }
    PaddedDims out(result.rank());
    std::vector<Sized> joined;
    int64_t joined_dim = 0;
    for (const DimLink& link : map.links) {
      const Value operand = op.operands[link.operand];
      PaddedDim from = dims[operand][link.dim];
      if (from.layout && from.layout->varies_by_row && LosesRows(map, link.operand, dims[operand]))
        from.layout = WithoutRows(from.layout);
      if (link.kind == DimLink::Kind::kJoined) {
        joined.emplace_back(std::move(from), operand.dims()[link.dim]);
        joined_dim = link.result_dim;
        continue;
      }
      PaddedDim& to = out[link.result_dim];
      to = Both(to, ThroughLink(link, from, result, HasPadding(dims[operand])));
    }
    if (!joined.empty()) out[joined_dim] = Combined(Kind::kJoined, joined, result, joined_dim);
    if (op.op_class() == OpClass::kCollective && replicas_ > 1) ChangeOwners(op, out);
    return out;
  }

  static bool LosesRows(const DimMap& map, int64_t operand, const PaddedDims& dims) {
    for (int64_t d = 0; d < std::ssize(dims); ++d) {
      if (!dims[d].layout || !dims[d].layout->carries_rows || dims[d].layout->size == 1) continue;
      const auto keeps = [&](const DimLink& link) {
        return link.operand == operand && link.dim == d && link.kind != DimLink::Kind::kMixed;
      };
      if (std::ranges::none_of(map.links, keeps)) return true;
    }
    return false;
  }

  PaddedDim ThroughLink(const DimLink& link, const PaddedDim& from, Value result, bool is_padded) {
    const int64_t size = result.dims()[link.result_dim];
    const Attributes& attrs = result->attrs();
    switch (link.kind) {
      case DimLink::Kind::kSliced:
        if (size == 1) return {};  // One element, such as x[-1], is real whatever it holds.
        if (UndoesPad(from.layout, attrs.slice[link.dim]))
          return {from.layout->parts[0], from.owner};
        return Derived(from, {.kind = Kind::kSliced, .size = size, .slice = attrs.slice[link.dim]});
      case DimLink::Kind::kPadded:
        return Derived(from, {.kind = Kind::kPadded,
                              .size = size,
                              .bounded = result.shape().bounded(link.result_dim),
                              .pad = attrs.padding[link.dim]});
      case DimLink::Kind::kWindowed:
        return Derived(from, {.kind = Kind::kWindowed, .size = size, .window = link.window});
      case DimLink::Kind::kPart:
        if (walked_ && from.layout && Walked(from.layout->size) == nullptr)
          walked_->push_back(from);
        // One element is real whatever it holds, unless it is a core's shard.
        if (size == 1 && (walked_ || !has_shards_)) return {};
        return Derived(from, {Kind::kMinor, size});
      case DimLink::Kind::kPlaced:
        if (DimLayoutPtr whole = Regrown(from.layout, size)) return {whole, from.owner};
        return Walked(size) != nullptr ? *Walked(size) : PaddedDim();
      case DimLink::Kind::kGathered: {
        const int64_t part = result->operand_shape(link.operand).dims[link.dim];
        if (part == size || part == 0 || !is_padded) return from;
        if (replicas_ == 1) {
          if (DimLayoutPtr whole = Regrown(from.layout, size)) return {whole};
          return Combined(Kind::kMerged, {{{}, size / part}, {from, part}}, result,
                          link.result_dim);
        }
        return {DimLayout::Make({Kind::kGathered, size, {DimLayout::OrWhole(from.layout, part)}}),
                from.owner};
      }
      case DimLink::Kind::kMixed:
        if (result->op_class() == OpClass::kCollective) return {};
        [[fallthrough]];
      default:
        // A dynamic program's operands may have other bounds than its result.
        if (!from.layout || from.layout->size == size) return from;
        return Derived(from, {.kind = Kind::kSliced, .size = size, .slice = {0, size}});
    }
  }

  // A loop that takes a padded dimension step by step gives the same padding to what it stacks up.
  const PaddedDim* Walked(int64_t size) const {
    if (!walked_) return nullptr;
    const auto found =
        std::ranges::find(*walked_, size, [](const PaddedDim& dim) { return dim.layout->size; });
    return found == walked_->end() ? nullptr : &*found;
  }

  void ChangeOwners(const Instruction& collective, PaddedDims& dims) const {
    std::vector<std::pair<OwnerPtr, OwnerPtr>> changes;
    for (PaddedDim& dim : dims) {
      auto known = std::ranges::find(changes, dim.owner, &std::pair<OwnerPtr, OwnerPtr>::first);
      if (known == changes.end())
        known =
            changes.emplace(known, dim.owner, OwnerAfter(collective, dim.owner, HasPadding(dims)));
      dim.owner = known->second;
    }
  }

  OwnerPtr OwnerAfter(const Instruction& collective, const OwnerPtr& before, bool is_padded) const {
    if (before && before->kind == Owner::Kind::kMixed) return before;
    const CoreLists& lists = collective.attrs().groups;
    const bool sends = collective.opcode == Opcode::kCollectivePermute ||
                       collective.opcode == Opcode::kCollectiveBroadcast;
    if (!sends || (before && before->kind == Owner::Kind::kGroup)) {
      const bool knows_group = !sends && (!before || before->groups == lists);
      return std::make_shared<Owner>(
          Owner{.kind = Owner::Kind::kGroup, .groups = knows_group ? lists : CoreLists()});
    }
    if (!is_padded) return nullptr;
    // A core that is sent nothing gets zeros of its own shape.
    const Ints old = before ? before->senders : Sequence(replicas_);
    Ints senders = old;
    for (const Ints& list : lists.lists()) {
      for (int64_t receiver : IntSpan(list).subspan(1)) senders[receiver] = old[list[0]];
    }
    if (senders == Sequence(replicas_)) return nullptr;
    return std::make_shared<Owner>(Owner{Owner::Kind::kSender, std::move(senders)});
  }

  const int64_t replicas_;
  const bool has_shards_;  // The cores each work on a part of one replica's data.
  std::optional<std::vector<PaddedDim>> walked_;  // Inside a loop: the dimensions that it slices.
};

}  // namespace

ValueMap<PaddedDims> FollowPadding(const Computation& entry,
                                   absl::Span<const PaddedDims> parameters, int64_t replicas) {
  return Follower(replicas, replicas == 1 && entry.reads_core_id()).Follow(entry, parameters);
}

double RealWorkShare(const Instruction& op, absl::FunctionRef<const PaddedDims&(Value)> dims_of) {
  if (op.shapes.empty()) return 1;
  // A reduction works on each element of its operand.
  const Value counted = op.opcode == Opcode::kReduce ? op.operands[0] : Value{&op};
  double share = 1;
  for (const PaddedDim& dim : dims_of(counted)) share *= dim.share();
  for (const auto [lhs, rhs] : MapDims({&op}).contractions)
    share *= std::min(dims_of(op.operands[0])[lhs].share(), dims_of(op.operands[1])[rhs].share());
  return share;
}

PaddedDim InputDim(const RaggedDim& input, int64_t size) {
  return {DimLayout::Make({.kind = Kind::kInput, .size = size, .input = input})};
}

}  // namespace tpusim
