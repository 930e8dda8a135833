// rng-bit-generator. The generators are those of Salmon et al., "Parallel random numbers: as easy
// as 1, 2, 3", with counters laid out as XLA does, so that the bits are XLA's.
#include <array>
#include <bit>

#include "ops/cpu/kernel/kernel_def.h"

namespace tpusim {
namespace {

uint32_t Low(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t High(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

std::array<uint32_t, 2> ThreeFry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<uint32_t, 3> keys = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  uint32_t a = Low(counter) + keys[0];
  uint32_t b = High(counter) + keys[1];
#pragma GCC unroll 5
  for (uint32_t group = 1; group <= 5; ++group) {
    for (uint32_t round = 0; round < 4; ++round) {
      a += b;
      b = std::rotl(b, kRotations[(group - 1) % 2 * 4 + round]) ^ a;
    }
    a += keys[group % 3];
    b += keys[(group + 1) % 3] + group;
  }
  return {a, b};
}

std::array<uint32_t, 4> Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high) {
  std::array<uint32_t, 4> x = {Low(counter_low), High(counter_low), Low(counter_high),
                               High(counter_high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = x[0] * uint64_t{0xD2511F53};
    const uint64_t second = x[2] * uint64_t{0xCD9E8D57};
    x = {High(second) ^ x[1] ^ (Low(key) + round * 0x9E3779B9), Low(second),
         High(first) ^ x[3] ^ (High(key) + round * 0xBB67AE85), Low(first)};
  }
  return x;
}

// Narrow types take the low bits of a word each.
template <class T>
void FillPhilox(uint64_t* state, int64_t state_size, const Tensor& bits) {
  constexpr int kWords = sizeof(T) == 8 ? 2 : 1;
  constexpr int kPerCounter = 4 / kWords;
  uint64_t low = state[1];
  uint64_t high = state[state_size == 2 ? 0 : 2];
  for (int64_t first = 0, count = bits.elements(); first < count; first += kPerCounter) {
    const std::array<uint32_t, 4> words = Philox(state[0], low, high);
    for (int64_t i = 0; i < std::min<int64_t>(kPerCounter, count - first); ++i) {
      bits.data<T>()[first + i] =
          static_cast<T>(words[i * kWords] | uint64_t{words[i * kWords + kWords - 1]} << 32);
    }
    if (++low == 0) ++high;
  }
  state[1] = low;
  if (state_size > 2) state[2] = high;
}

// A counter's two words are neighbours along the first even dimension, or else the longest.
template <class T>
void FillThreeFry(uint64_t* state, const Tensor& bits) {
  T* out = bits.data<T>();
  if constexpr (sizeof(T) == 8) {
    for (int64_t i = 0, count = bits.elements(); i < count; ++i) {
      const auto [low, high] = ThreeFry(state[0], state[1]++);
      out[i] = low | uint64_t{high} << 32;
    }
  } else {
    const Dims dims = bits.rank() == 0 ? Dims{1} : bits.dims();
    const auto* split = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
    if (split == dims.end()) split = std::ranges::max_element(dims);
    const int64_t inner = Product(IntSpan(dims).subspan(split - dims.begin() + 1));
    for (T* const end = out + bits.elements(); out < end; out += *split * inner) {
      for (int64_t pair = 0; pair < *split; pair += 2) {
        for (int64_t i = 0; i < inner; ++i) {
          const auto [first, second] = ThreeFry(state[0], state[1]++);
          out[pair * inner + i] = static_cast<T>(first);
          if (pair + 1 < *split) out[(pair + 1) * inner + i] = static_cast<T>(second);
        }
      }
    }
  }
}

absl::StatusOr<Kernel> PrepareRngBitGenerator(const Instruction& op) {
  return Kernel{[three_fry = op.attrs().algorithm == "rng_three_fry"](const KernelCall& call) {
    auto* state = call.result().data<uint64_t>();
    std::copy_n(call.operand(0).data<uint64_t>(), call.result().elements(), state);
    VisitWidth(call.results[1].width(), [&]<class T>(T) {
      if (three_fry) return FillThreeFry<T>(state, call.results[1]);
      FillPhilox<T>(state, call.result().elements(), call.results[1]);
    });
  }};
}

}  // namespace

KernelDefs RandomKernels() { return {{Opcode::kRngBitGenerator, PrepareRngBitGenerator}}; }

}  // namespace tpusim
