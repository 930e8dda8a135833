// tpusim._native: the functions behind the commands, on data that is in memory.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <iostream>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "ops/base/text.h"
#include "ops/import/hlo/parser.h"
#include "python/native/bridge.h"
#include "sim/buckets/buckets_output.h"
#include "sim/buckets/lengths.h"
#include "sim/check/check_output.h"
#include "sim/estimate/estimate_output.h"
#include "sim/formats/npy.h"
#include "sim/report/padding_report.h"
#include "sim/run/collector.h"
#include "sim/run/run_output.h"
#include "sim/scenario/input_reader.h"

namespace tpusim::python {
namespace {

namespace nb = nanobind;

using Array = std::pair<nb::object, std::string>;  // With NumPy's name for its type.

Tensor Borrow(const Array& array) {
  return python::Borrow(array.first, ValueOrThrow(ParseType(array.second)));
}

absl::StatusOr<std::string> ConvertStableHlo(absl::string_view module, bool partition) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object convert = nb::module_::import_("tpusim.jax._stablehlo").attr("to_hlo");
    return nb::cast<std::string>(convert(nb::bytes(module.data(), module.size()), partition));
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_ImportError)) return Invalid(kStableHloAdvice);
    return Invalid(nb::str(error.value()).c_str());
  }
}

// The flags that all commands share.
struct Settings {
  ReadOptions read;
  PodOptions pod;
  nb::object host;

  Settings(const std::optional<std::string>& tpu, std::optional<int64_t> replicas,
           const std::optional<std::string>& precision, std::optional<int64_t> steps,
           std::optional<int64_t> threads, std::optional<int64_t> max_memory,
           std::optional<int64_t> max_iterations)
      : read{tpu.value_or(""), precision.value_or(""), replicas, steps} {
    if (threads > kMaxThreads) throw Error(absl::StrCat("threads must be at most ", kMaxThreads));
    pod.threads = static_cast<int>(threads.value_or(0));
    pod.max_memory = read.max_memory = max_memory ? *max_memory : DefaultMaxMemory();
    pod.max_iterations = max_iterations.value_or(pod.max_iterations);
    read.convert_stablehlo = ConvertStableHlo;
  }

  void SetHost(const nb::object& given) { pod.host_callback = AsHostCallback(host = given); }

  // Gives `job` the pod's options, and lets Ctrl-C stop it.
  template <class Job>
  auto Run(const Job& job) const {
    decltype(job(pod)) result;
    RunInterruptibly([&](const std::atomic<bool>& cancelled) {
      PodOptions options = pod;
      options.cancelled = &cancelled;
      result = job(options);
      return result.status();
    });
    return *std::move(result);
  }
};

// One result in the three forms that the commands give.
struct Rendered {
  std::string json;
  std::string text;
  std::string html;
};

template <class Print>
std::string Printed(const Print& print) {
  std::ostringstream text;
  Terminal terminal(text, text, {});
  print(terminal);
  return text.str();
}

HloFile ParseProgram(const std::string& path, const std::string& text, bool shapes_only) {
  const nb::gil_scoped_release others_may_run;
  return {path, ValueOrThrow(ParseHlo(text, path, {.shapes_only = shapes_only}))};
}

Scenario MakeScenario(const std::string& path, const std::optional<std::string>& text,
                      const std::map<std::string, Array>& arrays,
                      std::map<std::string, HloFile> parsed, bool shapes_only,
                      const Settings& settings) {
  ReadOptions read = settings.read;
  read.shapes_only = shapes_only;
  for (const auto& [name, array] : arrays) read.tensors[name] = Borrow(array);
  read.parsed = std::move(parsed);
  return settings.Run([&](const PodOptions&) -> absl::StatusOr<Scenario> {
    if (!text) return LoadScenario(path, read);
    ASSIGN_OR_RETURN(const Json root, At(path, Json::Parse(*text)));
    return ReadScenario(root, path, read);
  });
}

