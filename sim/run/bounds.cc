#include "sim/run/bounds.h"

#include "ops/base/text.h"

namespace tpusim {
namespace {

// The largest real shape of an input, with its ragged dimensions marked.
Shape LargestShape(const StepSpec& spec, const Input& input) {
  Shape shape(input.type, {});
  for (Axis axis : input.axes) {
    if (!axis.fixed() && spec.dimensions[axis.dimension].ragged) {
      shape.bounded_mask |= 1U << shape.rank();
    }
    shape.dims.push_back(axis.fixed() ? axis.size : spec.dimensions[axis.dimension].largest);
  }
  return shape;
}

// "dimension 'tokens' on replica 3", where it is largest.
std::string WhereLargest(const StepSpec& spec, const Input& input, int d) {
  const int index = input.axes[d].dimension;
  const std::string& name = spec.scenario->dimensions[index].name;
  const DimensionSizes& sizes = spec.dimensions[index];
  return absl::StrCat(input.place, ": dimension ", name.empty() ? absl::StrCat(d) : Quoted(name),
                      " on replica ", IndexOf(sizes.real, sizes.largest));
}

absl::StatusOr<int64_t> PaddedSize(const PadPolicy& policy, const DimensionSizes& sizes) {
  if (!sizes.assumed) return policy.PaddedSize(sizes.largest);
  REQUIRE(!policy.buckets.empty(), "nothing gives its size; add 'sizes' to it in 'dims'");
  return policy.PaddedSize(policy.buckets.back());
}

absl::Status FitParameter(const StepSpec& spec, const Input& input, Value parameter, Shape& shape) {
  const Shape& wanted = parameter.shape();
  const auto mismatch = [&](absl::string_view hint) {
    return Invalid(input.place, " is ", LargestShape(spec, input).ToString(), ", but parameter ",
                   parameter->origin ? Quoted(parameter->origin->name) + " " : "", "is ",
                   wanted.ToString(), hint);
  };
  const int leading = LeadingDims(wanted, shape.rank());
  if (wanted.type != shape.type || leading < 0) return mismatch("");
  for (int d = 0; d < shape.rank(); ++d) {
    const int64_t bound = wanted.dims[leading + d];
    if (shape.bounded(d)) {
      REQUIRE(shape.dims[d] <= bound, WhereLargest(spec, input, d), ": the real size ",
              shape.dims[d], " is above the parameter's bound of ", bound);
    } else if (shape.dims[d] > bound) {
      return mismatch("");
    } else if (shape.dims[d] < bound && !wanted.bounded(leading + d)) {
      return mismatch("; only ragged dimensions are padded, so name this one in 'shape'");
    }
    shape.dims[d] = bound;
  }
  return absl::OkStatus();
}

absl::Status CheckSizeParameters(const Module& module, absl::Span<const Shape> padded) {
  const Values& parameters = module.entry->parameters;
  if (parameters.size() == padded.size()) return absl::OkStatus();
  const int64_t sizes = std::ssize(PaddingMapOf(padded));
  REQUIRE(parameters.size() == padded.size() + sizes, "it has ",
          Plural(std::ssize(parameters), "parameter"), ", but the scenario has ",
          Plural(std::ssize(padded), "input"), " and ", Plural(sizes, "real size"));
  for (int64_t i = std::ssize(padded); i < std::ssize(parameters); ++i) {
    const Shape& shape = parameters[i].shape();
    REQUIRE((shape.type == DType::kS32 && shape.rank() <= 1 && shape.elements() == 1) ||
                Contains(module.shapeless_parameters, i),
            "parameter ", i, " is ", shape.ToString(),
            ", but it has no input, and a real size is an s32[]");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Shape>> PadByPolicy(const StepSpec& spec) {
  std::vector<Shape> padded;
  for (const Input& input : spec.scenario->inputs) {
    Shape& shape = padded.emplace_back(LargestShape(spec, input));
    for (int d = 0; d < shape.rank(); ++d) {
      if (!shape.bounded(d)) continue;
      const int index = input.axes[d].dimension;
      const absl::StatusOr<int64_t> size =
          PaddedSize(spec.scenario->dimensions[index].pad_to, spec.dimensions[index]);
      if (!size.ok()) return At(WhereLargest(spec, input, d), size.status());
      shape.dims[d] = *size;
    }
    RETURN_IF_ERROR(At(input.place, shape.Validate()));
  }
  return padded;
}

absl::StatusOr<std::vector<Shape>> PadToParameters(const StepSpec& spec, const Module& module) {
  const std::vector<Input>& inputs = spec.scenario->inputs;
  std::vector<Shape> padded;
  Ints bounds(spec.dimensions.size(), kMinPaddedSize);
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    Shape& shape = padded.emplace_back(LargestShape(spec, inputs[i]));
    if (Contains(module.shapeless_parameters, i)) continue;
    RETURN_IF_ERROR(FitParameter(spec, inputs[i], module.entry->parameters[i], shape));
    for (int d = 0; d < shape.rank(); ++d) {
      if (shape.bounded(d)) bounds[inputs[i].axes[d].dimension] = shape.dims[d];
    }
  }
  // An input that the program never reads is padded like the others.
  for (int64_t i : module.shapeless_parameters) {
    if (i >= std::ssize(inputs)) continue;
    for (int d = 0; d < padded[i].rank(); ++d) {
      if (!padded[i].bounded(d)) continue;
      padded[i].dims[d] = std::max(padded[i].dims[d], bounds[inputs[i].axes[d].dimension]);
    }
    RETURN_IF_ERROR(At(inputs[i].place, padded[i].Validate()));
  }
  RETURN_IF_ERROR(CheckSizeParameters(module, padded));
  return padded;
}

}  // namespace tpusim
