// The time and memory of one computation, with the loops and branches in it.
#pragma once

#include "sim/estimate/estimate.h"
#include "sim/estimate/liveness.h"

namespace tpusim {

// No section takes longer, so that sums and shares stay finite.
inline constexpr double kMaxSeconds = 1e30;

// What is known of a computation's parameters. A list may be shorter than they are.
struct Arguments {
  ValueInfos info;
  HostFlags on_host;
  KnownIntegerList integers;
};

struct Section {
  std::vector<OpEstimate> ops;
  Amount seconds;
  Units units = 0;  // That any of its ops use.
  double peak = 0;
  std::vector<LiveRange> at_peak;
  std::vector<std::string> unpriced;
};

Section EstimateEntry(const Computation& entry, const Arguments& arguments, IntSpan donated,
                      const Target& target);

// An instruction that a pass made may have none, and goes by its opcode.
Origin OriginOf(const Instruction& instruction);

}  // namespace tpusim
