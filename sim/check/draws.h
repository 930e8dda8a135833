// Holds random draws still. Dropout draws by shape and by place, so the same example gets other
// draws whenever its padding changes. If all random bits are the same, it does not.
//
//   bits = xor(x0, x1)        the last round of a generator, from a key and an iota
//   keep = uniform(bits) < 0.9
//
// becomes bits = broadcast(0x73737373): every uniform is 0.45, and everything is kept.
#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// What a parameter has to do with draws.
enum class Randomness : uint8_t {
  kNone,  // It may seed a generator, as a step's number does.
  kData,  // Hashing it is no draw.
  kKey,
};

// The inlined `entry` with each byte of its random bits set to `byte`, or null if it draws none.
absl::StatusOr<ComputationPtr> HoldDraws(const Computation& entry,
                                         absl::Span<const Randomness> parameters, uint8_t byte);

}  // namespace tpusim
