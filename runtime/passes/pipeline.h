// Takes a program from text to what the planner needs. pipeline.cc has the list of passes.
#pragma once

#include <functional>

#include "ops/ir/module.h"

namespace tpusim {

struct CompileOptions {
  // As on a TPU, dot and convolution round f32 operands to bf16 unless the instruction asks for
  // more.
  bool round_products = true;

  // Products get their operands in bf16 or as bytes where those fit, even if the product is small
  // or the processor has no instructions for them. This is for tests.
  bool keep_narrow_operands = false;

  // Sees the module after each pass.
  std::function<void(absl::string_view pass, const Module& module)> observe;
};

// Whether a Pallas kernel gives way to its interpreted body, or stays one op as on a TPU.
enum class Inlining : bool { kAll, kAsOnTpu };

// What passes know besides the module.
struct PassContext {
  int64_t replicas = 1;
  CompileOptions options;
  std::vector<bool> shared_parameters;  // Which are equal on all replicas. Only for kSpecialize.
  Inlining inlining = Inlining::kAll;
};

// The passes run in these groups, in this order.
enum class Stage : uint8_t {
  kImport,      // Gives the program its signature.
  kOrder,       // Ties side effects to the results, before dead code is dropped.
  kInline,      // Leaves the ops that a TPU would run.
  kExpand,      // Leaves the ops that the host has kernels for.
  kSpecialize,  // For one choice of which arguments the replicas share.
};

absl::StatusOr<Module> RunPasses(Stage stage, Module module, const PassContext& context);

// In the order in which they run.
std::vector<std::string> PassNames();

// Parses HLO text and runs kImport. Where the entry only wraps a shard_map or a pmap, the result is
// one replica's program, with parameters at their local shapes. An error starts with "line:column:
// ".
absl::StatusOr<Module> ImportHlo(absl::string_view text, bool shapes_only = false);

// Runs kInline, which gives the program as `replicas` cores see it, with nothing optimised yet.
// `estimate` and `check` start from this.
//  - Calls and fusions are inlined, so only while, conditional and reducers call anything.
//  - Every bounded dimension is marked, and operands that must agree have been cut or stretched.
//  - A select's condition and a clamp's limits have the result's shape.
//  - Groups list core numbers (`global_ids`), and replica-id and partition-id come from core-id.
//  - Batch norm is spelled out, and so are the custom calls that plain HLO can say.
// Dead instructions may stay; see Computation::Live.
absl::StatusOr<ComputationPtr> InlineModule(const Module& module, int64_t replicas,
                                            Inlining inlining = Inlining::kAll);

}  // namespace tpusim
