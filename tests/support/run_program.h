// Running programs in tests, and reading and comparing their values.
#pragma once

#include <string>

#include "ops/import/named/named_ops.h"
#include "runtime/exec/pod.h"
#include "tests/support/status_matchers.h"

namespace tpusim {

using ReplicaValues = std::vector<PerReplica>;

struct TestSettings {
  PodOptions pod = {.threads = 1};
  CompileOptions compile = {.round_products = false};
};

absl::StatusOr<ReplicaValues> RunOnPod(const Module& module, const ReplicaValues& arguments,
                                       const TestSettings& settings = {});

// The arguments of lowered named ops: the inputs, padded with NaN or with 1, and then their sizes.
ReplicaValues PadArguments(absl::Span<const NamedInput> inputs, const ReplicaValues& real);

// Reads "f32[2] {1, 2}" as a value that all replicas share, and "s32[] 1 | s32[] 2" as one for
// each.
PerReplica Literal(absl::string_view text);

// In `Literal`'s form, with "; " between values. What is equal on all replicas is written once.
std::string ValuesText(const ReplicaValues& values);

// Parses a whole module, or just the lines of its entry. Computations may come first, followed by
// "ENTRY:". The reducers `add`, `max` and `add_s32` are always there.
absl::StatusOr<Module> ParseSnippet(absl::string_view text);

// The results of a snippet on literals as `ValuesText`, or "error: " and the message.
std::string RunText(absl::string_view hlo, const std::vector<std::string>& arguments,
                    const TestSettings& settings = {});

// The same for one line on the parameters a, b, c and so on. `callees` ends in "ENTRY:".
std::string RunOp(const std::string& line, const std::vector<std::string>& arguments,
                  std::string callees = "", const TestSettings& settings = {});

// Equal shapes, and elements within `tolerance` times (1 + their size). NaN equals NaN.
testing::AssertionResult Agree(const ReplicaValues& got, const ReplicaValues& want,
                               double tolerance = 0);

testing::AssertionResult SameBits(const ReplicaValues& got, const ReplicaValues& want);

// A number from the environment, for running a seeded test for longer.
int64_t SettingOr(const char* variable, int64_t otherwise);

}  // namespace tpusim
