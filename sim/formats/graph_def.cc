#include "sim/formats/graph_def.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "sim/formats/graph_node.h"

namespace tpusim {
namespace {

absl::StatusOr<GraphNode> ReadNode(const Json& item) {
  ASSIGN_OR_RETURN(const std::string name, item.GetString("name"));
  GraphNode node{item.Named(name), name};
  ASSIGN_OR_RETURN(node.op, node.json.GetString("op"));
  ASSIGN_OR_RETURN(const std::vector<Json> inputs, proto::Repeated(node.json, "input"));
  for (const Json& input : inputs) {
    ASSIGN_OR_RETURN(std::string source, input.AsString());
    // A control input only orders side effects, and no op here has any.
    if (!absl::StartsWith(source, "^")) node.inputs.push_back(std::move(source));
  }
  return node;
}

absl::StatusOr<Graph> ReadNodes(const Json& json, absl::Span<const std::string> inputs) {
  ASSIGN_OR_RETURN(const Json list, json.Get("node"));
  ASSIGN_OR_RETURN(const std::vector<Json> items, list.Items());
  Graph graph;
  for (const Json& item : items) {
    ASSIGN_OR_RETURN(const GraphNode node, ReadNode(item));
    if (!graph.nodes.emplace(node.name, node).second)
      return node.json.Error("the name is used twice");
  }
  for (const std::string& input : inputs) {
    if (const auto node = graph.nodes.find(input); node != graph.nodes.end())
      node->second.fed = true;
  }
  return graph;
}

absl::StatusOr<Placeholder> ReadPlaceholder(const GraphNode& node) {
  Placeholder placeholder{node.name};
  const std::optional<Json> type = node.Attribute("dtype", "type");
  if (!type) return node.json.Error("needs the attribute dtype");
  ASSIGN_OR_RETURN(placeholder.type, proto::ReadType(*type));
  if (const std::optional<Json> shape = node.Attribute("shape", "shape")) {
    ASSIGN_OR_RETURN(placeholder.dims, proto::ReadDims(*shape));
  }
  return placeholder;
}

}  // namespace

absl::StatusOr<GraphDef> ReadGraphDef(const Json& json, absl::Span<const std::string> inputs,
                                      absl::Span<const std::string> outputs) {
  ASSIGN_OR_RETURN(const Graph graph, ReadNodes(json, inputs));
  GraphDef result;
  for (const std::string& input : inputs) {
    const auto node = graph.nodes.find(input);
    if (node == graph.nodes.end() || !absl::StartsWith(node->second.op, "Placeholder")) continue;
    ASSIGN_OR_RETURN(result.placeholders.emplace_back(), ReadPlaceholder(node->second));
  }
  std::vector<const GraphNode*> needed;
  absl::flat_hash_set<const GraphNode*> seen;
  const auto need = [&](const std::string& name) {
    ASSIGN_OR_RETURN(const GraphNode* node, graph.Find(name));
    if (!node->fed && seen.insert(node).second) needed.push_back(node);
    return absl::OkStatus();
  };
  const absl::flat_hash_set<absl::string_view> given(inputs.begin(), inputs.end());
  for (const std::string& output : outputs) {
    if (!given.contains(output)) RETURN_IF_ERROR(At("outputs", need(output)));
  }
  while (!needed.empty()) {
    const GraphNode& node = *needed.back();
    needed.pop_back();
    ASSIGN_OR_RETURN(NodeTranslation translation, TranslateNode(graph, node));
    for (const std::string& name : translation.uses)
      RETURN_IF_ERROR(At(node.json.path(), need(name)));
    std::ranges::move(translation.ops, std::back_inserter(result.ops));
  }
  return result;
}

}  // namespace tpusim