// For each compilation, the padded shape of each input.
std::vector<std::vector<Ints>> PaddedShapes(const Scenario& scenario, const Settings& settings) {
  return settings.Run([&](const PodOptions& pod) -> absl::StatusOr<std::vector<std::vector<Ints>>> {
    std::vector<std::vector<Ints>> compilations;
    RETURN_IF_ERROR(Simulation(scenario, pod).ForEachSpec([&](const StepSpec& spec) {
      if (spec.cache_hit) return absl::OkStatus();
      std::vector<Ints>& shapes = compilations.emplace_back();
      for (const Shape& shape : spec.padded)
        shapes.emplace_back(shape.dims.begin(), shape.dims.end());
      return absl::OkStatus();
    }));
    return compilations;
  });
}

// By name, the sizes of the dimensions on each replica and in each row, without repeats.
std::vector<std::map<std::string, int64_t>> RealSizesOf(const Scenario& scenario,
                                                        const Settings& settings, bool last_step) {
  const std::set<Ints> distinct = settings.Run(
      [&](const PodOptions& pod) { return DistinctRealSizes(scenario, pod, last_step); });
  std::vector<std::map<std::string, int64_t>> named;
  for (const Ints& sizes : distinct) {
    auto& entry = named.emplace_back();
    for (size_t i = 0; i < sizes.size(); ++i) entry[scenario.dimensions[i].name] = sizes[i];
  }
  return named;
}

nb::dict Run(const Scenario& scenario, const Settings& settings) {
  const std::vector<int> selected = ValueOrThrow(scenario.SelectOutputs({}));
  StepSpec::Elements elements;
  const RunResult run = settings.Run([&](const PodOptions& pod) {
    return Simulation(scenario, pod).RunAll([&](const StepSpec& spec, const Outputs&) {
      elements += spec.elements();
      return absl::OkStatus();
    });
  });
  nb::dict outputs;
  nb::dict collected;
  for (int i : selected) {
    const PerReplica& value = run.outputs[i];
    nb::list tensors;
    for (const Tensor& tensor :
         absl::MakeSpan(value.tensors).first(SameOnAllReplicas(value) ? 1 : value.tensors.size())) {
      tensors.append(Lend(tensor));
    }
    const nb::object name = nb::cast(scenario.outputs[i].name);
    outputs[name] = tensors;
    if (run.collected.contains(i)) collected[name] = Lend(run.collected.at(i));
  }
  nb::dict result;
  result["outputs"] = outputs;
  result["collected"] = collected;
  result["compilations"] = run.compilations;
  result["waste"] = elements.waste();
  result["text"] = Printed([&](Terminal& terminal) {
    PrintSummary(scenario, run, elements, terminal);
    terminal.Line();
    PrintOutputs(scenario, selected, run.outputs, run.collected, terminal);
  });
  return result;
}

// The page that `fill` makes, which may pad the scenario's steps.
template <class Fill>
std::string Page(absl::string_view command, const Scenario& scenario, const Settings& settings,
                 const Fill& fill) {
  return settings.Run([&](const PodOptions& pod) -> absl::StatusOr<std::string> {
    Report report(command, scenario.path);
    RETURN_IF_ERROR(fill(scenario, pod, report));
    return report.Html();
  });
}

std::string PaddingPage(const Scenario& scenario, const Settings& settings) {
  return Page("run", scenario, settings, AddPlannedPadding);
}

// With what kept tests from running in full, by test, where the scenario's set-up is the cause.
std::pair<Rendered, std::map<std::string, std::string>> CheckScenario(
    const Scenario& scenario, const Settings& settings, std::optional<double> rtol,
    std::optional<double> atol, std::vector<std::string> select, bool of_function,
    bool shows_progress) {
  const Tolerance usual;
  Terminal screen(std::cerr, std::cerr, {.progress = shows_progress});
  const absl::Cleanup clear_bar = [&] { screen.ClearProgress(); };
  const CheckOptions options{.tolerance = {rtol.value_or(usual.rtol), atol.value_or(usual.atol)},
                             .select = std::move(select),
                             .interface = of_function ? Interface::kPython : Interface::kScenario,
                             .progress = std::bind_front(&Terminal::Progress, &screen)};
  const CheckResult result =
      settings.Run([&](const PodOptions& pod) { return Check(scenario, pod, options); });
  std::map<std::string, std::string> gaps;
  for (const auto& [test, reason] : result.skipped) {
    if (!result.inapplicable.contains(test)) gaps.emplace(TestName(test), reason);
  }
  for (const auto& [test, left_out] : result.left_out) {
    gaps[std::string(TestName(test))] =
        absl::StrCat("it left out ", Quoted(left_out.outputs[0]), ": ", left_out.reason);
  }
  const std::string page =
      Page("check", scenario, settings, std::bind_front(AddCheck, std::cref(result)));
  const auto print = [&](Terminal& terminal) { PrintCheck(result, scenario, terminal); };
  return {{CheckJson(result, scenario), Printed(print), page}, gaps};
}

