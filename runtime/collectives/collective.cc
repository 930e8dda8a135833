#include "runtime/collectives/collective.h"

namespace tpusim {
namespace {

// A permute's cores meet along its chains and rings. A core in none is a group of its own.
std::vector<Ints> Chains(const Ints& sources) {
  Ints targets(sources.size(), -1);
  for (int64_t core = 0; core < std::ssize(sources); ++core) {
    if (sources[core] >= 0) targets[sources[core]] = core;
  }
  std::vector<Ints> chains;
  std::vector<bool> placed(sources.size());
  for (bool rings : {false, true}) {
    for (int64_t first = 0; first < std::ssize(sources); ++first) {
      if (placed[first] || (sources[first] >= 0 && !rings)) continue;
      Ints& chain = chains.emplace_back();
      for (int64_t core = first; core >= 0 && !placed[core]; core = targets[core])
        placed[chain.emplace_back(core)] = true;
    }
  }
  return chains;
}

std::shared_ptr<const Grouping> MakeGrouping(std::vector<Ints> groups, int64_t replicas) {
  auto grouping = std::make_shared<Grouping>();
  grouping->places.assign(replicas, {-1, 0});
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (int position = 0; position < std::ssize(groups[group]); ++position)
      grouping->places[groups[group][position]] = {group, position};
  }
  for (int64_t core = 0; core < replicas; ++core) {
    if (grouping->places[core].group >= 0) continue;
    grouping->places[core].group = static_cast<int>(groups.size());
    groups.push_back({core});
  }
  grouping->groups = std::move(groups);
  return grouping;
}

}  // namespace

absl::StatusOr<Collective> MakeCollective(const Instruction& op, int64_t replicas,
                                          const Collective* previous) {
  Collective collective{&op};
  if (!op.called.empty()) {
    ASSIGN_OR_RETURN(collective.combine, ElementFunction::Compile(*op.called[0]));
  }
  const absl::Span<const Ints> lists = op.attrs().groups.lists();
  const bool permutes = op.opcode == Opcode::kCollectivePermute;
  if (permutes || op.opcode == Opcode::kCollectiveBroadcast) {
    collective.sources.assign(replicas, -1);
    for (const Ints& list : lists) {
      for (int64_t target : IntSpan(list).subspan(permutes ? 1 : 0))
        collective.sources[target] = list[0];
    }
  }
  const bool as_before = previous != nullptr && previous->instruction->opcode == op.opcode &&
                         previous->instruction->attrs().groups == op.attrs().groups;
  collective.grouping = as_before
                            ? previous->grouping
                            : MakeGrouping(permutes ? Chains(collective.sources)
                                                    : std::vector<Ints>(lists.begin(), lists.end()),
                                           replicas);
  return collective;
}

}  // namespace tpusim
