#include "sim/trace/trace_reader.h"

#include "ops/hlo/parser.h"

namespace tpusim {
namespace {

absl::StatusOr<double> GetDouble(const Json& object, absl::string_view key) {
  ASSIGN_OR_RETURN(const Json number, object.Get(key));
  return number.AsDouble();
}

absl::StatusOr<std::vector<Json>> GetItems(const Json& object, absl::string_view key) {
  ASSIGN_OR_RETURN(const Json list, object.Get(key));
  return list.Items();
}

absl::StatusOr<StepRecord::Input> ReadInput(const Json& json) {
  StepRecord::Input input;
  ASSIGN_OR_RETURN(input.name, json.GetString("name"));
  ASSIGN_OR_RETURN(input.waste, GetDouble(json, "waste"));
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

absl::StatusOr<StepRecord> ReadStep(const Json& args) {
  StepRecord step;
  ASSIGN_OR_RETURN(step.step, args.GetInt("step", 0, kMaxSteps));
  ASSIGN_OR_RETURN(step.compilation, args.GetInt("compilation", 0, kMaxSteps));
  ASSIGN_OR_RETURN(step.waste, GetDouble(args, "waste"));
  ASSIGN_OR_RETURN(const Json cache_hit, args.Get("cache_hit"));
  ASSIGN_OR_RETURN(step.cache_hit, cache_hit.AsBool());

  ASSIGN_OR_RETURN(const std::vector<Json> inputs, GetItems(args, "inputs"));
  std::vector<Shape> shapes;
  for (const Json& input : inputs) {
    ASSIGN_OR_RETURN(step.inputs.emplace_back(), ReadInput(input));
    shapes.push_back(step.inputs.back().padded);
  }
  step.padding_map = PaddingMapOf(shapes);

  ASSIGN_OR_RETURN(const std::vector<Json> replicas, GetItems(args, "real_sizes"));
  for (const Json& sizes : replicas) {
    ASSIGN_OR_RETURN(step.real_sizes.emplace_back(), sizes.AsInts(0, kMaxDimension));
    if (step.real_sizes.back().size() != step.padding_map.size()) {
      return sizes.Error("needs one size for each ragged dimension");
    }
  }
  return step;
}

}  // namespace

bool IsTrace(const Json& root) { return root.Find("traceEvents").has_value(); }

absl::StatusOr<TracedRun> ReadTrace(const Json& root) {
  const std::optional<Json> summary = root.Find("otherData");
  REQUIRE(summary && summary->Find("tpu"), "this trace was not written by 'tpusim run --trace'");
  TracedRun run;
  ASSIGN_OR_RETURN(run.settings.tpu, summary->GetString("tpu"));
  ASSIGN_OR_RETURN(run.settings.replicas, summary->GetInt("replicas", 1, kMaxReplicas));
  ASSIGN_OR_RETURN(run.settings.precision, summary->GetString("precision"));
  ASSIGN_OR_RETURN(run.totals.compilations, summary->GetInt("compilations", 0));
  ASSIGN_OR_RETURN(run.totals.waste, GetDouble(*summary, "waste"));
  return run;
}

absl::Status ForEachTracedStep(const Bytes& text,
                               const std::function<absl::Status(const StepRecord&)>& visit) {
  const auto visit_event = [&](const Json& event) -> absl::Status {
    const std::optional<Json> category = event.Find("cat");
    if (!category || category->AsString().value_or("") != "padding") return absl::OkStatus();
    ASSIGN_OR_RETURN(const Json args, event.Get("args"));
    ASSIGN_OR_RETURN(const StepRecord step, ReadStep(args));
    return visit(step);
  };
  return Json::Parse(text, {.streamed_list = "traceEvents", .visit = visit_event}).status();
}

}  // namespace tpusim
