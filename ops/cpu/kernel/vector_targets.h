// Include before Highway's foreach_target.h. Vector code is compiled for AVX-512, AVX2, NEON and
// the baseline, and the processor picks at run time. The bits below HWY_AVX3 are its later forms.
#pragma once

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
