// The compiler's work as text, for those who change it.
#pragma once

#include "runtime/passes/pipeline.h"

namespace tpusim {

// What `Dump` takes: the passes in their order, and then "plan".
std::vector<std::string> DumpPoints();

// The module as HLO text after the named pass, or the plan with a line for each thunk.
absl::StatusOr<std::string> Dump(absl::string_view point, const Module& module,
                                 PassContext context);

}  // namespace tpusim
