#include "sim/estimate/interconnect.h"

#include <map>
#include <set>

namespace tpusim {
namespace {

int64_t CountDistinct(Ints& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return std::ssize(numbers);
}

// How a group lies along one axis of the grid.
struct AxisSpan {
  size_t axis = 0;
  double chips = 0;
  double hops = 0;   // To the farthest member.
  double links = 0;  // That carry its data across a cut: 2 on a ring, less if groups interleave.
};

std::vector<AxisSpan> Spans(IntSpan chips, const Slice& slice) {
  std::vector<AxisSpan> spans;
  for (size_t axis = 0; axis < slice.topology.size(); ++axis) {
    const int64_t length = slice.topology[axis];
    const int64_t stride = slice.Stride(axis);
    Ints places;
    for (int64_t chip : chips) places.push_back(chip / stride % length);
    const auto count = static_cast<double>(CountDistinct(places));
    if (count == 1) continue;
    const auto extent = static_cast<double>(places.back() - places.front());
    const double spacing = extent / (count - 1);
    const bool ring = slice.wraps[axis] && extent + spacing >= static_cast<double>(length);
    spans.push_back(
        {axis, count, ring ? static_cast<double>(length) / 2 : extent, (ring ? 2 : 1) / spacing});
  }
  return spans;
}

// Latency in hops, and the load of the busiest link for each byte.
struct Load {
  double hops = 0;
  double bytes = 0;
  Units units = 0;
};

Load GroupLoad(Opcode opcode, IntSpan group, const Target& target) {
  const Slice& slice = target.slice;
  Ints chips;
  for (int64_t core : group) chips.push_back(target.devices[core] / slice.chip.devices);
  const auto count = static_cast<double>(CountDistinct(chips));
  const auto members = static_cast<double>(group.size());
  // The cores of a chip share its links, also when they are in different groups.
  const double sharing = std::ssize(group) == target.replicas
                             ? 1
                             : static_cast<double>(slice.chip.devices) * count / members;
  Load load;
  double links = 0;
  double busiest_cut = 0;
  for (const AxisSpan& span : Spans(chips, slice)) {
    load.hops += span.hops;
    load.units |= LinkUnit(span.axis);
    links += span.links;
    // In an all-to-all, a quarter of all the data crosses the middle of each axis each way.
    busiest_cut = std::max(busiest_cut, members / 4 / (span.links * count / span.chips));
  }
  if (links == 0) return load;
  const bool to_all = opcode == Opcode::kAllToAll || opcode == Opcode::kRaggedAllToAll;
  load.bytes = sharing * (to_all ? busiest_cut : (count - 1) / count / links);
  return load;
}

// Sends each pair along one axis after the other, the short way round.
Load PermuteLoad(absl::Span<const Ints> pairs, const Target& target) {
  const Slice& slice = target.slice;
  const size_t axes = slice.topology.size();
  std::vector<int> messages(slice.chips() * axes * 2);  // By chip, axis and direction.
  Load load;
  for (const Ints& pair : pairs) {
    int64_t chip = target.devices[pair[0]] / slice.chip.devices;
    const int64_t last = target.devices[pair[1]] / slice.chip.devices;
    double hops = 0;
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t length = slice.topology[axis];
      const int64_t stride = slice.Stride(axis);
      const int64_t goal = last / stride % length;
      int64_t place = chip / stride % length;
      const bool round = slice.wraps[axis] && 2 * std::abs(goal - place) > length;
      const bool up = (goal > place) != round;
      for (; place != goal; ++hops) {
        load.bytes = std::max<double>(load.bytes, ++messages[(chip * axes + axis) * 2 + up]);
        load.units |= LinkUnit(axis);
        const int64_t next = (place + (up ? 1 : length - 1)) % length;
        chip += (next - place) * stride;
        place = next;
      }
    }
    load.hops = std::max(load.hops, hops);
  }
  return load;
}

// The strides at which a mesh must have the edge of an axis, for its collectives to lie along axes.
void CollectStrides(const Computation& computation, std::set<int64_t>& strides) {
  if (!computation.has_collectives()) return;
  for (const Instruction& op : computation.instructions()) {
    for (const ComputationPtr& callee : op.called) CollectStrides(*callee, strides);
    const absl::Span<const Ints> groups = op.attrs().groups.lists();
    if (op.op_class() != OpClass::kCollective || groups.empty()) continue;
    Ints members = groups[0];
    if (op.opcode == Opcode::kCollectivePermute) {  // A shift along an axis joins its members.
      std::map<int64_t, int64_t> next;
      for (const Ints& pair : groups) next[pair[0]] = pair[1];
      while (next.contains(members.back()) && next[members.back()] != members[0] &&
             members.size() <= groups.size()) {
        members.push_back(next[members.back()]);
      }
    }
    // {0,1,8,9} has a run of 2 with the stride 1, and of those a run of 2 with the stride 8.
    const int64_t count = CountDistinct(members);
    for (int64_t inner = 1; inner < count;) {
      const int64_t stride = members[inner] - members[0];
      int64_t run = 2;
      while (run * inner < count && members[run * inner] - members[0] == run * stride) ++run;
      strides.insert({stride, run * stride});
      inner *= run;
    }
  }
}

}  // namespace

int64_t GroupSize(const Instruction& collective, int64_t replicas) {
  const absl::Span<const Ints> groups = collective.attrs().groups.lists();
  return groups.empty() ? replicas : std::ssize(*std::ranges::max_element(groups, {}, &Ints::size));
}

Transfer CollectiveTransfer(const Instruction& collective, const Target& target) {
  const absl::Span<const Ints> groups = collective.attrs().groups.lists();
  Load worst;
  if (collective.opcode == Opcode::kCollectivePermute) {
    worst = PermuteLoad(groups, target);
  } else if (groups.empty()) {
    worst = GroupLoad(collective.opcode, Sequence(target.replicas), target);
  } else {
    for (const Ints& group : groups) {
      const Load load = GroupLoad(collective.opcode, group, target);
      worst = {std::max(worst.hops, load.hops), std::max(worst.bytes, load.bytes),
               worst.units | load.units};
    }
  }
  const Chip& chip = target.slice.chip;
  return {worst.hops * chip.hop_seconds, worst.bytes / (chip.link_bandwidth * chip.link_efficiency),
          worst.units != 0 ? worst.units : kOnChipUnit};
}

Ints MeshOfCollectives(const Computation& computation, int64_t replicas) {
  std::set<int64_t> strides = {replicas};
  CollectStrides(computation, strides);
  Ints mesh;
  int64_t inner = 1;
  for (int64_t stride : strides) {
    if (stride == inner || stride % inner != 0 || replicas % stride != 0) continue;
    mesh.insert(mesh.begin(), stride / inner);
    inner = stride;
  }
  return mesh;
}

}  // namespace tpusim
