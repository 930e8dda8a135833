#include "sim/expect/expectations.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "ops/base/text.h"
#include "sim/check/check.h"
#include "sim/estimate/scenario_estimate.h"
#include "sim/expect/tensor_match.h"
#include "sim/formats/json_writer.h"
#include "sim/run/collector.h"

namespace tpusim {
namespace {

Tensor IntTensor(IntSpan dims, IntSpan values) {
  Tensor tensor(Shape(DType::kS64, dims));
  std::ranges::copy(values, tensor.data<int64_t>());
  return tensor;
}

Tensor PaddingMapTensor(const StepSpec& spec) {
  Ints values;
  for (const PaddingMapEntry& entry : spec.padding_map) {
    values.insert(values.end(), {entry.arg_index, entry.shape_index, entry.padding_arg_index});
  }
  return IntTensor({std::ssize(spec.padding_map), 3}, values);
}

Tensor RealSizesTensor(const StepSpec& spec) {
  Ints values;
  for (int64_t replica = 0; replica < spec.scenario->replicas; ++replica) {
    std::ranges::copy(spec.RealSizes(replica), std::back_inserter(values));
  }
  return IntTensor({spec.scenario->replicas, std::ssize(spec.padding_map)}, values);
}

// Everything in `expect` that describes a run.
class RunComparison {
 public:
  RunComparison(const Json& expect, const RunResult& run, const ReadOptions& read,
                std::vector<Mismatch>& mismatches)
      : expect_(expect),
        run_(run),
        scenario_(*run.last_step.scenario),
        tensors_(scenario_.path, read),
        mismatches_(mismatches) {}

  absl::Status CompareAll() {
    RETURN_IF_ERROR(ReadTolerance("rtol", tolerance_.rtol));
    RETURN_IF_ERROR(ReadTolerance("atol", tolerance_.atol));
    for (const auto& [key, got] : {std::pair("padding_map", PaddingMapTensor(run_.last_step)),
                                   std::pair("real_sizes", RealSizesTensor(run_.last_step)),
                                   std::pair("compilations", IntTensor({}, {run_.compilations}))}) {
      if (const auto want = expect_.Find(key))
        RETURN_IF_ERROR(Compare(*want, {"expect", key}, got));
    }
    RETURN_IF_ERROR(ForEachMember("padded_shapes", scenario_.inputs, &RunComparison::CompareShape));
    RETURN_IF_ERROR(ForEachMember("outputs", scenario_.outputs, &RunComparison::CompareOutput));
    return ForEachMember("collected", scenario_.outputs, &RunComparison::CompareCollected);
  }

 private:
  using Comparer = absl::Status (RunComparison::*)(const Json&, const JsonPath&, int);

  absl::Status ReadTolerance(absl::string_view key, double& value) const {
    const std::optional<Json> member = expect_.Find(key);
    if (!member) return absl::OkStatus();
    ASSIGN_OR_RETURN(value, member->AsDouble());
    return value >= 0 ? absl::OkStatus() : member->Expected("a number that is not negative");
  }

  template <class Named>
  absl::Status ForEachMember(const std::string& key, const std::vector<Named>& known,
                             Comparer compare) {
    const std::optional<Json> object = expect_.Find(key);
    if (!object) return absl::OkStatus();
    std::vector<std::string> names(known.size());
    std::ranges::transform(known, names.begin(), &Named::name);
    if (const absl::Status keys = object->CheckKeys(names); !keys.ok()) {
      return Invalid(keys.message(), " (the keys are the names in the scenario's '",
                     std::is_same_v<Named, Input> ? "inputs" : "outputs", "')");
    }
    for (int i = 0; i < std::ssize(names); ++i) {
      const std::optional<Json> want = object->Find(names[i]);
      if (want) RETURN_IF_ERROR((this->*compare)(*want, {"expect", key, names[i]}, i));
    }
    return absl::OkStatus();
  }

  absl::Status CompareShape(const Json& want, const JsonPath& path, int input) {
    const Shape& padded = run_.last_step.padded[input];
    return Compare(want, path, IntTensor({padded.rank()}, padded.dims));
  }

  absl::Status CompareCollected(const Json& want, const JsonPath& path, int output) {
    if (!run_.collected.contains(output)) return want.Error("this output has no 'collect'");
    return Compare(want, path, run_.collected.at(output));
  }

