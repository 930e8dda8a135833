#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sim/scenario/program_reader.h"
#include "sim/scenario/source_reader.h"

namespace tpusim {

// A `pad_to`.
absl::StatusOr<PadPolicy> ReadPadPolicy(const Json& json);

// Reads `dims` and `inputs` into a scenario whose program is known.
class InputReader {
 public:
  InputReader(Scenario& scenario, TensorReader& tensors, ReplicaCount& replicas)
      : scenario_(scenario), tensors_(tensors), replicas_(replicas) {}

  absl::Status ReadDimensions(const Json& json);

  // `carry` is the scenario's, if it has one.
  absl::Status ReadInputs(const Json& json, const Placeholders& placeholders,
                          const std::optional<Json>& carry);

  // What had to wait for all inputs, and for the number of replicas.
  absl::Status Finish();

  // It may name only the dimensions that exist, and `null` leaves an axis as it is.
  absl::StatusOr<std::vector<Axis>> ReadOutputShape(const Json& json);

  // An output's `unpadded`.
  absl::StatusOr<UnpaddedShapes> ReadUnpaddedShapes(const Json& json) const;

 private:
  absl::Status ReadDimension(const Json& json, int index);
  absl::Status ReadSizes(const Json& json, int index);
  absl::Status ReadRowLengths(const Json& json, Dimension& dimension);
  absl::Status ReadSegments(const Json& json, Dimension& dimension);
  absl::StatusOr<Source> ReadSizeData(const Json& json, std::optional<DType> type);
  absl::Status FindSegmentAxes(int index);
  absl::StatusOr<std::vector<Axis>> ReadShape(const Json& json, bool of_input);
  absl::Status ReadInput(const Json& json, int index, std::optional<DType> type, bool carried);
  absl::Status ReadDataInput(const Json& json, const std::string& key, std::optional<DType> type,
                             bool carried, Input& input);
  absl::Status ReadSizeOf(const Json& json, Input& input);
  absl::Status ReadSegmentsOf(const Json& json, const std::string& key, Input& input);
  absl::StatusOr<int> FindDimension(const Json& json) const;
  Axis InferAxis(const Source& source, int d, bool carried);
  std::vector<Axis> AxesOfParameter(int index);
  Axis AddDimension(const std::string& name, bool inferred = false);
  Axis RowsAxisOf(int dimension);

  Scenario& scenario_;
  TensorReader& tensors_;
  ReplicaCount& replicas_;
  absl::flat_hash_map<std::string, int> by_name_;
  absl::flat_hash_map<int, Axis> rows_axes_;     // By the dimension that runs along them.
  std::vector<std::pair<int, Tensor>> to_deal_;  // Dimensions whose sizes come from a file.
};

}  // namespace tpusim
