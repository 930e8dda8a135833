// Transcendental functions, from SLEEF: Highway's own are wrong at NaN and at the ends of the
// range. Models spend so long in f32 exp, tanh and erf that those are spelled out here, where they
// are several times as fast.
#include <array>
#include <cstring>
#include <numbers>

#include "ops/cpu/kernel/vector_targets.h"
#include "ops/cpu/loop/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/loop/transcendental.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"

// X(opcode, SLEEF's name, its error bound in tenths of an ulp, parameters)
#define TPUSIM_SLEEF_FUNCTIONS(X) \
  X(kAcos, acos, u10, 1)          \
  X(kAsin, asin, u10, 1)          \
  X(kAtan, atan, u10, 1)          \
  X(kAtanh, atanh, u10, 1)        \
  X(kCbrt, cbrt, u10, 1)          \
  X(kCos, cos, u10, 1)            \
  X(kErf, erf, u10, 1)            \
  X(kExp, exp, u10, 1)            \
  X(kExp2, exp2, u10, 1)          \
  X(kExpm1, expm1, u10, 1)        \
  X(kLog, log, u10, 1)            \
  X(kLog2, log2, u10, 1)          \
  X(kPower, pow, u10, 2)          \
  X(kSin, sin, u10, 1)            \
  X(kTan, tan, u10, 1)            \
  X(kTanh, tanh, u35, 1)

