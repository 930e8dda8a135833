#include "runtime/passes/core_groups.h"

#include "ops/defs/collectives.h"

namespace tpusim {

absl::StatusOr<CoreLists> ResolveGroups(const Instruction& collective, const CoreGrid& grid) {
  const Attributes& attrs = collective.attrs();
  const Opcode opcode = collective.opcode;
  const bool flat = attrs.global_ids || grid.partitions == 1;
  const bool combines = opcode == Opcode::kAllReduce || opcode == Opcode::kAllGather ||
                        opcode == Opcode::kReduceScatter;
  const bool lists_partitions = !flat && attrs.channel >= 0 && !combines;
  const bool spans_partitions = !flat && attrs.channel >= 0 && combines;
  const int64_t replicas = grid.cores / grid.partitions;
  const int64_t listed = flat ? grid.cores : lists_partitions ? grid.partitions : replicas;
  const bool implicit = attrs.groups.lists().empty() && opcode != Opcode::kCollectivePermute;
  const CoreLists lists = implicit ? CoreLists({Sequence(listed)}) : attrs.groups;
  RETURN_IF_ERROR(CheckCoreLists(opcode, lists.lists(), listed));
  if (flat) return lists;

  // Each list stands for one on every partition, or on every replica; or for all of those joined.
  const int64_t copies = grid.cores / listed;
  std::vector<Ints> groups;
  for (const Ints& list : lists.lists()) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      if (copy == 0 || !spans_partitions) groups.emplace_back();
      for (int64_t id : list)
        groups.back().push_back(lists_partitions ? copy * grid.partitions + id
                                                 : id * grid.partitions + copy);
    }
  }
  return CoreLists(std::move(groups));
}

}  // namespace tpusim
