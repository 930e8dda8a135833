// Runs the ops of one computation on the units of a device, as XLA's latency-hiding scheduler
// would: each starts once its operands are there and its units are free, the earliest in the
// program first. With two layers that each gather their weights:
//
//   links   [gather 1][gather 2]
//   core              [ product 1  ][ product 2  ]
//
// only the first gather is exposed.
#pragma once

#include <vector>

#include "sim/estimate/amount.h"
#include "sim/hardware/slice.h"

namespace tpusim {

// A set of the parts of a device that work at the same time.
using Units = uint32_t;
inline constexpr Units kCoreUnit = 1;
inline constexpr Units kToHostUnit = 2;
inline constexpr Units kFromHostUnit = 4;
inline constexpr Units kOnChipUnit = 8;  // Between the devices of one chip.
constexpr Units LinkUnit(size_t axis) { return Units{16} << axis; }

// Work that needs the core, a transfer that does not, or with no units a mere dependency. All but
// `seconds` are shares of it.
struct TimelineTask {
  Amount seconds;
  Units units = 0;
  std::vector<int> after;  // Earlier tasks.

  // Work on the core.
  double idle_hbm = 0;      // In which HBM could load for a later task.
  double prefetchable = 0;  // What it would save if its arguments were in VMEM already.

  // A transfer.
  double on_core = 0;         // For which it holds up the core.
  double head = 0;            // That runs while its operand is being computed.
  double tail = 0;            // That runs while its result is being used.
  bool is_pipelined = false;  // In a loop, it can move into the iteration before or after.

  bool is_transfer() const { return units != 0 && (units & kCoreUnit) == 0; }
};

struct TimeSlot {
  double start = 0;
  double seconds = 0;
  double exposed = 0;  // For which the core works on it or waits for it. These add up to the whole.
};

struct Timeline {
  std::vector<TimeSlot> slots;  // By task.
  Amount seconds;
  Amount prefetched;  // At the end: the time for which HBM has been loading ahead.
};

// `previous` is the iteration before, if the tasks are a loop's body. Only then can pipelined
// transfers leave their place, and operands be in VMEM at the start.
Timeline ScheduleTasks(absl::Span<const TimelineTask> tasks, const Chip& chip,
                       const Timeline* previous = nullptr);

}  // namespace tpusim
