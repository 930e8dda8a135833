#pragma once

#include "ops/cpu/gemm/gemm.h"

namespace tpusim {

inline constexpr int64_t kMinTaskWork = 1 << 20;  // Multiplications that are worth a thread.

// Calls `visitor(T{})` with the type that a lane type is multiplied in. Integers wrap round.
template <class Visitor>
void VisitProductType(DType lane, Visitor&& visitor) {
  if (IsFloat(lane)) return lane == DType::kF32 ? visitor(float{}) : visitor(double{});
  return ByteWidth(lane) == 4 ? visitor(uint32_t{}) : visitor(uint64_t{});
}

// One matrix of the batch, none of whose sizes is 0.
void MultiplyInTiles(const Gemm& gemm, const std::byte* a, const std::byte* b, std::byte* c,
                     Worker& worker);

// Whether the processor multiplies words of these elements: two bf16 by two, or four u8 by four s8.
bool MultipliesWords(DType a, DType b);

// A `b` laid out as [columns / width][depth][width] is multiplied without being copied first.
int64_t GemmPanelWidth(DType type);

}  // namespace tpusim
