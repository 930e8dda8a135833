// Each pass, in a file of its own. pipeline.cc names them and puts them in order.
#pragma once

#include "runtime/passes/pipeline.h"

namespace tpusim {

using Pass = absl::Status(Module& module, const PassContext& context);

// JAX lowers shard_map and pmap to an entry on whole arrays, around a call on local ones. This
// makes the entry one replica's program: its parameters and results are the local arrays.
Pass LocalizeShardMap;

// Chains the host callbacks by a token, which becomes the entry's last result.
Pass OrderCallbacks;

// Inlines calls and fusions, marks bounded dimensions, and spells out groups.
Pass InlineCalls;

// Replaces the custom calls that plain HLO can say, and drops annotations.
Pass ExpandCustomCalls;

// The three batch-norm ops in plain arithmetic.
Pass ExpandBatchNorm;

// ragged-all-to-all and the rarer forms of ragged-dot, whose sizes are data, in ops of fixed sizes.
Pass ExpandRaggedOps;

// Gives `rng` its state as a value. The program gets a last parameter, a u64 key.
Pass ExpandStatefulRng;

// Computes on the real and imaginary parts of complex numbers, as two arrays.
Pass SplitComplexNumbers;

// Windows and scans that add or multiply narrow floats do so in f32, and so does triangular-solve.
Pass WidenNarrowFloats;

// Writes a product at `high` precision as the three that a TPU makes in bf16.
Pass SplitHighPrecision;

// Drops dead code and repeats, collapses views, and brings reductions into the forms that loops
// run. The passes after it keep the program simplified.
Pass Simplify;

// Applies the TPU's precision to dots and convolutions, and gives their operands the kernel's type.
Pass ExpandProducts;

// Turns a long scan into scans of blocks.
Pass ExpandLongScans;

// Broadcasts and reduces along a short last dimension on a small array.
Pass LengthenShortRows;

// Gives a loop bare memory in place of the zeros that it is sure to overwrite.
Pass LeaveStacksUnfilled;

// Lays out the right operand of a dot for the matrix kernel, where it is the same on all replicas
// or in every iteration of a loop. What follows sees to it that this is then done once.
Pass PackReusedOperands;

// Moves what a loop would compute in every iteration in front of it.
Pass HoistLoopInvariants;

// Computes what a scan makes of its inputs alone for all iterations at once.
Pass BatchIterations;

}  // namespace tpusim
