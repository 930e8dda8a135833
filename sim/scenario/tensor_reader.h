#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "sim/formats/archive.h"
#include "sim/scenario/reader.h"

namespace tpusim {

// Reads a scenario's tensors in all their spellings, from its JSON and from the files beside it.
class TensorReader {
 public:
  TensorReader(std::string scenario_path, const ReadOptions& options)
      : scenario_path_(std::move(scenario_path)), options_(options) {}

  // Without `type` it has the one that it states, or else f32. Lists may be jagged along the axes
  // whose bits are set in `jagged`.
  absl::StatusOr<Block> Read(const Json& json, std::optional<DType> type, uint32_t jagged = 0);

  // The path of a file that the scenario names, tensor or not. `files` has them all.
  absl::StatusOr<std::string> Locate(const std::string& name);
  const std::set<std::string>& files() const { return files_; }
  const std::vector<std::shared_ptr<const MappedFile>>& mapped_files() const { return mapped_; }

  // Counts a tensor that is about to be made against the limit on memory.
  absl::Status Reserve(const Shape& shape);

  static bool StatesItsType(const Json& json) { return json.Find("file") || json.Find("dtype"); }

 private:
  absl::StatusOr<Block> ReadLists(const Json& json, DType type, uint32_t jagged);
  absl::StatusOr<Tensor> ReadFlat(const Json& json, std::optional<DType> type);
  absl::StatusOr<Tensor> ReadFile(const Json& json, std::optional<DType> expected);
  absl::StatusOr<Tensor> ReadFromArchive(const std::string& path, const Json& json,
                                         std::optional<DType> expected);
  absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType type);
  absl::StatusOr<Bytes> Open(const std::string& path);

  std::string scenario_path_;
  const ReadOptions& options_;
  std::map<std::string, std::unique_ptr<Archive>> archives_;
  std::set<std::string> files_;
  std::vector<std::shared_ptr<const MappedFile>> mapped_;
  int64_t reserved_bytes_ = 0;
};

absl::StatusOr<DType> ReadType(const Json& json);
absl::StatusOr<Tensor> ReadScalar(const Json& json, DType type);

}  // namespace tpusim
