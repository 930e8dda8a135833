// Which values lie in the host's memory. JAX marks only the way there and back:
//
//   h     = MoveToHost(x)
//   stack = dynamic-update-slice(stack, h, i)     // in one loop
//   y     = MoveToDevice(dynamic-slice(stack, i))  // in another
//
// As in XLA's HostOffloader, all between the two marks is on the host, and so is the stack from
// its start.
#pragma once

#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

using OnHost = ValueMap<bool>;
using HostFlags = absl::InlinedVector<bool, 2>;

// Parameters that are not listed are on the device.
OnHost FindHostValues(const Computation& computation, absl::Span<const bool> parameters);

// For the parameters of a computation that a loop or a conditional calls.
HostFlags CalleeHostFlags(const Instruction& op, int callee, const OnHost& on_host);

// MoveToHost or MoveToDevice.
bool IsMove(const Instruction& op);

}  // namespace tpusim
