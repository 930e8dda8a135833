#include "sim/run/arguments.h"

#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"
#include "sim/run/feed.h"
#include "sim/run/random.h"
#include "sim/run/segments.h"

namespace tpusim {
namespace {

// One input on its way to its parameter.
class InputMaker {
 public:
  InputMaker(int64_t index, const StepSpec& spec, const Carried& carried)
      : spec_(spec),
        index_(index),
        input_(spec.scenario->inputs[index]),
        parameter_(spec.module().entry->parameters[index].shape()),
        feed_(index, spec, carried) {}

  bool is_generated() const { return feed_.count() == 0 && input_.source.dimension < 0; }
  bool is_fixed() const { return std::ranges::all_of(input_.axes, &Axis::fixed); }

  bool shared() const {
    if (spec_.scenario->replicas == 1) return true;
    if (feed_.count() > 1 || !spec_.SameEverywhere(input_.axes)) return false;
    if (feed_.count() == 1) return true;
    if (kind() == Source::Kind::kRandom) return is_fixed();
    return kind() == Source::Kind::kFill ||
           spec_.SameEverywhere({{.dimension = input_.source.dimension}});
  }

  Tensor operator()(int64_t replica, Worker& worker) const {
    const RealRegion region = spec_.RegionOf(input_.axes, replica);
    Shape shape(parameter_.type, parameter_.dims);
    const int leading = shape.rank() - static_cast<int>(input_.axes.size());
    for (int d = leading; d < shape.rank(); ++d) {
      if (parameter_.bounded(d)) shape.dims[d] = region.dims[d - leading];
    }
    const auto pad = [&](const Tensor& data, const View& view) {
      const IntSpan dims = IntSpan(shape.dims).subspan(leading);
      return PadRegion(data, view, region, dims, input_.pad_value, worker).Alias(shape);
    };
    if (feed_.count() > 0) return pad(feed_.tensor(replica), feed_.view(replica));
    if (kind() == Source::Kind::kFill && !has_segments()) {
      return pad(input_.source.blocks[0][0].tensor, View{}.Broadcast(region.dims, {}));
    }
    const Tensor data = Generate(replica, {input_.type, region.dims}, worker);
    if (has_segments()) {
      CopyPadding(RealMask(spec_, index_, replica, region.dims, worker), input_.pad_value, data);
    }
    return pad(data, View::Dense(region.dims));
  }

 private:
  Source::Kind kind() const { return input_.source.kind; }
  bool has_segments() const { return spec_.scenario->HasSegments(input_.axes); }

  Tensor Generate(int64_t replica, const Shape& shape, Worker& worker) const {
    if (kind() == Source::Kind::kFill) {
      return Filled(shape.dims, input_.source.blocks[0][0].tensor, worker);
    }
    if (kind() == Source::Kind::kRandom) {
      const uint64_t stream = is_fixed() ? 0 : spec_.step * kMaxReplicas + replica;
      return RandomTensor(input_.source.random, stream, shape, worker);
    }
    const Ints numbers = Numbers(replica, shape.dims, worker);
    Tensor tensor(shape);
    for (int64_t i = 0; i < shape.elements(); ++i) {
      // CheckExecutable has seen that the type holds them.
      StoreNumber(numbers[i], shape.type, tensor.element(i)).IgnoreError();
    }
    return tensor;
  }

  Ints Numbers(int64_t replica, IntSpan dims, Worker& worker) const {
    const DimensionSizes& sizes = spec_.dimensions[input_.source.dimension];
    if (kind() == Source::Kind::kSizeOf) return sizes.LengthsOn(replica);
    Tensor ids = sizes.segments.tensors.empty()
                     ? Filled(dims, Tensor::Scalar(DType::kS32, 1.0), worker)
                     : sizes.segments.on(replica);
    if (kind() == Source::Kind::kPositionsOf) ids = PositionsIn(ids);
    return {ids.data<int32_t>(), ids.data<int32_t>() + ids.elements()};
  }

