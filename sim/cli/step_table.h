#pragma once

#include "sim/run/step_record.h"
#include "sim/text/terminal.h"

namespace tpusim {

// The padding map of one step, for people. Fixed inputs are listed only where a step compiles.
void PrintStep(const StepRecord& step, Terminal& terminal);

}  // namespace tpusim
