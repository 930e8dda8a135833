// Shape rules of collectives. They need other cores, so the runtime carries them out. Until the
// compiler has spelled the groups out, the declared result stands in for the group size.
#include "ops/defs/collectives.h"

#include "absl/container/flat_hash_set.h"
#include "ops/base/text.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::StatusOr<int64_t> Axis(const Inference& in) {
  REQUIRE(in.attrs.dimensions.size() == 1, "needs one dimension");
  RETURN_IF_ERROR(in.CheckDims("dimensions", in.attrs.dimensions, in.operand(0).rank()));
  return in.attrs.dimensions[0];
}

absl::StatusOr<int64_t> GroupSize(const Inference& in) {
  const absl::Span<const Ints> groups = in.attrs.groups.lists();
  for (const Ints& group : groups) {
    REQUIRE(!group.empty() && group.size() == groups[0].size(), "the groups must have one size");
  }
  return std::ssize(groups[0]);
}

bool KnowsGroups(const Inference& in) {
  return in.attrs.global_ids && !in.attrs.groups.lists().empty();
}

absl::Status CheckTiles(const Extent& extent, int64_t group_size) {
  REQUIRE(extent.bounded || extent.size % group_size == 0, "the size ", extent.size,
          " cannot be split into ", group_size, " equal parts");
  return absl::OkStatus();
}

// Real sizes may differ between cores, so a result's are not its own operand's.
absl::Status InferSent(Inference& in) { return in.Results({in.operand(0)}); }

absl::Status InferAllReduce(Inference& in) {
  REQUIRE(in.operand_count() > 0, "needs an operand");
  RETURN_IF_ERROR(in.CheckCombiner(in.operand_count()));
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, in.operand_count()));
  for (int i = 0; i < in.operand_count(); ++i)
    RETURN_IF_ERROR(in.Result(in.operand(i).type, result));
  return absl::OkStatus();
}

absl::Status InferAllGather(Inference& in) {
  ASSIGN_OR_RETURN(const int64_t axis, Axis(in));
  if (!KnowsGroups(in)) return in.Results(in.op.shapes);
  ASSIGN_OR_RETURN(const int64_t group_size, GroupSize(in));
  Extents result = in.extents(0);
  result[axis] = result[axis].Resized(result[axis].size * group_size);
  return in.Result(in.operand(0).type, result);
}

absl::Status InferReduceScatter(Inference& in) {
  ASSIGN_OR_RETURN(const int64_t axis, Axis(in));
  RETURN_IF_ERROR(in.CheckCombiner(1));
  if (!KnowsGroups(in)) return in.Results(in.op.shapes);
  ASSIGN_OR_RETURN(const int64_t group_size, GroupSize(in));
  Extents result = in.extents(0);
  RETURN_IF_ERROR(CheckTiles(result[axis], group_size));
  result[axis] = result[axis].Resized(result[axis].size / group_size);
  return in.Result(in.operand(0).type, result);
}

// With dimensions {split} or {split, concat}, one operand is cut into tiles. Without, there is an
// operand for each member of the group.
absl::Status InferAllToAll(Inference& in) {
  REQUIRE(in.operand_count() > 0, "needs an operand");
  const Ints& axes = in.attrs.dimensions;
  REQUIRE(axes.empty() || (in.operand_count() == 1 && axes.size() <= 2),
          "splits one operand, along one dimension");
  for (int64_t axis : axes)
    RETURN_IF_ERROR(in.CheckDims("dimensions", {axis}, in.operand(0).rank()));
  if (!KnowsGroups(in)) return in.Results(in.op.shapes);
  ASSIGN_OR_RETURN(const int64_t group_size, GroupSize(in));
  if (axes.empty()) {
    REQUIRE(in.operand_count() == group_size, "needs an operand for each of the group's ",
            group_size, " members");
    Shape any = in.operand(0);
    for (Value operand : in.op.operands) {
      REQUIRE(operand.type() == any.type && operand.dims() == any.dims,
              "the operands must have one shape");
      any.Cover(operand.shape());
    }
    return in.Results(Shapes(group_size, any));
  }
  Extents result = in.extents(0);
  RETURN_IF_ERROR(CheckTiles(result[axes.front()], group_size));
  result[axes.front()] = result[axes.front()].Resized(result[axes.front()].size / group_size);
  result[axes.back()] = result[axes.back()].Resized(result[axes.back()].size * group_size);
  return in.Result(in.operand(0).type, result);
}

// (input, output, input offsets, send sizes, output offsets, receive sizes) gives the new output.
absl::Status InferRaggedAllToAll(Inference& in) {
  const auto fits = [](Value x) { return x.rank() > 0 && x.shape().is_static(); };
  REQUIRE(std::ranges::all_of(in.op.operands, fits), "needs six arrays of fixed sizes");
  return in.Results({in.operand(1)});
}

