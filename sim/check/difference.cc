#include "sim/check/difference.h"

#include <cmath>

namespace tpusim {
namespace {

// 0 where the change is within the tolerance.
template <class T>
double Change(T before, T after, Tolerance tolerance) {
  const auto a = Widen(before);
  const auto b = Widen(after);
  if constexpr (ComplexElement<T>) {
    // A small part carries the rounding of the large one.
    if (IsFiniteNumber(a)) tolerance.atol += tolerance.rtol * std::abs(a);
    return std::max(Change(a.real(), b.real(), tolerance), Change(a.imag(), b.imag(), tolerance));
  } else if constexpr (std::is_integral_v<T>) {
    return before == after ? 0 : std::max(std::abs(a - b), 1.0);
  } else if constexpr (NarrowInt<T>) {
    return std::abs(a - b);
  } else {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    if (!std::isfinite(a - b)) return HUGE_VAL;
    return std::abs(a - b) > tolerance.atol + tolerance.rtol * std::abs(a) ? std::abs(a - b) : 0;
  }
}

bool IsIgnored(const PerReplica& ignored, int64_t replica, int64_t element) {
  return !ignored.tensors.empty() && ignored.on(replica).data<bool>()[element];
}

}  // namespace

std::optional<Difference> Compare(const PerReplica& before, const PerReplica& after,
                                  const PerReplica& ignored, Tolerance tolerance) {
  const auto replicas = std::max(
      {std::ssize(before.tensors), std::ssize(after.tensors), std::ssize(ignored.tensors)});
  Difference worst;
  for (int64_t replica = 0; replica < replicas; ++replica) {
    const Tensor& a = before.on(replica);
    const Tensor& b = after.on(replica);
    if (a == b) continue;
    if (a.shape() != b.shape()) return Difference{.replica = replica, .size = HUGE_VAL};
    VisitType(a.type(), [&]<class T>(T) {
      for (int64_t i = 0, count = a.elements(); i < count; ++i) {
        const double change = Change(a.data<T>()[i], b.data<T>()[i], tolerance);
        if (change > worst.size && !IsIgnored(ignored, replica, i)) {
          worst = {.replica = replica, .element = i, .size = change};
        }
      }
    });
  }
  return worst.size > 0 ? std::optional(worst) : std::nullopt;
}

std::optional<Difference> FindNonFinite(const PerReplica& value, const PerReplica& ignored) {
  const auto replicas = std::max(std::ssize(value.tensors), std::ssize(ignored.tensors));
  std::optional<Difference> first;
  for (int64_t replica = 0; replica < replicas && !first; ++replica) {
    const Tensor& tensor = value.on(replica);
    if (!IsInexact(tensor.type())) break;
    VisitType(tensor.type(), [&]<class T>(T) {
      for (int64_t i = 0, count = tensor.elements(); i < count && !first; ++i) {
        const std::complex<double> number = Widen(tensor.data<T>()[i]);
        if (!IsFiniteNumber(number) && !IsIgnored(ignored, replica, i)) {
          first = {.replica = replica, .element = i, .size = number.real() + number.imag()};
        }
      }
    });
  }
  return first;
}

}  // namespace tpusim
