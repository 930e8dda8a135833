// The changes to a program that would shorten its step most.
#pragma once

#include "sim/estimate/estimate.h"

namespace tpusim {

struct Advice {
  std::string cause;   // One word for programs to go by, such as "communication".
  std::string change;  // What to do.
  double seconds = 0;  // The most that it could save. Two causes may share the same time.
  std::string op;      // The instruction that loses most to this cause, and its source line.
  std::string source;
};

// At most three, the largest first. A cause of under a hundredth of the step is left out.
std::vector<Advice> Advise(const Estimate& estimate, const Chip& chip);

}  // namespace tpusim
