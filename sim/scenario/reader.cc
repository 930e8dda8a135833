#include "sim/scenario/reader.h"

#include <filesystem>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "ops/base/text.h"
#include "ops/defs/collectives.h"
#include "sim/scenario/input_reader.h"

namespace tpusim {
namespace {

// The ops that no other op reads.
std::vector<std::string> FinalOps(const std::vector<NamedOp>& ops) {
  absl::flat_hash_set<absl::string_view> read;
  for (const NamedOp& op : ops) {
    for (const auto& operand : op.inputs) {
      if (const auto* name = std::get_if<std::string>(&operand)) {
        read.insert({*name, absl::string_view(*name).substr(0, name->rfind(':'))});
      }
    }
  }
  std::vector<std::string> names;
  for (const NamedOp& op : ops) {
    if (!read.contains(op.name)) names.push_back(op.name);
  }
  return names;
}

class ScenarioReader {
 public:
  ScenarioReader(const Json& root, const std::string& path, const ReadOptions& options)
      : root_(root), options_(options), tensors_(path, options) {
    scenario_.path = path;
  }

  absl::StatusOr<Scenario> Read() {
    REQUIRE(!root_.Find("traceEvents"), "this is a trace, which only 'tpusim inspect' reads");
    RETURN_IF_ERROR(
        root_.CheckKeys({"description", "tpu", "replicas", "partitions", "precision", "dims",
                         "inputs", "program", "outputs", "steps", "batch", "carry", "expect"}));
    if (const std::optional<Json> expect = root_.Find("expect")) {
      RETURN_IF_ERROR(
          expect->CheckKeys({"padding_map", "real_sizes", "padded_shapes", "outputs", "rtol",
                             "atol", "compilations", "collected", "verdict", "fits", "error"}));
    }
    RETURN_IF_ERROR(ReadSettings());
    RETURN_IF_ERROR(ReadSlice());
    RETURN_IF_ERROR(ReadProgramAndInputs());
    RETURN_IF_ERROR(ChooseReplicas());
    RETURN_IF_ERROR(inputs_.Finish());
    RETURN_IF_ERROR(ChooseSteps());
    RETURN_IF_ERROR(ReadOutputs());
    RETURN_IF_ERROR(ReadCarry());
    scenario_.files = tensors_.files();
    scenario_.mapped_files = tensors_.mapped_files();
    for (const auto& file : scenario_.mapped_files) RETURN_IF_ERROR(file->CheckUnchanged());
    return std::move(scenario_);
  }

 private:
  absl::Status ReadSettings() {
    if (root_.Find("description")) {
      ASSIGN_OR_RETURN(scenario_.description, root_.GetString("description"));
    }
    if (root_.Find("batch")) {
      ASSIGN_OR_RETURN(scenario_.batch, root_.GetInt("batch", 1, kMaxDimension));
    }
    if (const std::optional<Json> precision = root_.Find("precision")) {
      ASSIGN_OR_RETURN(const int choice, precision->AsChoice({"default", "highest"}));
      scenario_.highest_precision = choice == 1;
    }
    if (!options_.precision.empty()) {
      scenario_.highest_precision = options_.precision == "highest";
      REQUIRE(scenario_.precision() == options_.precision, "the precision ",
              Quoted(options_.precision), " is neither 'default' nor 'highest'");
    }
    if (root_.Find("partitions")) {
      ASSIGN_OR_RETURN(scenario_.partitions, root_.GetInt("partitions", 1, kMaxReplicas));
      RETURN_IF_ERROR(replicas_.Note(1, "'partitions'"));
    }
    if (root_.Find("replicas")) {
      ASSIGN_OR_RETURN(const int64_t stated, root_.GetInt("replicas", 1, kMaxReplicas));
      if (!options_.replicas) return replicas_.Note(stated, "'replicas'");
    }
    return options_.replicas ? replicas_.Note(*options_.replicas, "--replicas") : absl::OkStatus();
  }

  absl::Status ReadSlice() {
    std::string name(kDefaultSlice);
    if (root_.Find("tpu")) {
      ASSIGN_OR_RETURN(name, root_.GetString("tpu"));
    }
    // The name may be a file's, with a slice after a colon.
    RETURN_IF_ERROR(tensors_.Locate(name.substr(0, name.rfind(':'))).status());
    const std::filesystem::path folder = std::filesystem::path(scenario_.path).parent_path();
    ASSIGN_OR_RETURN(scenario_.slice, options_.tpu.empty()
                                          ? At("tpu", ResolveSlice(name, folder))
                                          : At("--tpu", ResolveSlice(options_.tpu)));
    return absl::OkStatus();
  }