// By name, the sizes of the dimensions at which each example has no padding.
std::vector<std::map<std::string, int64_t>> UnpaddedSizesOf(const Scenario& scenario,
                                                            const Settings& settings) {
  std::vector<std::map<std::string, int64_t>> named;
  for (const auto& sizes :
       settings.Run([&](const PodOptions& pod) { return UnpaddedSizes(scenario, pod); })) {
    auto& entry = named.emplace_back();
    for (const auto& [dimension, size] : sizes) entry[scenario.dimensions[dimension].name] = size;
  }
  return named;
}

Rendered Render(const ScenarioEstimate& predicted, const std::string& subject) {
  Report report("estimate", subject);
  AddEstimate(predicted, report);
  return {EstimateJson(predicted),
          Printed([&](Terminal& terminal) { PrintEstimate(predicted, terminal); }), report.Html()};
}

Rendered EstimateScenario(const Scenario& scenario, const Settings& settings) {
  return Render(
      settings.Run([&](const PodOptions& pod) { return EstimateScenario(scenario, pod); }),
      scenario.path);
}

Rendered EstimateHlo(const std::string& path, const HloFile* parsed, const Settings& settings) {
  const auto predicted = [&](const PodOptions& pod) -> absl::StatusOr<ScenarioEstimate> {
    return parsed ? At(path, EstimateHlo(parsed->module, settings.read))
                  : EstimateFile(path, settings.read, pod);
  };
  return Render(settings.Run(predicted), path);
}

Rendered Buckets(nb::handle source, const std::string& column, int64_t count, int64_t multiple_of,
                 std::optional<int64_t> max, std::optional<int64_t> batch, bool quadratic,
                 const Settings& settings) {
  Lengths lengths;
  std::string path = "lengths";
  if (nb::try_cast(source, path)) {
    lengths = settings.Run(
        [&](const PodOptions& pod) { return LoadLengths(path, column, settings.read, pod); });
  } else {
    const Tensor values = python::Borrow(source, DType::kS64);
    lengths.values.assign(values.data<int64_t>(), values.data<int64_t>() + values.elements());
  }
  const BucketOptions options{count, multiple_of, max, batch,
                              quadratic ? LengthCost::kQuadratic : LengthCost::kLinear};
  const BucketPlan plan =
      settings.Run([&](const PodOptions&) { return PlanBuckets(lengths, options); });
  Report report("buckets", path);
  AddBuckets(plan, lengths.values, report);
  return {BucketsJson(plan), Printed([&](Terminal& terminal) { PrintBuckets(plan, terminal); }),
          report.Html()};
}

absl::StatusOr<Shape> PaddedShape(const Tensors& parts,
                                  const std::map<int, std::string>& policies) {
  Shape shape = parts[0].shape();
  for (size_t i = 1; i < parts.size(); ++i) {
    REQUIRE(parts[i].rank() == shape.rank(), "array ", i, " has rank ", parts[i].rank(),
            ", but array 0 has rank ", shape.rank());
    shape.Cover(parts[i].shape());
  }
  for (int d = 0; d < shape.rank(); ++d) {
    PadPolicy policy;
    if (policies.contains(d)) {
      ASSIGN_OR_RETURN(const Json json, Json::Parse(policies.at(d)));
      ASSIGN_OR_RETURN(policy, At("pad_to", ReadPadPolicy(json)));
    } else if (!shape.bounded(d)) {
      continue;
    }
    ASSIGN_OR_RETURN(shape.dims[d], At(absl::StrCat("axis ", d), policy.PaddedSize(shape.dims[d])));
  }
  const Shape stack(shape.type, Join({{std::ssize(parts)}, shape.dims}));
  RETURN_IF_ERROR(stack.Validate());
  static const int64_t limit = DefaultMaxMemory();
  REQUIRE(stack.bytes() <= limit, "the padded ", stack.ToString(), " would take ",
          ByteText(static_cast<double>(stack.bytes())), ", above the limit of ",
          ByteText(static_cast<double>(limit)));
  return shape;
}

