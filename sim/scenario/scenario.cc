#include "sim/scenario/scenario.h"

#include "absl/container/flat_hash_map.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

int64_t RowsOf(const Source& split, int64_t step) {
  return split.blocks[step % split.blocks.size()][0].tensor.dims()[split.split_axis];
}

}  // namespace

std::vector<std::string> Scenario::DimNames(const Input& input) const {
  std::vector<std::string> names;
  names.reserve(input.axes.size());
  for (Axis axis : input.axes) names.push_back(axis.fixed() ? "" : dimensions[axis.dimension].name);
  return names;
}

absl::StatusOr<std::vector<int>> Scenario::SelectOutputs(
    const std::vector<std::string>& names) const {
  std::vector<std::string> known;
  absl::flat_hash_map<absl::string_view, int> by_name;
  std::vector<int> selected;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (names.empty() && outputs[i].listed) selected.push_back(i);
    known.push_back(outputs[i].name);
    by_name[outputs[i].name] = i;
  }
  std::vector<bool> taken(outputs.size());
  for (const std::string& name : names) {
    const auto found = by_name.find(name);
    REQUIRE(found != by_name.end(), path, ": there is no output ", Quoted(name),
            Suggestion(name, known));
    if (!taken[found->second]) selected.push_back(found->second);
    taken[found->second] = true;
  }
  return selected;
}

int64_t Scenario::BatchesIn(const Source& split) const {
  if (batch == 0 || split.blocks.size() > 1) return std::ssize(split.blocks);
  return std::max<int64_t>(CeilDiv(RowsOf(split, 0), batch), 1);
}

std::pair<int64_t, int64_t> Scenario::BatchOf(const Source& split, int64_t step) const {
  if (batch == 0 || split.blocks.size() > 1) return {0, RowsOf(split, step)};
  const int64_t first = step % BatchesIn(split) * batch;
  return {first, std::min(batch, RowsOf(split, 0) - first)};
}

Ints Scenario::SharesOf(const Source& split, int64_t step) const {
  const bool is_cut = batch > 0 && split.blocks.size() == 1;
  const int64_t full = CeilDiv(is_cut ? batch : RowsOf(split, step), replicas);
  int64_t left = BatchOf(split, step).second;
  Ints shares(replicas);
  for (int64_t& share : shares) {
    share = std::min(full, left);
    left -= share;
  }
  return shares;
}

}  // namespace tpusim