  absl::Status ReadProgramAndInputs() {
    ASSIGN_OR_RETURN(const Placeholders fed, ReadProgram(root_, options_, tensors_, scenario_));
    if (const std::optional<Json> dims = root_.Find("dims")) {
      RETURN_IF_ERROR(inputs_.ReadDimensions(*dims));
    }
    const std::optional<Json> inputs = root_.Find("inputs");
    return inputs ? inputs_.ReadInputs(*inputs, fed, root_.Find("carry")) : absl::OkStatus();
  }

  absl::Status CheckPartitions() const {
    const int64_t partitions = scenario_.partitions;
    REQUIRE(!scenario_.hlo_files.empty(), "partitions: only HLO can be partitioned");
    for (const HloFile& file : scenario_.hlo_files) {
      const int64_t stated = std::max<int64_t>(file.module.StatedCores(), 1);
      REQUIRE(stated == partitions, "partitions: there are ", partitions, ", but ", file.path,
              " is for ", Plural(stated, "device"));
    }
    REQUIRE(partitions <= scenario_.slice.devices(), "the program is partitioned over ", partitions,
            " devices, but ", scenario_.slice.name, " has ", scenario_.slice.devices(),
            "; choose a larger slice with 'tpu' or --tpu");
    return absl::OkStatus();
  }

  absl::Status ChooseReplicas() {
    if (scenario_.partitions > 1) return CheckPartitions();
    for (const HloFile& file : scenario_.hlo_files) {
      const int64_t stated = file.module.StatedCores();
      if (stated > 0) RETURN_IF_ERROR(replicas_.Note(stated, file.path));
    }
    const int64_t devices = scenario_.slice.devices();
    if (!replicas_.value()) {
      const HloFile* file = scenario_.hlo_files.empty() ? nullptr : scenario_.hlo_files.data();
      RETURN_IF_ERROR(file ? replicas_.Note(CoresInGroups(file->module), file->path)
                           : replicas_.Note(devices, "tpu"));
    }
    scenario_.replicas = replicas_.value().value_or(1);
    REQUIRE(scenario_.replicas <= devices, replicas_.place(), " is for ", scenario_.replicas,
            " replicas, but ", scenario_.slice.name, " has ", Plural(devices, "device"),
            "; choose a larger slice with 'tpu' or --tpu");
    return absl::OkStatus();
  }

  int64_t StepsIn(const Source& source) const {
    return source.kind == Source::Kind::kSplit ? scenario_.BatchesIn(source)
                                               : std::ssize(source.blocks);
  }

  absl::Status ChooseSteps() {
    int64_t& steps = scenario_.steps;
    for (const Input& input : scenario_.inputs) steps = std::max(steps, StepsIn(input.source));
    for (const Dimension& dimension : scenario_.dimensions) {
      steps = std::max({steps, std::ssize(dimension.sizes), StepsIn(dimension.row_lengths),
                        StepsIn(dimension.segments)});
    }
    if (root_.Find("steps")) {
      ASSIGN_OR_RETURN(steps, root_.GetInt("steps", 1, kMaxSteps));
    }
    steps = options_.steps.value_or(steps);
    REQUIRE(steps >= 1 && steps <= kMaxSteps, steps, " steps are outside the limits of 1 and ",
            kMaxSteps);
    return absl::OkStatus();
  }

  absl::StatusOr<Output> ReadOutput(const Json& unnamed) {
    if (unnamed.is_string()) return Output{.name = *unnamed.AsString()};
    if (!unnamed.is_object()) return unnamed.Expected("a name or an object");
    RETURN_IF_ERROR(unnamed.CheckKeys({"name", "shape", "unpadded", "collect"}));
    Output output;
    ASSIGN_OR_RETURN(output.name, unnamed.GetString("name"));
    const Json json = unnamed.Named(output.name);
    const std::optional<Json> shape = json.Find("shape");
    if (shape && shape->is_string()) {
      RETURN_IF_ERROR(shape->AsChoice({"auto"}).status());
    } else if (shape) {
      ASSIGN_OR_RETURN(output.axes, inputs_.ReadOutputShape(*shape));
    }
    if (const std::optional<Json> unpadded = json.Find("unpadded")) {
      ASSIGN_OR_RETURN(output.unpadded, inputs_.ReadUnpaddedShapes(*unpadded));
    }
    if (const std::optional<Json> collect = json.Find("collect")) {
      ASSIGN_OR_RETURN(const int choice, collect->AsChoice({"concat", "sum"}));
      output.collect = choice == 0 ? Output::Collect::kConcat : Output::Collect::kSum;
    }
    // Only real rows are joined.
    output.finds_padding = !output.axes && (shape || output.collect == Output::Collect::kConcat);
    return output;
  }

