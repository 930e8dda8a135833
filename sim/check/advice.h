#pragma once

#include "sim/check/finding.h"
#include "sim/scenario/scenario.h"

namespace tpusim {

// How to mend a finding, from the test that made it, the op that it blames and the batch's layout.
std::string CureFor(const Finding& finding, const Scenario& scenario, Interface interface);

// How to tell `check` that what it found is meant, where that seems likely. Otherwise nothing.
std::string ExcuseFor(const Finding& finding, const Scenario& scenario, Interface interface);

}  // namespace tpusim