  absl::Status CompareOutput(const Json& want, const JsonPath& path, int output) {
    if (!want.is_object()) return want.Expected(R"({"value": ...} or {"per_replica": [...]})");
    RETURN_IF_ERROR(want.CheckKeys({"value", "per_replica"}));
    const std::optional<Json> value = want.Find("value");
    if (value.has_value() == want.Find("per_replica").has_value()) {
      return want.Error("give either 'value' or 'per_replica'");
    }
    if (value) return CompareCommon(*value, path, run_.outputs[output]);
    ASSIGN_OR_RETURN(const Json list, want.Get("per_replica"));
    ASSIGN_OR_RETURN(const std::vector<Json> items, list.Items());
    JsonPath inner = path;
    inner.emplace_back("per_replica");
    if (std::ssize(items) != scenario_.replicas) {
      Note(list.path(), {absl::StrCat("is for ", Plural(std::ssize(items), "replica"),
                                      ", but there are ", scenario_.replicas),
                         ListOfReplicas(run_.outputs[output], inner)});
      return absl::OkStatus();
    }
    inner.emplace_back();
    for (int64_t replica = 0; replica < scenario_.replicas; ++replica) {
      inner.back() = absl::StrCat(replica);
      RETURN_IF_ERROR(Compare(items[replica], inner, run_.outputs[output].on(replica)));
    }
    return absl::OkStatus();
  }

  absl::Status CompareCommon(const Json& json, const JsonPath& path, const PerReplica& got) {
    JsonPath inner = path;
    inner.emplace_back("value");
    ASSIGN_OR_RETURN(const ExpectedTensor want,
                     ExpectedTensor::Read(json, inner, got.on(0).type(), tensors_));
    for (size_t replica = 0; replica < got.tensors.size(); ++replica) {
      std::optional<Mismatch> mismatch = want.Compare(got.tensors[replica], tolerance_);
      if (!mismatch) continue;
      if (SameOnAllReplicas(got)) {
        Note(json.path(), *std::move(mismatch));
        break;
      }
      if (!mismatch->update.empty()) {
        mismatch->update = ListOfReplicas(got, path, "{\"per_replica\": ", "}");
      }
      Note(absl::StrCat(json.path(), " on replica ", replica), *std::move(mismatch));
      break;
    }
    return absl::OkStatus();
  }

  absl::Status Compare(const Json& json, const JsonPath& path, const Tensor& got) {
    ASSIGN_OR_RETURN(const ExpectedTensor want,
                     ExpectedTensor::Read(json, path, got.type(), tensors_));
    if (auto mismatch = want.Compare(got, tolerance_)) Note(json.path(), *std::move(mismatch));
    return absl::OkStatus();
  }

  // Puts the list of every replica's tensor at `path`, between `before` and `after`.
  JsonEdits ListOfReplicas(const PerReplica& got, const JsonPath& path,
                           absl::string_view before = "", absl::string_view after = "") const {
    if (!FitsInText(got.tensors, got.shared() ? scenario_.replicas : 1)) return {};
    JsonWriter json;
    json.BeginList();
    for (int64_t replica = 0; replica < scenario_.replicas; ++replica) json.Nested(got.on(replica));
    return {{path, absl::StrCat(before, json.EndList().text(), after)}};
  }

  void Note(absl::string_view place, Mismatch mismatch) {
    mismatch.message =
        absl::StrCat(place, " ", mismatch.message, " (", scenario_.precision(), " precision)");
    mismatches_.push_back(std::move(mismatch));
  }

