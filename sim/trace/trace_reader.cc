#include "sim/trace/trace_reader.h"

#include "ops/base/text.h"
#include "ops/import/hlo/parser.h"

namespace tpusim {
namespace {

absl::StatusOr<double> GetWaste(const Json& object) {
  ASSIGN_OR_RETURN(const Json number, object.Get("waste"));
  ASSIGN_OR_RETURN(const double waste, number.AsDouble());
  if (waste >= 0 && waste <= 1) return waste;
  return number.Expected("a number from 0 to 1");
}

absl::StatusOr<std::vector<Json>> GetItems(const Json& object, absl::string_view key) {
  ASSIGN_OR_RETURN(const Json list, object.Get(key));
  return list.Items();
}

absl::StatusOr<StepRecord::Input> ReadInput(const Json& json) {
  StepRecord::Input input;
  ASSIGN_OR_RETURN(input.name, json.GetString("name"));
  ASSIGN_OR_RETURN(input.waste, GetWaste(json));
  ASSIGN_OR_RETURN(const std::string shape, json.GetString("shape"));
  ASSIGN_OR_RETURN(const auto parsed, At(json.path(), ParseShapeAndLayout(shape)));
  input.padded = parsed.first;
  ASSIGN_OR_RETURN(const Json names, json.Get("dims"));
  ASSIGN_OR_RETURN(input.dim_names, names.AsStrings());
  if (std::ssize(input.dim_names) != input.padded.rank()) {
    return names.Error("needs one name for each dimension");
  }
  return input;
}

absl::StatusOr<StepRecord::Layout> ReadLayout(const Json& json) {
  StepRecord::Layout layout;
  ASSIGN_OR_RETURN(layout.dimension, json.GetString("dimension"));
  ASSIGN_OR_RETURN(const Json side, json.Get("side"));
  ASSIGN_OR_RETURN(const int choice, side.AsChoice({"right", "left"}));
  layout.left = choice == 1;
  ASSIGN_OR_RETURN(const Json positions, json.Get("positions"));
  ASSIGN_OR_RETURN(layout.positions, positions.AsInts(0));
  if (const std::optional<Json> documents = json.Find("documents")) {
    ASSIGN_OR_RETURN(layout.documents, documents->AsInts(0));
  }
  return layout;
}

// One replica's. The step has its inputs and its padding map.
absl::StatusOr<Ints> ReadRealSizes(const Json& json, const StepRecord& step) {
  ASSIGN_OR_RETURN(Ints sizes, json.AsInts(0, kMaxDimension));
  if (sizes.size() != step.padding_map.size()) {
    return json.Error("needs one size for each ragged dimension");
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const PaddingMapEntry& entry = step.padding_map[i];
    const int64_t bound = step.inputs[entry.arg_index].padded.dims[entry.shape_index];
    if (sizes[i] > bound) return json.Error(sizes[i], " is above the padded size of ", bound);
  }
  return sizes;
}

absl::StatusOr<StepRecord> ReadStep(const Json& args, int64_t replicas) {
  StepRecord step;
  ASSIGN_OR_RETURN(step.step, args.GetInt("step", 0, kMaxSteps));
  ASSIGN_OR_RETURN(step.compilation, args.GetInt("compilation", 0, kMaxSteps));
  ASSIGN_OR_RETURN(step.waste, GetWaste(args));
  ASSIGN_OR_RETURN(const Json cache_hit, args.Get("cache_hit"));
  ASSIGN_OR_RETURN(step.cache_hit, cache_hit.AsBool());

  ASSIGN_OR_RETURN(const std::vector<Json> inputs, GetItems(args, "inputs"));
  std::vector<Shape> shapes;
  for (const Json& input : inputs) {
    ASSIGN_OR_RETURN(step.inputs.emplace_back(), ReadInput(input));
    shapes.push_back(step.inputs.back().padded);
  }
  step.padding_map = PaddingMapOf(shapes);
  if (args.Find("layouts")) {
    ASSIGN_OR_RETURN(const std::vector<Json> layouts, GetItems(args, "layouts"));
    for (const Json& layout : layouts) {
      ASSIGN_OR_RETURN(step.layouts.emplace_back(), ReadLayout(layout));
    }
  }

  ASSIGN_OR_RETURN(const std::vector<Json> by_replica, GetItems(args, "real_sizes"));
  if (std::ssize(by_replica) != replicas) {
    return args.Error("'real_sizes' needs one list for each of ", Plural(replicas, "replica"));
  }
  for (const Json& json : by_replica) {
    ASSIGN_OR_RETURN(Ints sizes, ReadRealSizes(json, step));
    step.real_sizes.push_back(std::move(sizes));
  }
  return step;
}

}  // namespace

bool IsTrace(const Json& root) { return root.Find("traceEvents").has_value(); }

absl::StatusOr<TracedRun> ReadTrace(const Json& root) {
  const std::optional<Json> summary = root.Find("otherData");
  REQUIRE(summary && summary->Find("tpu"), "this trace was not written by 'tpusim run --trace'");
  ASSIGN_OR_RETURN(const int64_t format, summary->GetInt("format", 1));
  REQUIRE(format == 1, "this trace has format ", format, ", which needs a newer tpusim");
  TracedRun run;
  ASSIGN_OR_RETURN(run.settings.tpu, summary->GetString("tpu"));
  ASSIGN_OR_RETURN(run.settings.replicas, summary->GetInt("replicas", 1, kMaxReplicas));
  ASSIGN_OR_RETURN(run.settings.precision, summary->GetString("precision"));
  ASSIGN_OR_RETURN(run.totals.compilations, summary->GetInt("compilations", 0));
  ASSIGN_OR_RETURN(run.totals.waste, GetWaste(*summary));
  return run;
}

absl::Status ForEachTracedStep(const Bytes& text, const TracedRun& run,
                               const std::function<absl::Status(const StepRecord&)>& visit) {
  bool has_steps = false;
  const auto visit_event = [&](const Json& event) -> absl::Status {
    const std::optional<Json> category = event.Find("cat");
    if (!category || category->AsString().value_or("") != "padding") return absl::OkStatus();
    ASSIGN_OR_RETURN(const Json args, event.Get("args"));
    ASSIGN_OR_RETURN(const StepRecord step, ReadStep(args, run.settings.replicas));
    has_steps = true;
    return visit(step);
  };
  RETURN_IF_ERROR(
      Json::Parse(text, {.streamed_list = "traceEvents", .visit = visit_event}).status());
  REQUIRE(has_steps, "this trace has lost its 'pad' spans, which describe the steps");
  return absl::OkStatus();
}

}  // namespace tpusim
