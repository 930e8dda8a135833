#include "ops/cpu/kernel/subnormals.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tpusim {
namespace {

#ifdef __x86_64__
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
uint64_t ReadControl() { return _mm_getcsr(); }
void WriteControl(uint64_t control) { _mm_setcsr(static_cast<unsigned>(control)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR's FZ.
uint64_t ReadControl() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}
void WriteControl(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control)); }
#else
#error "tpusim knows how to flush subnormals on x86-64 and AArch64 only"
#endif

}  // namespace

Subnormals ThreadSubnormals() {
  return (ReadControl() & kFlushBits) == kFlushBits ? Subnormals::kFlushed : Subnormals::kKept;
}

SubnormalsScope::SubnormalsScope(Subnormals mode) : outer_(ReadControl()) {
  WriteControl(mode == Subnormals::kFlushed ? outer_ | kFlushBits : outer_ & ~kFlushBits);
}

SubnormalsScope::~SubnormalsScope() { WriteControl(outer_); }

}  // namespace tpusim
