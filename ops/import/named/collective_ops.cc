// Ops that involve other replicas.
#include "ops/defs/collectives.h"
#include "ops/import/named/op_context.h"

namespace tpusim {
namespace {

absl::StatusOr<CoreLists> Checked(const OpContext& c, Opcode opcode, std::vector<Ints> lists) {
  RETURN_IF_ERROR(CheckCoreLists(opcode, lists, std::ssize(c.everyone.lists()[0])));
  return CoreLists(std::move(lists));
}

// `axes` names the attributes that give the instruction's dimensions.
absl::Status LowerGrouped(OpContext& c, Opcode opcode, const std::vector<std::string>& axes) {
  const Value x = c.input();
  Attributes attrs{.global_ids = true};
  auto groups = c.Get<std::vector<Ints>>("groups");
  ASSIGN_OR_RETURN(attrs.groups,
                   groups.empty() ? c.everyone : Checked(c, opcode, std::move(groups)));
  for (const std::string& axis : axes) {
    ASSIGN_OR_RETURN(attrs.dimensions.emplace_back(), c.Axis(axis, x.rank(), 0));
  }
  Instruction collective{opcode, {x}};
  collective.set_attrs(std::move(attrs));
  if (opcode == Opcode::kAllReduce || opcode == Opcode::kReduceScatter) {
    collective.called = {c.b.Combiner(Opcode::kAdd, x.type())};
  }
  return c.Result(c.b.Add(std::move(collective))[0]);
}

absl::Status LowerCrossReplicaSum(OpContext& c) { return LowerGrouped(c, Opcode::kAllReduce, {}); }

absl::Status LowerAllGather(OpContext& c) { return LowerGrouped(c, Opcode::kAllGather, {"axis"}); }

absl::Status LowerReduceScatter(OpContext& c) {
  return LowerGrouped(c, Opcode::kReduceScatter, {"axis"});
}

absl::Status LowerAllToAll(OpContext& c) {
  return LowerGrouped(c, Opcode::kAllToAll, {"split_axis", "concat_axis"});
}

absl::Status LowerCollectivePermute(OpContext& c) {
  ASSIGN_OR_RETURN(CoreLists pairs,
                   Checked(c, Opcode::kCollectivePermute, c.Get<std::vector<Ints>>("pairs")));
  return c.Result(c.b.Op(Opcode::kCollectivePermute, {c.input()},
                         {.groups = std::move(pairs), .global_ids = true}));
}

absl::Status LowerReplicaId(OpContext& c) {
  return c.Result(c.b.Convert(c.b.Add({Opcode::kCoreId})[0], DType::kS32));
}

}  // namespace

NamedOpDefs NamedCollectiveOps() {
  using enum Accepts;
  using enum AttributeKind;
  const AttributeSpec groups{"groups", kIntLists};
  const AttributeSpec axis{"axis", kInt};
  return {
      {"CrossReplicaSum", 1, kNumbers, {groups}, LowerCrossReplicaSum},
      {"AllGather", 1, kAnyType, {axis, groups}, LowerAllGather},
      {"ReduceScatter", 1, kNumbers, {axis, groups}, LowerReduceScatter},
      {"AllToAll",
       1,
       kAnyType,
       {{"split_axis", kInt}, {"concat_axis", kInt}, groups},
       LowerAllToAll},
      {"CollectivePermute", 1, kAnyType, {{"pairs", kIntLists, kRequired}}, LowerCollectivePermute},
      {"ReplicaId", 0, kAnyType, {}, LowerReplicaId},
  };
}

}  // namespace tpusim
