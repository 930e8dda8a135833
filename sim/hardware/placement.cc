#include "sim/hardware/placement.h"

#include <tuple>

namespace tpusim {
namespace {

// Slices this small have no wraparound, so JAX leads one ring through all their chips.
constexpr int64_t kMaxRingChips = 8;
constexpr int64_t kMaxRingChipsOfOneAxis = 16;

// Up one row and down the next, so that each chip is beside the one before it. Rows lie along the
// first axis, as JAX numbers devices, so four chips of 2x4 are a square.
Ints SnakeOrder(const Slice& slice) {
  Ints order = Sequence(slice.chip.devices);
  for (size_t axis = 0; axis < slice.topology.size(); ++axis) {
    const int64_t stride = slice.Stride(axis) * slice.chip.devices;
    const int64_t row = std::ssize(order);
    for (int64_t i = row; i < row * slice.topology[axis]; ++i) {
      order.push_back(order[i / row * 2 * row - 1 - i] + stride);
    }
  }
  return order;
}

// Each way to write `size` as a product with one divisor of each of `free`.
std::vector<Ints> Factorizations(int64_t size, IntSpan free) {
  if (free.empty()) return size == 1 ? std::vector<Ints>(1) : std::vector<Ints>();
  std::vector<Ints> ways;
  const int64_t common = std::gcd(size, free[0]);
  for (int64_t part = 1; part <= common; ++part) {
    if (common % part != 0) continue;
    for (const Ints& rest : Factorizations(size / part, free.subspan(1))) {
      ways.push_back(Join({{part}, rest}));
    }
  }
  return ways;
}

// Whole axes are best, since only they close into rings; and more of them have more links. The
// last of `lengths` is the devices of a chip.
auto Merit(const Ints& parts, IntSpan lengths) {
  int64_t whole_size = 1;
  int64_t whole_axes = 0;
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    if (parts[axis] != lengths[axis] || parts[axis] == 1) continue;
    whole_size *= parts[axis];
    ++whole_axes;
  }
  return std::tuple(whole_size, whole_axes, parts.back(), parts);
}

}  // namespace

Ints PlaceMesh(IntSpan mesh, const Slice& slice) {
  if (slice.chips() <= (mesh.size() == 1 ? kMaxRingChipsOfOneAxis : kMaxRingChips)) {
    return SnakeOrder(slice);
  }
  const Ints lengths = Join({slice.topology, {slice.chip.devices}});
  Ints free = lengths;
  Ints devices = {0};
  // The last axis of a mesh talks most, and chooses first.
  for (auto size = mesh.rbegin(); size != mesh.rend(); ++size) {
    const Ints parts = std::ranges::max(Factorizations(*size, free), {},
                                        [&](const Ints& way) { return Merit(way, lengths); });
    for (int64_t axis = std::ssize(lengths) - 1; axis >= 0; --axis) {
      const int64_t stride = Product(IntSpan(lengths).subspan(axis)) / free[axis];
      const int64_t placed = std::ssize(devices);
      for (int64_t i = placed; i < placed * parts[axis]; ++i) {
        devices.push_back(devices[i - placed] + stride);
      }
      free[axis] /= parts[axis];
    }
  }
  return devices;
}

}  // namespace tpusim
