#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/buckets/buckets.h"
#include "sim/scenario/reader.h"
#include "sim/text/terminal.h"

namespace tpusim {

// The flags of all commands. An empty string is a flag that was not given.
struct Options {
  std::string path;
  std::vector<std::string> paths;  // test.
  bool json = false;
  ReadOptions read;  // --tpu, --replicas, --precision, --steps, --max-memory.
  PodOptions pod;    // --threads, --max-iterations, --max-memory.
  std::vector<std::string> select;

  // run.
  bool all_steps = false;
  std::string save;
  std::string trace;
  std::string report;

  // test.
  std::string junit;
  bool update = false;

  // inspect.
  bool hlo = false;
  std::string after;

  // check.
  bool strict = false;
  std::optional<double> rtol;
  std::optional<double> atol;

  // estimate.
  std::string shape;

  // buckets.
  std::string column;
  BucketOptions buckets;

  // launch, which also has a trace and a report.
  std::vector<std::string> command;
  bool dry_run = false;
  std::string summary;

  // Under MPI every process runs the command, and only the first writes files.
  bool writes_files = true;
};

// How a command that could do its job ended. Bad input is an error status instead.
// `launch` gives the exit status of what it ran, which may be any number.
enum class Outcome : uint8_t { kFine = 0, kFailed = 1 };

absl::StatusOr<Outcome> RunCommand(const Options& options, Terminal& terminal);
absl::StatusOr<Outcome> TestCommand(const Options& options, Terminal& terminal);
absl::StatusOr<Outcome> InspectCommand(const Options& options, Terminal& terminal);
absl::StatusOr<Outcome> CheckCommand(const Options& options, Terminal& terminal);
absl::StatusOr<Outcome> EstimateCommand(const Options& options, Terminal& terminal);
absl::StatusOr<Outcome> BucketsCommand(const Options& options, Terminal& terminal);
absl::StatusOr<Outcome> LaunchCommand(const Options& options, Terminal& terminal);

}  // namespace tpusim