// Gives the stack, and the real shapes as rows of an s32 matrix. `policies` are JSON, by axis.
nb::tuple Pad(const nb::list& arrays, const Array& pad_value,
              const std::map<int, std::string>& policies) {
  const Tensor value = Borrow(pad_value);
  Tensors parts;
  parts.reserve(arrays.size());
  for (nb::handle array : arrays) parts.push_back(python::Borrow(array, value.type()));
  if (parts.empty() || value.rank() != 0)
    throw Error("pad takes some arrays and a scalar pad_value");
  const Shape shape = ValueOrThrow(PaddedShape(parts, policies));
  const Tensor sizes(Shape(DType::kS32, {std::ssize(parts), shape.rank()}));
  for (size_t i = 0; i < parts.size(); ++i) {
    std::ranges::copy(parts[i].dims(), sizes.data<int32_t>() + i * shape.rank());
  }
  Tensor stack;
  {
    const nb::gil_scoped_release others_may_run;
    thread_local Worker worker;  // A loop over batches gets the memory of the one that it dropped.
    stack = PadAndStack(parts, shape.dims, value, worker);
  }
  return nb::make_tuple(Lend(stack), Lend(sizes));
}

}  // namespace

NB_MODULE(_native, module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // JAX's caches hold programs until the process ends.
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  const nb::exception<Deadlock> deadlock(module, "Deadlock", error);

  using OptionalInt = std::optional<int64_t>;
  using OptionalText = const std::optional<std::string>&;
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<OptionalText, OptionalInt, OptionalText, OptionalInt, OptionalInt, OptionalInt,
                    OptionalInt>(),
           "tpu"_a = nb::none(), "replicas"_a = nb::none(), "precision"_a = nb::none(),
           "steps"_a = nb::none(), "threads"_a = nb::none(), "max_memory"_a = nb::none(),
           "max_iterations"_a = nb::none())
      .def("set_host", &Settings::SetHost);
  const nb::class_<HloFile> hlo(module, "Hlo");
  nb::class_<Rendered>(module, "Rendered")
      .def_ro("json", &Rendered::json)
      .def_ro("text", &Rendered::text)
      .def_ro("html", &Rendered::html);
  nb::class_<Scenario>(module, "Scenario").def_ro("replicas", &Scenario::replicas);

  module.def("is_stablehlo", [](const nb::bytes& program) {
    return IsStableHlo({program.c_str(), program.size()});
  });
  module.def("parse_hlo", ParseProgram);
  module.def("read", MakeScenario, "path"_a, "text"_a.none(), "arrays"_a, "parsed"_a,
             "shapes_only"_a, "settings"_a);
  module.def("padded_shapes", PaddedShapes);
  module.def("real_sizes", &RealSizesOf);
  module.def("run", Run);
  module.def("padding_page", PaddingPage);
  module.def("check", CheckScenario, "scenario"_a, "settings"_a, "rtol"_a.none(), "atol"_a.none(),
             "select"_a, "of_function"_a, "shows_progress"_a);
  module.def("unpadded_sizes", UnpaddedSizesOf);
  module.def("estimate", EstimateScenario);
  module.def("estimate_hlo", EstimateHlo, "path"_a, "parsed"_a.none(), "settings"_a);
  module.def("buckets", Buckets, "source"_a, "column"_a, "count"_a, "multiple_of"_a, "max"_a.none(),
             "batch"_a.none(), "quadratic"_a, "settings"_a);
  module.def("pad", Pad);
  module.def("write_text", [](const std::string& path, const std::string& text) {
    ThrowIfError(WriteFile(path, text));
  });
  module.def("write_array", [](const std::string& path, const Array& array) {
    ThrowIfError(WriteNpy(path, Borrow(array)));
  });
}

}  // namespace tpusim::python
