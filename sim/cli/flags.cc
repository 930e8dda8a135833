#include "sim/cli/flags.h"

#include <CLI/CLI.hpp>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

// `read` gives the text for CLI11 to store.
CLI::Validator Reading(std::function<absl::StatusOr<std::string>(const std::string&)> read) {
  const auto transform = [read = std::move(read)](std::string& text) {
    const absl::StatusOr<std::string> value = read(text);
    text = value.value_or(text);
    return std::string(value.status().message());
  };
  return {transform, ""};
}

// CLI11 would take 010 for 8, and refuse 1e6.
CLI::Validator Count(int64_t max) {
  return Reading([max](const std::string& text) -> absl::StatusOr<std::string> {
    const Number number = ParseNumber(text).value_or(0.0);
    const double value = ToDouble(number);
    REQUIRE(value >= 1 && value == std::floor(value), Quoted(text),
            " is not a whole number above 0");
    REQUIRE(ToInt(number) <= max, text, " is above the limit of ", max);
    return absl::StrCat(ToInt(number));
  });
}

absl::StatusOr<std::string> ReadByteSize(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view digits = absl::StripSuffix(absl::StripSuffix(lower, "b"), "i");
  const size_t unit =
      digits.empty() ? std::string::npos : std::string("kmgtpe").find(digits.back());
  const int power = unit == std::string::npos ? 0 : static_cast<int>(unit) + 1;
  if (power > 0) digits.remove_suffix(1);
  const Number count = ParseNumber(absl::StripAsciiWhitespace(digits)).value_or(0.0);
  const double bytes = std::floor(std::ldexp(ToDouble(count), 10 * power));
  REQUIRE(bytes >= 1, Quoted(text), " is not a size such as 512MiB or 1.5GiB");
  return absl::StrCat(ToInt(bytes));
}

absl::StatusOr<std::string> ReadTolerance(const std::string& text) {
  const double value = ToDouble(ParseNumber(text).value_or(-1.0));
  REQUIRE(value >= 0 && std::isfinite(value), Quoted(text), " is not a number of 0 or more");
  return text;
}

// An unset variable in a script must not pass for a flag that was left out.
absl::StatusOr<std::string> ReadPath(const std::string& text) {
  REQUIRE(!text.empty(), "the path is empty");
  return text;
}

void AddDestination(CLI::App& app, const std::string& flag, std::string& path,
                    const std::string& kind, const std::string& help) {
  app.add_option(flag, path, help)->type_name(kind)->check(Reading(ReadPath));
}

constexpr const char* kLaunchExample = "tpusim launch --tpu v5e-8 -- python train.py";
constexpr const char* kOverrides = "Overrides and limits";

void AddScenarioFlags(CLI::App& app, Options& options) {
  app.add_flag("--json", options.json, "Print one JSON object");
  app.add_option("--replicas", options.read.replicas, "How many cores run the program")
      ->transform(Count(kMaxReplicas))
      ->group(kOverrides);
  app.add_option("--steps", options.read.steps, "How many times the program runs")
      ->transform(Count(kMaxSteps))
      ->group(kOverrides);
}

void AddSliceFlags(CLI::App& app, Options& options) {
  app.add_option("--tpu", options.read.tpu, "A slice such as v5e-16, or a file that describes one")
      ->type_name("SLICE")
      ->group(kOverrides);
  app.add_option("--precision", options.read.precision,
                 "default (products in bf16, as on a TPU) or highest (in f32)")
      ->check(CLI::IsMember({"default", "highest"}).description(""))
      ->type_name("NAME")
      ->group(kOverrides);
  app.add_option("--threads", options.pod.threads, "Host threads (default: one for each processor)")
      ->transform(Count(kMaxThreads))
      ->group(kOverrides);
  app.add_option("--max-memory", options.pod.max_memory,
                 "Limit on host memory, such as 4GiB (default: 80% of the machine's)")
      ->transform(Reading(ReadByteSize))
      ->type_name("SIZE")
      ->group(kOverrides);
  app.add_option("--max-iterations", options.pod.max_iterations,
                 "Limit on a replica's loop iterations in a step (default: 100 million)")
      ->transform(Count(Json::kMax))
      ->group(kOverrides);
}