  const Json& expect_;
  const RunResult& run_;
  const Scenario& scenario_;
  TensorReader tensors_;
  Tolerance tolerance_{.rtol = 1e-5, .atol = 1e-6};
  std::vector<Mismatch>& mismatches_;
};

// What the commands that `expect` asks about have found.
struct Observed {
  std::optional<RunResult> run;
  std::optional<bool> fits;
  std::optional<CheckResult> check;
};

bool NeedsRun(const Json& expect) {
  const auto has = [&](const char* key) { return expect.Find(key).has_value(); };
  constexpr std::array kKeys = {"padding_map", "real_sizes",   "padded_shapes",
                                "outputs",     "compilations", "collected"};
  return std::ranges::any_of(kKeys, has) || (!has("fits") && !has("verdict"));
}

absl::StatusOr<Observed> Observe(const Scenario& scenario, const Json& expect,
                                 const PodOptions& pod) {
  Observed observed;
  if (NeedsRun(expect)) {
    ASSIGN_OR_RETURN(observed.run, Simulation(scenario, pod).RunAll());
  }
  if (expect.Find("fits")) {
    ASSIGN_OR_RETURN(const ScenarioEstimate estimate, EstimateScenario(scenario, pod));
    observed.fits = estimate.fits();
  }
  if (expect.Find("verdict")) {
    ASSIGN_OR_RETURN(observed.check, Check(scenario, pod, {}));
  }
  return observed;
}

absl::Status CompareVerdict(const Json& want, const CheckResult& check,
                            std::vector<Mismatch>& mismatches) {
  const std::vector<std::string> verdicts = {"clean", "fragile", "leak"};
  ASSIGN_OR_RETURN(const int choice, want.AsChoice(verdicts));
  if (check.verdict() == verdicts[choice]) return absl::OkStatus();
  Mismatch mismatch{
      absl::StrCat("expect.verdict is ", check.verdict(), ", expected ", verdicts[choice])};
  for (const Finding& finding : check.findings)
    absl::StrAppend(&mismatch.message, "\n", finding.Summary());
  if (check.verdict() != "leak") {
    mismatch.update[{"expect", "verdict"}] = JsonWriter().String(check.verdict()).Take();
  }
  mismatches.push_back(std::move(mismatch));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Mismatch>> CompareObserved(const Json& expect, const Observed& observed,
                                                      const ReadOptions& read) {
  std::vector<Mismatch> mismatches;
  if (observed.run) {
    RETURN_IF_ERROR(RunComparison(expect, *observed.run, read, mismatches).CompareAll());
  }
  if (const std::optional<Json> fits = expect.Find("fits")) {
    ASSIGN_OR_RETURN(const bool want, fits->AsBool());
    const std::string got = JsonWriter().Bool(!want).Take();
    if (observed.fits != want)
      mismatches.push_back({"expect.fits is " + got, {{{"expect", "fits"}, got}}});
  }
  if (const std::optional<Json> verdict = expect.Find("verdict"); verdict && observed.check) {
    RETURN_IF_ERROR(CompareVerdict(*verdict, *observed.check, mismatches));
  }
  return mismatches;
}

absl::StatusOr<std::vector<Mismatch>> CompareError(const Json& words, const absl::Status& status,
                                                   const std::string& path) {
  ASSIGN_OR_RETURN(const std::vector<std::string> wanted, At(path, words.AsStrings()));
  if (status.ok()) return std::vector<Mismatch>{{"expect.error: there was no error"}};
  // A word must not pass because it happens to be in the scenario's own path.
  const std::string message = absl::AsciiStrToLower(
      absl::StrReplaceAll(status.message(), {{path + ": ", ""}, {PathBeside(path, ""), ""}}));
  std::vector<Mismatch> mismatches;
  for (const std::string& word : wanted) {
    const bool is_file_name = word == std::filesystem::path(path).filename();
    if (is_file_name || absl::StrContains(message, absl::AsciiStrToLower(word))) continue;
    mismatches.push_back(
        {absl::StrCat("expect.error: ", Quoted(word), " is not in: ", status.message())});
  }
  return mismatches;
}

}  // namespace

absl::StatusOr<std::vector<Mismatch>> FindMismatches(const Json& root, const std::string& path,
                                                     const ReadOptions& read,
                                                     const PodOptions& pod) {
  ASSIGN_OR_RETURN(const Json expect, At(path, root.Get("expect")));
  ReadOptions reading = read;
  reading.shapes_only = !NeedsRun(expect) && !expect.Find("verdict");
  const absl::StatusOr<Scenario> scenario = ReadScenario(root, path, reading);
  if (absl::IsAlreadyExists(scenario.status())) return scenario.status();
  const absl::StatusOr<Observed> observed =
      scenario.ok() ? Observe(*scenario, expect, pod) : scenario.status();
  if (const std::optional<Json> words = expect.Find("error")) {
    return CompareError(*words, observed.status(), path);
  }
  RETURN_IF_ERROR(scenario.status());
  if (absl::IsResourceExhausted(observed.status())) return observed.status();
  if (!observed.ok()) return std::vector<Mismatch>{{std::string(observed.status().message())}};
  return At(path, CompareObserved(expect, *observed, read));
}

}  // namespace tpusim