  const StepSpec& spec_;
  int64_t index_;
  const Input& input_;
  const Shape& parameter_;
  Feed feed_;
};

Argument SizeArgument(const DimensionSizes& sizes, const Shape& parameter) {
  return {sizes.real.size() == 1, [&sizes, &parameter](int64_t replica, Worker& worker) {
            Tensor size = worker.Allocate(parameter);
            *size.data<int32_t>() = static_cast<int32_t>(sizes.on(replica));
            return size;
          }};
}

Argument UnreadArgument(const Shape& parameter) {
  return {true, [&parameter](int64_t /*replica*/, Worker& worker) {
            return Filled(parameter.dims, Tensor::Scalar(parameter.type, int64_t{0}), worker);
          }};
}

absl::Status CheckHasSizes(const StepSpec& spec, int dimension) {
  if (dimension < 0 || !spec.dimensions[dimension].assumed) return absl::OkStatus();
  const Dimension& unknown = spec.scenario->dimensions[dimension];
  REQUIRE(!unknown.name.empty(),
          "nothing gives the size of an unnamed dimension; name it, and add 'sizes' in 'dims'");
  return Invalid("nothing gives the size of dimension ", Quoted(unknown.name), "; add ",
                 unknown.per_row ? "the lengths as its 'per_row'" : "its 'sizes'", " in 'dims'");
}

absl::Status CheckHasData(const StepSpec& spec, const Input& input) {
  REQUIRE(input.source.kind != Source::Kind::kNone,
          "it needs a source: one of value, per_replica, split, random, fill, size_of, per_step");
  for (Axis axis : input.axes) RETURN_IF_ERROR(CheckHasSizes(spec, axis.dimension));
  if (input.source.dimension < 0) return absl::OkStatus();
  RETURN_IF_ERROR(CheckHasSizes(spec, input.source.dimension));
  const DimensionSizes& sizes = spec.dimensions[input.source.dimension];
  if (input.source.kind != Source::Kind::kSegmentsOf) {
    return Tensor::FromNumbers({input.type, {}}, {sizes.largest}).status();
  }
  for (const Tensor& ids : sizes.segments.tensors) {
    RETURN_IF_ERROR(ids.ConvertChecked(input.type).status());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckExecutable(const StepSpec& spec, int64_t max_memory) {
  int64_t bytes = 0;
  for (size_t i = 0; i < spec.padded.size(); ++i) {
    const Input& input = spec.scenario->inputs[i];
    RETURN_IF_ERROR(At(input.place, CheckHasData(spec, input)));
    REQUIRE_LIMIT(
        spec.padded[i].bytes() <= max_memory - bytes, input.place, ": with this ",
        spec.padded[i].ToString(), " one replica's inputs take ",
        ByteText(static_cast<double>(bytes) + static_cast<double>(spec.padded[i].bytes())),
        ", above the limit of ", ByteText(max_memory), " (--max-memory)");
    bytes += spec.padded[i].bytes();
  }
  return absl::OkStatus();
}

std::vector<Argument> MakeArguments(const StepSpec& spec, const Carried& carried,
                                    std::vector<Tensor>& generated, Worker& worker) {
  const Values& parameters = spec.module().entry->parameters;
  const int64_t inputs = std::ssize(spec.padded);
  std::vector<Argument> arguments;
  arguments.reserve(parameters.size());
  for (int64_t i = 0; i < std::ssize(parameters); ++i) {
    const Shape& parameter = parameters[i].shape();
    if (Contains(spec.module().shapeless_parameters, i)) {
      arguments.push_back(UnreadArgument(parameter));
    } else if (i >= inputs) {
      arguments.push_back(SizeArgument(spec.SizesOf(spec.padding_map[i - inputs]), parameter));
    } else if (InputMaker maker(i, spec, carried); maker.is_generated() && maker.is_fixed()) {
      Tensor& kept = generated[i];
      if (!kept.has_value() || kept.rank() != parameter.rank()) kept = maker(0, worker);
      arguments.push_back({true, [kept](int64_t /*replica*/, Worker& /*worker*/) { return kept; }});
    } else {
      const bool shared = maker.shared();
      arguments.push_back({shared, std::move(maker)});
    }
  }
  return arguments;
}

}  // namespace tpusim