void AddPath(CLI::App& app, Options& options, const std::string& name, const std::string& help) {
  app.add_option(name, options.path, help)->type_name("")->required();
}

void AddSelect(CLI::App& app, Options& options) {
  app.add_option("--select", options.select, "Only these outputs")
      ->option_text("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void AddReport(CLI::App& app, Options& options) {
  AddDestination(app, "--report", options.report, "FILE", "Write an HTML page");
}

void AddRunFlags(CLI::App& app, Options& options) {
  AddPath(app, options, "SCENARIO", "A scenario's JSON file");
  AddSelect(app, options);
  app.add_flag("--all-steps", options.all_steps, "Print every step's outputs, not only the last's");
  AddDestination(app, "--save", options.save, "DIR",
                 "Write the last step's outputs as NAME.REPLICA.npy");
  AddDestination(app, "--trace", options.trace, "FILE", "Write a trace for Perfetto");
  AddReport(app, options);
}

void AddTestFlags(CLI::App& app, Options& options) {
  app.add_option("PATH", options.paths, "Scenarios, or folders to search for them")
      ->type_name("")
      ->required();
  AddDestination(app, "--junit", options.junit, "FILE", "Write the results as JUnit XML");
  app.add_flag("--update", options.update, "Rewrite the expected values that fail");
}

void AddInspectFlags(CLI::App& app, Options& options) {
  AddPath(app, options, "FILE", "A scenario, or a trace from run --trace");
  app.add_flag("--hlo", options.hlo, "Print the program as HLO text");
  app.add_option("--after", options.after, "Print the program after a compiler pass, or the 'plan'")
      ->type_name("PASS");
}

void AddCheckFlags(CLI::App& app, Options& options) {
  AddPath(app, options, "SCENARIO", "A scenario's JSON file");
  AddSelect(app, options);
  app.add_flag("--strict", options.strict, "Fail on the verdict 'fragile' too");
  const CLI::Validator tolerance = Reading(ReadTolerance);
  app.add_option("--rtol", options.rtol, "Relative change to allow as rounding (default: 1e-5)")
      ->check(tolerance);
  app.add_option("--atol", options.atol, "Absolute change to allow as rounding (default: 1e-6)")
      ->check(tolerance);
  AddReport(app, options);
}

void AddEstimateFlags(CLI::App& app, Options& options) {
  CLI::Option* file =
      app.add_option("FILE", options.path, "A scenario, or HLO text")->type_name("");
  app.add_option("--shape", options.shape, "Size one buffer, such as 'f32[128,3]{1,0:T(8,128)}'")
      ->excludes(file);
  AddDestination(app, "--trace", options.trace, "FILE", "Write a trace for Perfetto");
  AddReport(app, options);
}

void AddBucketsFlags(CLI::App& app, Options& options) {
  AddPath(app, options, "FILE",
          "Lengths in a CSV file, a plain list or a .npy file, or a scenario");
  const CLI::Validator size = Count(kMaxDimension);
  app.add_option("--count", options.buckets.count, "How many buckets (default: 8)")
      ->transform(size);
  app.add_option("--column", options.column, "A table's column, or a scenario's dimension");
  app.add_option("--multiple-of", options.buckets.multiple_of,
                 "Make each bucket a multiple of this")
      ->transform(size);
  app.add_option("--max", options.buckets.max, "The size of the last bucket")->transform(size);
  app.add_option("--batch", options.buckets.batch,
                 "Consecutive lengths that are padded together (default: 1)")
      ->transform(size);
  const auto set_cost = [&](const std::string& name) {
    options.buckets.cost = name == "linear" ? LengthCost::kLinear : LengthCost::kQuadratic;
  };
  app.add_option_function<std::string>(
         "--cost", set_cost,
         "How cost grows with length: linear (default), or quadratic as in attention")
      ->check(CLI::IsMember({"linear", "quadratic"}).description(""))
      ->type_name("NAME");
  AddReport(app, options);
}

void AddLaunchFlags(CLI::App& app, Options& options) {
  app.add_flag("--dry-run", options.dry_run, "Give large arrays shapes and no values");
  AddDestination(app, "--summary", options.summary, "FILE", "Write the summary as JSON");
  AddDestination(app, "--trace", options.trace, "FILE", "Write a trace for Perfetto");
  AddReport(app, options);
  app.footer(absl::StrCat("The command comes last:  ", kLaunchExample,
                          "\nThe exit status is the command's."));
}

struct Command {
  const char* name;
  const char* summary;
  void (*add_flags)(CLI::App&, Options&);
  bool takes_scenarios = true;
};

// In the order of Invocation::Command.
constexpr std::array kCommands = {
    Command{"run", "Run a scenario and print its outputs", AddRunFlags},
    Command{"test", "Run scenarios against their 'expect'", AddTestFlags},
    Command{"inspect", "Show each step's padding map, waste and compilation", AddInspectFlags},
    Command{"check", "Find results that depend on padding", AddCheckFlags},
    Command{"estimate", "Predict memory and step time on the real slice", AddEstimateFlags},
    Command{"buckets", "Find the bucket sizes that waste least", AddBucketsFlags},
    Command{"launch", "Run an unchanged JAX program on a simulated slice", AddLaunchFlags, false},
};

// The first argument that looks like a flag and is none, with the nearest one that is.
absl::Status CheckFlagsExist(const CLI::App& command) {
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const std::string& extra : command.remaining()) {
    const std::string flag = extra.substr(0, extra.find('='));
    REQUIRE(!flag.starts_with("--") || flag == "--", command.get_name(), " has no flag ",
            Quoted(flag), Suggestion(flag, known));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Invocation> ParseFlags(std::vector<std::string> arguments, const Options& defaults) {
  Options options = defaults;
  CLI::App app("Runs ragged workloads on a simulated TPU pod.", "tpusim");
  app.set_version_flag("--version", "tpusim " TPUSIM_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("REQUIRED", "");
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    CLI::App& flags = *app.add_subcommand(command.name, command.summary)->group("Commands");
    command.add_flags(flags, options);
    AddSliceFlags(flags, options);
    if (command.takes_scenarios) AddScenarioFlags(flags, options);
    names.emplace_back(command.name);
  }
  app.footer(
      "Try:  tpusim run scenarios/padding_map.json\n"
      "      tpusim COMMAND --help\n"
      "Exit status: 0 fine; 1 a failed expectation, a finding or a deadlock; 2 bad input.");
  REQUIRE(!arguments.empty(), "give a command\n\n", app.help());
  if (arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const std::string name = arguments[0];
  const auto command = std::ranges::find(names, name);
  REQUIRE(command != names.end() || name.starts_with('-'), "there is no command ", Quoted(name),
          Suggestion(name, names));
  // CLI11 would split a word such as "[1,2]".
  const bool is_launch = name == "launch";
  if (const auto dashes = std::ranges::find(arguments, "--");
      is_launch && dashes != arguments.end()) {
    options.command.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  const auto check_command = [&]() -> absl::Status {
    REQUIRE(!is_launch || !options.command.empty(),
            "give the command after '--', as in: ", kLaunchExample);
    return absl::OkStatus();
  };
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {  // --help and --version.
    std::ostringstream text;
    app.exit(request, text, text);
    return Invocation{.text = text.str()};
  } catch (const CLI::Error& error) {
    REQUIRE(command != names.end(), "the command must come first; see 'tpusim --help'");
    RETURN_IF_ERROR(check_command());
    RETURN_IF_ERROR(CheckFlagsExist(*app.get_subcommand(name)));
    return Invalid(error.what(), "\nSee 'tpusim ", name, " --help'.");
  }
  REQUIRE(command != names.end(), "the command must come first");
  RETURN_IF_ERROR(check_command());
  return Invocation{static_cast<Invocation::Command>(command - names.begin()), std::move(options)};
}

}  // namespace tpusim
