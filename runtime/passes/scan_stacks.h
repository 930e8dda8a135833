#pragma once

#include "ops/builder/builder.h"

namespace tpusim {

// A scan collects its results in stacks that start as zeros, and overwrites one row in each
// iteration. Gives the loop's operands with bare memory in place of each stack whose rows are all
// written and never read.
Values LeaveStacksUnfilled(const Instruction& loop, Values operands, Builder& b);

}  // namespace tpusim
