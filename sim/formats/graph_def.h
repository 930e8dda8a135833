// TensorFlow's GraphDef, in protobuf's JSON mapping, as named ops.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/import/named/named_ops.h"

namespace tpusim {

class Json;

struct Placeholder {
  std::string name;
  DType type = DType::kF32;
  std::optional<Ints> dims;  // -1 for a size that the graph leaves open. Empty if the rank is open.
};

struct GraphDef {
  std::vector<NamedOp> ops;
  std::vector<Placeholder> placeholders;  // Those that `inputs` names.
};

// Reads the nodes that `outputs` need. The nodes named in `inputs` are fed from outside, and a
// placeholder that is needed but not fed is an error.
absl::StatusOr<GraphDef> ReadGraphDef(const Json& graph, absl::Span<const std::string> inputs,
                                      absl::Span<const std::string> outputs);

}  // namespace tpusim