DimMap AllGatherDims(Value result) {
  return DimsOf(result, 0, result->attrs().dimensions, DimLink::Kind::kGathered);
}

DimMap ReduceScatterDims(Value result) {
  return DimsOf(result, 0, result->attrs().dimensions, DimLink::Kind::kPart);
}

DimMap AllToAllDims(Value result) {
  const Ints& axes = result->attrs().dimensions;
  if (axes.empty()) return SameDims(result);
  if (axes.front() == axes.back()) return DimsOf(result, 0, axes, DimLink::Kind::kMixed);
  DimMap map = DimsOf(result, 0, {axes.front()}, DimLink::Kind::kPart);
  map.links[axes.back()].kind = DimLink::Kind::kGathered;
  return map;
}

DimMap RaggedAllToAllDims(Value result) { return DimsOf(result, 1); }

absl::Status CheckListedOnce(absl::string_view lists, IntSpan ids, int64_t count,
                             bool must_list_all) {
  std::vector<bool> seen(count);
  for (int64_t id : ids) {
    REQUIRE(id >= 0 && id < count, lists, " name replica ", id, ", but there ",
            count == 1 ? "is " : "are ", Plural(count, "replica"));
    REQUIRE(!seen[id], lists, " name replica ", id, " twice");
    seen[id] = true;
  }
  REQUIRE(!must_list_all || std::ssize(ids) == count, lists, " leave out replica ",
          std::ranges::find(seen, false) - seen.begin(), " of ", count);
  return absl::OkStatus();
}

}  // namespace

int64_t CoresInGroups(const Module& module) {
  int64_t last = 0;
  absl::flat_hash_set<const Computation*> seen;
  for (std::vector left{module.entry.get()}; !left.empty() && !module.awaits_partitioning;) {
    const Computation& computation = *left.back();
    left.pop_back();
    for (const Instruction& op : computation.instructions()) {
      for (const Ints& list : op.attrs().groups.lists()) {
        for (int64_t core : list) last = std::clamp(core, last, kMaxReplicas);
      }
      for (const ComputationPtr& callee : op.called) {
        if (callee->has_collectives() && seen.insert(callee.get()).second)
          left.push_back(callee.get());
      }
    }
  }
  return last + 1;
}

absl::Status CheckCoreLists(Opcode opcode, absl::Span<const Ints> lists, int64_t count) {
  if (opcode == Opcode::kCollectivePermute) {
    Ints senders;
    Ints receivers;
    for (const Ints& pair : lists) {
      REQUIRE(pair.size() == 2, "pairs hold [from, to], not ", ListText(pair));
      senders.push_back(pair[0]);
      receivers.push_back(pair[1]);
    }
    RETURN_IF_ERROR(CheckListedOnce("the senders in pairs", senders, count, false));
    return CheckListedOnce("the receivers in pairs", receivers, count, false);
  }
  Ints ids;
  for (const Ints& group : lists) {
    REQUIRE(!group.empty(), "a group is empty");
    ids.insert(ids.end(), group.begin(), group.end());
  }
  return CheckListedOnce("the groups", ids, count, opcode != Opcode::kCollectiveBroadcast);
}

// Their time is that of the links, which `estimate` works out from the slice.
OpDefs CollectiveOps() {
  using enum FusionRole;
  using enum Opcode;
  return {
      {kAllGather, InferAllGather, AllGatherDims, NoArithmetic, kAlone,
       "dimensions channel_id? replica_groups? use_global_device_ids?", /*moved_operands=*/1},
      {kAllReduce, InferAllReduce, SameDims, NoArithmetic, kAlone,
       "channel_id? replica_groups? use_global_device_ids? to_apply"},
      {kAllToAll, InferAllToAll, AllToAllDims, NoArithmetic, kAlone,
       "dimensions? channel_id? replica_groups? use_global_device_ids?", OpDef::kAllOperands},
      {kCollectiveBroadcast, InferSent, SameDims, NoArithmetic, kAlone,
       "channel_id? replica_groups? use_global_device_ids?", /*moved_operands=*/1},
      {kCollectivePermute, InferSent, SameDims, NoArithmetic, kAlone,
       "channel_id? source_target_pairs? use_global_device_ids?", /*moved_operands=*/1},
      {kRaggedAllToAll, InferRaggedAllToAll, RaggedAllToAllDims, NoArithmetic, kAlone,
       "dimensions? channel_id? replica_groups? use_global_device_ids?", /*moved_operands=*/2},
      {kReduceScatter, InferReduceScatter, ReduceScatterDims, NoArithmetic, kAlone,
       "dimensions channel_id? replica_groups? use_global_device_ids? to_apply"},
  };
}

}  // namespace tpusim
