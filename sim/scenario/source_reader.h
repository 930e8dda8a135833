#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/scenario/tensor_reader.h"

namespace tpusim {

// Every list with an entry for each replica says how many replicas there are.
class ReplicaCount {
 public:
  // `place` states it. It is an error if an earlier place said otherwise.
  absl::Status Note(int64_t count, const std::string& place);

  const std::optional<int64_t>& value() const { return count_; }
  const std::string& place() const { return place_; }

 private:
  std::optional<int64_t> count_;
  std::string place_;
};

// What a source's data must be like.
struct DataRules {
  std::optional<DType> type;  // If empty, it is set from the data.
  const std::vector<Axis>* axes = nullptr;
  uint32_t per_row_axes = 0;
  bool has_segments = false;
};

// Which of `keys` the object has, if any. More than one is an error.
absl::StatusOr<std::optional<std::string>> FindSourceKey(const Json& json,
                                                         const std::vector<std::string>& keys);

// Reads the member `key`: "value", "per_replica", "split" or "per_step". All tensors of the result
// have one type and one rank.
absl::StatusOr<Source> ReadData(const Json& json, const std::string& key, DataRules& rules,
                                TensorReader& tensors, ReplicaCount& replicas);

// Without a seed, each `input_name` draws other values.
absl::StatusOr<RandomSpec> ReadRandom(const Json& json, DType type, absl::string_view input_name);

}  // namespace tpusim
