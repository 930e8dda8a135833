#include "sim/run/mapped_inputs.h"

namespace tpusim {
namespace {

void CopyViewsOf(const MappedFile& file, std::vector<PerReplica>& results) {
  for (PerReplica& result : results) {
    for (Tensor& tensor : result.tensors) {
      if (!file.Contains(tensor.data())) continue;
      const Tensor view = std::exchange(tensor, Tensor(tensor.shape()));
      std::copy_n(view.data(), view.shape().bytes(), tensor.data());
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<PerReplica>> DetachFromFiles(
    const Scenario& scenario, absl::StatusOr<std::vector<PerReplica>> results) {
  for (const std::shared_ptr<const MappedFile>& file : scenario.mapped_files) {
    if (results.ok()) CopyViewsOf(*file, *results);
    RETURN_IF_ERROR(file->CheckUnchanged());
  }
  return results;
}

}  // namespace tpusim
