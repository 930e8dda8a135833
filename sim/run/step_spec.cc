#include "sim/run/step_spec.h"

#include "sim/run/segments.h"

namespace tpusim {

namespace {

int64_t RealElements(const StepSpec& spec, int64_t input, int64_t replica) {
  const RealRegion region = spec.RegionOf(input, replica);
  if (!spec.scenario->HasSegments(spec.scenario->inputs[input].axes)) return region.elements();
  Worker worker;
  const Tensor mask = RealMask(spec, input, replica, region.dims, worker);
  return std::count(mask.data<bool>(), mask.data<bool>() + mask.elements(), true) *
         Product(IntSpan(region.dims).subspan(mask.rank()));
}

}  // namespace

Ints DimensionSizes::LengthsOn(int64_t replica) const {
  if (!segments.tensors.empty()) return LengthsIn(segments.on(replica), /*by_row=*/true);
  return rows.empty() ? Ints{on(replica)} : rows_on(replica);
}

const DimensionSizes& StepSpec::SizesOf(const PaddingMapEntry& entry) const {
  return dimensions[scenario->inputs[entry.arg_index].axes[entry.shape_index].dimension];
}

Ints StepSpec::RealSizes(int64_t replica) const {
  Ints sizes;
  sizes.reserve(padding_map.size());
  for (const PaddingMapEntry& entry : padding_map) sizes.push_back(SizesOf(entry).on(replica));
  return sizes;
}

RealRegion StepSpec::RegionOf(absl::Span<const Axis> axes, int64_t replica, IntSpan whole) const {
  RealRegion region;
  for (int d = 0; d < std::ssize(axes); ++d) {
    if (axes[d].fixed()) {
      region.dims.push_back(axes[d].size < 0 ? whole[d] : axes[d].size);
      continue;
    }
    const DimensionSizes& sizes = dimensions[axes[d].dimension];
    region.dims.push_back(sizes.on(replica));
    if (scenario->dimensions[axes[d].dimension].left) region.left |= 1U << d;
    // An output such as [words] has lost its rows, and is only cut at the longest.
    if (!sizes.rows.empty() && !scenario->IsPerRow(axes[0]))
      region.per_row.push_back({d, sizes.rows_on(replica)});
  }
  return region;
}

RealRegion StepSpec::RegionOf(int64_t input, int64_t replica) const {
  return RegionOf(scenario->inputs[input].axes, replica);
}

bool StepSpec::SameEverywhere(absl::Span<const Axis> axes) const {
  return std::ranges::all_of(axes, [&](Axis axis) {
    return axis.fixed() || (dimensions[axis.dimension].real.size() == 1 &&
                            dimensions[axis.dimension].rows.size() <= 1 &&
                            dimensions[axis.dimension].segments.tensors.size() <= 1);
  });
}

StepSpec::Elements StepSpec::ElementsOf(int64_t input) const {
  Elements sum;
  if (padded[input].is_static()) return sum;
  for (int64_t replica = 0; replica < scenario->replicas; ++replica) {
    sum += {static_cast<double>(RealElements(*this, input, replica)),
            static_cast<double>(padded[input].elements())};
  }
  return sum;
}

StepSpec::Elements StepSpec::elements() const {
  Elements sum;
  for (int64_t input = 0; input < std::ssize(padded); ++input) sum += ElementsOf(input);
  return sum;
}

}  // namespace tpusim