  absl::Status AddOutput(Output output) {
    const auto index = static_cast<int>(scenario_.outputs.size());
    REQUIRE(output_by_name_.emplace(output.name, index).second, "outputs: two are called ",
            Quoted(output.name));
    scenario_.outputs.push_back(std::move(output));
    return absl::OkStatus();
  }

  absl::Status ReadOutputs() {
    if (const std::optional<Json> outputs = root_.Find("outputs")) {
      ASSIGN_OR_RETURN(const std::vector<Json> items, outputs->Items());
      for (const Json& item : items) {
        ASSIGN_OR_RETURN(Output output, ReadOutput(item));
        RETURN_IF_ERROR(AddOutput(std::move(output)));
      }
    } else {
      for (const std::string& name : FinalOps(scenario_.ops)) {
        if (!output_by_name_.contains(name)) RETURN_IF_ERROR(AddOutput({.name = name}));
      }
    }
    for (const HloFile& file : scenario_.hlo_files) {
      const int64_t results = std::ssize(file.module.entry->results);
      if (&file == scenario_.hlo_files.data()) {
        for (int64_t i = std::ssize(scenario_.outputs); i < results; ++i) {
          RETURN_IF_ERROR(AddOutput({.name = absl::StrCat("out", i)}));
        }
      }
      REQUIRE(std::ssize(scenario_.outputs) == results, "outputs: there are ",
              scenario_.outputs.size(), ", but ", file.path, " has ", Plural(results, "result"));
    }
    return absl::OkStatus();
  }

  absl::Status ReadCarry() {
    const std::optional<Json> carry = root_.Find("carry");
    if (!carry) return absl::OkStatus();
    absl::flat_hash_map<std::string, Input*> input_by_name;
    for (Input& input : scenario_.inputs) input_by_name[input.name] = &input;
    absl::flat_hash_set<absl::string_view> ops;
    for (const NamedOp& op : scenario_.ops) ops.insert(op.name);
    ASSIGN_OR_RETURN(const auto members, carry->Members());
    for (const auto& [name, member] : members) {
      if (!input_by_name.contains(name)) return Unknown(*carry, "input", name, scenario_.inputs);
      ASSIGN_OR_RETURN(const std::string output, member.AsString());
      if (!output_by_name_.contains(output)) {
        const bool is_op =
            ops.contains(output) || ops.contains(output.substr(0, output.rfind(':')));
        if (!is_op) return Unknown(member, "output", output, scenario_.outputs);
        RETURN_IF_ERROR(AddOutput({.name = output, .listed = false}));
      }
      input_by_name[name]->carried_from = output_by_name_[output];
    }
    return absl::OkStatus();
  }

  template <class T>
  static absl::Status Unknown(const Json& json, absl::string_view noun, const std::string& name,
                              const std::vector<T>& known) {
    std::vector<std::string> names(known.size());
    std::ranges::transform(known, names.begin(), &T::name);
    return json.Error("there is no ", noun, " ", Quoted(name), Suggestion(name, names));
  }

  const Json& root_;
  const ReadOptions& options_;
  Scenario scenario_;
  TensorReader tensors_;
  ReplicaCount replicas_;
  InputReader inputs_{scenario_, tensors_, replicas_};
  absl::flat_hash_map<std::string, int> output_by_name_;
};

}  // namespace

absl::StatusOr<Json> ParseScenarioJson(const Bytes& text, const std::string& path,
                                       const ReadOptions& options) {
  REQUIRE(
      !absl::StartsWith(WithoutByteOrderMark(text.view()), "HloModule"), path,
      R"(: this is HLO, not a scenario; a scenario gives it inputs and names it as "program": {"hlo": PATH})");
  return At(path,
            Json::Parse(text, {.max_memory = options.max_memory, .streamed_list = "traceEvents"}));
}

absl::Status CheckNotOverwritten(const std::string& path, const ReadOptions& options) {
  for (const std::string& destination : options.destinations) {
    if (IdOfFile(path) && IdOfFile(path) == IdOfFile(destination)) {
      return absl::AlreadyExistsError(destination + ": this is an input, and is not overwritten");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Scenario> ReadScenario(const Json& root, const std::string& path,
                                      const ReadOptions& options) {
  absl::StatusOr<Scenario> scenario = ScenarioReader(root, path, options).Read();
  if (!scenario.ok()) return At(path, scenario.status());
  // What was converted or unpacked no longer depends on its file.
  std::erase_if(scenario->mapped_files, [](const auto& file) { return !file->is_mapped(); });
  return scenario;
}

absl::StatusOr<Scenario> LoadScenario(const std::string& path, const ReadOptions& options) {
  ASSIGN_OR_RETURN(const Bytes text, ReadTextBytes(path));
  ASSIGN_OR_RETURN(const Json root, ParseScenarioJson(text, path, options));
  return ReadScenario(root, path, options);
}

}  // namespace tpusim
