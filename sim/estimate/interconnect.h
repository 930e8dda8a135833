#pragma once

#include "ops/ir/module.h"
#include "sim/estimate/target.h"
#include "sim/estimate/timeline.h"

namespace tpusim {

// A transfer between chips takes `latency + bytes * seconds_per_byte`.
struct Transfer {
  double latency = 0;
  double seconds_per_byte = 0;
  Units units = 0;
};

// The size of a collective's largest group, when `replicas` cores run the program.
int64_t GroupSize(const Instruction& collective, int64_t replicas);

// For the slowest group, with all groups using the links at once. The bytes are those of one
// core's operand, or for an all-gather of its result. An all-reduce is priced as its first half, a
// reduce-scatter.
// `target.devices` must be filled.
Transfer CollectiveTransfer(const Instruction& collective, const Target& target);

// The mesh that a program's collectives show: {{0,1,2,3},{4,5,6,7}} is the last axis of (2, 4).
// Axes that are only ever used together come out as one.
Ints MeshOfCollectives(const Computation& computation, int64_t replicas);

}  // namespace tpusim
