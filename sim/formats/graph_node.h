// One node of a GraphDef, and the named ops that it stands for.
#pragma once

#include <map>

#include "ops/import/named/named_ops.h"
#include "sim/formats/tensor_proto.h"

namespace tpusim {

struct GraphNode {
  Json json;
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // Without the control inputs.
  bool fed = false;

  // One field of an AttrValue, such as "i" or "list".
  std::optional<Json> Attribute(absl::string_view attribute, absl::string_view field) const;
};

struct Graph {
  // The node behind "dense/BiasAdd" or "top:1".
  absl::StatusOr<const GraphNode*> Find(const std::string& tensor) const;

  std::map<std::string, GraphNode> nodes;
};

struct NodeTranslation {
  std::vector<NamedOp> ops;       // One has the node's name; any others are "name#1" and so on.
  std::vector<std::string> uses;  // What they read of the rest of the graph.
};

absl::StatusOr<NodeTranslation> TranslateNode(const Graph& graph, const GraphNode& node);

}  // namespace tpusim
