// Which transfers XLA can hide beyond what their dependencies allow.
#pragma once

#include "sim/estimate/fusion.h"
#include "sim/estimate/timeline.h"

namespace tpusim {

// In all three, `tasks` has one for each of `ops`, which are in an order in which they can run.

// Fills `after`.
void AddDependencies(const Computation& computation, absl::Span<const FusedOp> ops,
                     std::vector<TimelineTask>& tasks);

// Collective matmul: a product works on each shard of a gathered operand as it arrives, and sends
// each shard of a scattered result as it is done. Fills `head` and `tail`.
void DecomposeCollectives(absl::Span<const FusedOp> ops, const Chip& chip, int64_t replicas,
                          std::vector<TimelineTask>& tasks);

// In the body of a scan, the next layer's weights can be fetched an iteration early, and this
// layer's gradients and residuals sent off an iteration late. Fills `is_pipelined`.
void PipelineTransfers(const Computation& body, absl::Span<const FusedOp> ops,
                       std::vector<TimelineTask>& tasks);

}  // namespace tpusim
