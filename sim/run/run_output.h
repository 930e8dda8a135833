// A run for people.
#pragma once

#include "sim/run/simulation.h"
#include "sim/run/step_record.h"
#include "sim/text/terminal.h"

namespace tpusim {

// `elements` are those of all steps.
void PrintSummary(const Scenario& scenario, const RunResult& run, StepSpec::Elements elements,
                  Terminal& terminal);

// The first elements on the first replicas.
void PrintOutputs(const Scenario& scenario, const std::vector<int>& selected,
                  const Outputs& outputs, const std::map<int, Tensor>& collected,
                  Terminal& terminal);

// The padding map of one step. Fixed inputs are listed only where a step compiles.
void PrintStep(const StepRecord& step, Terminal& terminal);

}  // namespace tpusim