// sleef.h declares its vector functions only when the whole file is compiled for their target.
#undef TPUSIM_F32
#undef TPUSIM_F64
HWY_BEFORE_NAMESPACE();
namespace tpusim {
namespace HWY_NAMESPACE {

// Clang passes wide vectors in memory unless the whole file is compiled for them, and SLEEF expects
// them in registers. So it gets the scalar functions.
#if HWY_TARGET == HWY_AVX3 && !defined(__clang__)
#define TPUSIM_F32(name, ulp) Sleef_##name##f16_##ulp##avx512f
#define TPUSIM_F64(name, ulp) Sleef_##name##d8_##ulp##avx512f
using F32s = float __attribute__((vector_size(64)));
using F64s = double __attribute__((vector_size(64)));
#elif HWY_TARGET == HWY_AVX2 && !defined(__clang__)
#define TPUSIM_F32(name, ulp) Sleef_##name##f8_##ulp##avx2
#define TPUSIM_F64(name, ulp) Sleef_##name##d4_##ulp##avx2
using F32s = float __attribute__((vector_size(32)));
using F64s = double __attribute__((vector_size(32)));
#else
#define TPUSIM_F32(name, ulp) Sleef_##name##f_##ulp
#define TPUSIM_F64(name, ulp) Sleef_##name##_##ulp
using F32s = float;
using F64s = double;
#endif

#define TPUSIM_PARAMETERS_1(V) V
#define TPUSIM_PARAMETERS_2(V) V, V
#define TPUSIM_DECLARE(opcode, name, ulp, count)                          \
  extern "C" F32s TPUSIM_F32(name, ulp)(TPUSIM_PARAMETERS_##count(F32s)); \
  extern "C" F64s TPUSIM_F64(name, ulp)(TPUSIM_PARAMETERS_##count(F64s));
TPUSIM_SLEEF_FUNCTIONS(TPUSIM_DECLARE)
TPUSIM_DECLARE(kAtan2, atan2, u10, 2)
TPUSIM_DECLARE(kLog1p, log1p, u10, 1)

namespace {

template <class T, class V, int kArity, auto kFunction>
HWY_INLINE void ApplyToVector(const Lanes* in, std::byte* out, int64_t at, size_t bytes) {
  V arguments[kArity] = {};  // NOLINT: std::array would drop the vector attribute.
  for (int i = 0; i < kArity; ++i)
    std::memcpy(&arguments[i], in[i].data + (in[i].splat ? 0 : at), bytes);
  V result;
  if constexpr (kArity == 1) {
    result = kFunction(arguments[0]);
  } else {
    result = kFunction(arguments[0], arguments[1]);
  }
  std::memcpy(out + at, &result, bytes);
}

template <class T, class V, int kArity, auto kFunction>
void MapVectors(const Lanes* in, std::byte* out, int64_t count, int) {
  constexpr auto kStep = int64_t{sizeof(V)};
  const int64_t bytes = count * int64_t{sizeof(T)};
  int64_t at = 0;
  // A copy, which stores to `out` cannot change, stays in registers.
  const std::array<Lanes, 2> own = {
      {{in[0].data, in[0].splat}, {in[kArity - 1].data, in[kArity - 1].splat}}};
  for (; at + kStep <= bytes; at += kStep)
    ApplyToVector<T, V, kArity, kFunction>(own.data(), out, at, kStep);
  if (at < bytes) ApplyToVector<T, V, kArity, kFunction>(in, out, at, bytes - at);
}

// SLEEF's log1p overflows near the top of the range, where log1p(x) is log1p(x / 256) + log(256).
template <class T, class V, auto kLog1p>
V FullRangeLog1p(V x) {
  const auto huge = x > T(1e30);
  const V logarithm = kLog1p(huge ? x / 256 : x);
  return huge ? logarithm + 8 * std::numbers::ln2_v<T> : logarithm;
}

// Near either end of the range, the intermediate results of SLEEF's atan2 would be flushed.
template <class T, class V, auto kAtan2>
V FullRangeAtan2(V y, V x) {
  constexpr T kHuge = std::numeric_limits<T>::max() * T(0x1p-60);
  const auto huge = (x > kHuge) | (x < -kHuge) | (y > kHuge) | (y < -kHuge);
  const V scale = huge ? V{} + T(0x1p-30) : V{} + T(0x1p30);
  return kAtan2(y * scale, x * scale);
}

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::Vec<hn::ScalableTag<float>>;

HWY_INLINE Floats Splat(float value) { return hn::Set(hn::ScalableTag<float>(), value); }

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE Floats Polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

// exp(x) = 2^n exp(x - n log 2), within 1.5 ulp.
HWY_INLINE Floats Exp(Floats x) {
  const hn::ScalableTag<float> floats;
  // Masked scores lie far below this, and a product that underflows is slow.
  const auto vanishes = x < Splat(-104);
  const Floats clamped = hn::IfThenZeroElse(vanishes, hn::Min(x, Splat(89)));
  // Adding this leaves n, plus two exponent biases, in the low bits.
  const Floats shift = Splat(0x1.8p23F + 2 * 127);
  const Floats shifted = hn::MulAdd(clamped, Splat(std::numbers::log2e_v<float>), shift);
  const Floats n = shifted - shift;
  const Floats rest =
      hn::MulAdd(n, Splat(-1.42860677e-6F), hn::MulAdd(n, Splat(-0.693145752F), clamped));
  // 2^n comes in two factors, since it may not be a float where the result still is.
  const auto exponents = hn::BitCast(hn::ScalableTag<uint32_t>(), shifted);
  const auto half = hn::ShiftRight<1>(exponents);
  const Floats power =
      Polynomial(rest, 1.F, 1.F, 0.49999994F, 0.16666431F, 0.041668F, 0.00837419F, 0.00138436F) *
      hn::BitCast(floats, hn::ShiftLeft<23>(half)) *
      hn::BitCast(floats, hn::ShiftLeft<23>(exponents - half));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(vanishes, power));
}

// x p / q for an odd function that rounds to 1 from `limit` on.
HWY_INLINE Floats Sigmoidal(Floats x, float limit, Floats p, Floats q) {
  const Floats size = hn::Abs(x);
  const Floats y = size * p / q;
  return hn::CopySign(hn::IfThenElse(hn::Or(size >= Splat(limit), y > Splat(1)), Splat(1), y), x);
}

// These two are minimax quotients, within 6 ulp.
HWY_INLINE Floats Tanh(Floats x) {
  return Sigmoidal(
      x, 9, Polynomial(x * x, 1.F, 0.133774957F, 3.49128563e-3F, 2.0534016e-5F, 1.32427592e-8F),
      Polynomial(x * x, 1.F, 0.467108159F, 2.58608959e-2F, 3.27841325e-4F, 7.7324217e-7F));
}

HWY_INLINE Floats Erf(Floats x) {
  return Sigmoidal(
      x, 3.92F,
      Polynomial(x * x, 1.12837911F, 0.189720541F, 5.14987744e-2F, 3.5811977e-3F, 2.30382895e-4F),
      Polynomial(x * x, 1.F, 0.501467884F, 0.11280033F, 1.44267548e-2F, 1.05383003e-3F,
                 2.3159575e-5F, -1.12209761e-7F));
}

}  // namespace

LaneFn TranscendentalOnTarget(Opcode opcode, bool single) {
  if (single && opcode == Opcode::kExp) return &MapVectors<float, Floats, 1, Exp>;
  if (single && opcode == Opcode::kTanh) return &MapVectors<float, Floats, 1, Tanh>;
  if (single && opcode == Opcode::kErf) return &MapVectors<float, Floats, 1, Erf>;
  if (opcode == Opcode::kLog1p) {
    return single
               ? &MapVectors<float, F32s, 1, FullRangeLog1p<float, F32s, TPUSIM_F32(log1p, u10)>>
               : &MapVectors<double, F64s, 1, FullRangeLog1p<double, F64s, TPUSIM_F64(log1p, u10)>>;
  }
  if (opcode == Opcode::kAtan2) {
    return single
               ? &MapVectors<float, F32s, 2, FullRangeAtan2<float, F32s, TPUSIM_F32(atan2, u10)>>
               : &MapVectors<double, F64s, 2, FullRangeAtan2<double, F64s, TPUSIM_F64(atan2, u10)>>;
  }
  switch (opcode) {
#define TPUSIM_CASE(opcode, name, ulp, count)                              \
  case Opcode::opcode:                                                     \
    return single ? &MapVectors<float, F32s, count, TPUSIM_F32(name, ulp)> \
                  : &MapVectors<double, F64s, count, TPUSIM_F64(name, ulp)>;
    TPUSIM_SLEEF_FUNCTIONS(TPUSIM_CASE)
    default:
      return nullptr;
  }
}

}  // namespace HWY_NAMESPACE
}  // namespace tpusim
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(TranscendentalOnTarget);

LaneFn FindTranscendental(Opcode opcode, DType lane) {
  if (!IsFloat(lane)) return nullptr;
  return HWY_DYNAMIC_DISPATCH(TranscendentalOnTarget)(opcode, lane == DType::kF32);
}

}  // namespace tpusim
#endif
