#include "sim/scenario/packed_inputs.h"

#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"
#include "runtime/padder/packing.h"

namespace tpusim {
namespace {

bool HasData(const Source& source) {
  return source.kind == Source::Kind::kListed || source.kind == Source::Kind::kSplit;
}

bool AreDealtAlike(const Source& a, const Source& b) {
  const auto size = [](const std::vector<Block>& step) { return step.size(); };
  return a.kind == b.kind && std::ranges::equal(a.blocks, b.blocks, {}, size, size);
}

Ints StoredLengths(const Block& block) {
  if (block.row_lengths.size() > 1) return block.row_lengths[1];
  return Ints(block.tensor.dims()[0], block.tensor.dims()[1]);
}

class Packer {
 public:
  Packer(int index, Scenario& scenario, TensorReader& tensors)
      : axis_{.dimension = index},
        dimension_(scenario.dimensions[index]),
        scenario_(scenario),
        tensors_(tensors) {}

  absl::Status Run() {
    RETURN_IF_ERROR(FindInputs());
    const bool stated = HasData(dimension_.row_lengths);
    const Source lengths = stated ? dimension_.row_lengths : inputs_[0]->source;
    for (const Input* input : inputs_) {
      REQUIRE(AreDealtAlike(input->source, lengths), input->place,
              ": to be packed, it must be dealt to the replicas and steps as the lengths are");
    }
    dimension_.segments = lengths;
    for (size_t step = 0; step < lengths.blocks.size(); ++step) {
      for (size_t replica = 0; replica < lengths.blocks[step].size(); ++replica) {
        const Block& block = lengths.blocks[step][replica];
        const int32_t* first = block.tensor.data<int32_t>();
        RETURN_IF_ERROR(
            PackBlock(stated ? Ints(first, first + block.tensor.elements()) : StoredLengths(block),
                      step, replica));
      }
    }
    dimension_.per_row = false;
    dimension_.row_lengths = {};
    dimension_.segment_axes = {inputs_[0]->axes[0], axis_};
    return absl::OkStatus();
  }

 private:
  absl::Status FindInputs() {
    for (Input& input : scenario_.inputs) {
      const auto uses = std::ranges::count(input.axes, axis_);
      if (uses == 0 || !HasData(input.source)) continue;
      REQUIRE(uses == 1 && input.axes[1] == axis_ && !input.axes[0].fixed(), input.place,
              ": to be packed, its 'shape' must begin with a name for the rows and then ",
              Quoted(dimension_.name));
      inputs_.push_back(&input);
    }
    REQUIRE(!inputs_.empty(), "no input has data to pack");
    for (const Input& input : scenario_.inputs) {
      REQUIRE(!HasData(input.source) || std::ranges::count(input.axes, axis_) > 0 ||
                  std::ranges::count(input.axes, inputs_[0]->axes[0]) == 0,
              input.place,
              ": it has one entry for each document, which has no place in a packed "
              "row; repeat it for each position");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> EmptyRows(int64_t rows, IntSpan features, const Tensor& pad_value) {
    const Shape shape(pad_value.type(), Join({{rows, row_length()}, features}));
    RETURN_IF_ERROR(tensors_.Reserve(shape));
    return Filled(shape.dims, pad_value, worker_);
  }

  absl::Status PackBlock(const Ints& lengths, size_t step, size_t replica) {
    ASSIGN_OR_RETURN(const Packing packing, PackDocuments(lengths, row_length()));
    ASSIGN_OR_RETURN(const Tensor ids,
                     EmptyRows(packing.rows, {}, Tensor::Scalar(DType::kS32, int64_t{0})));
    for (size_t i = 0; i < lengths.size(); ++i) {
      if (lengths[i] == 0) continue;
      const Packing::Place& place = packing.places[i];
      std::fill_n(ids.data<int32_t>() + Offset(place), lengths[i], place.segment);
    }
    dimension_.segments.blocks[step][replica] = {ids};
    for (Input* input : inputs_) {
      Block& block = input->source.blocks[step][replica];
      ASSIGN_OR_RETURN(block, At(input->place, Packed(block, input->pad_value, lengths, packing)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Block> Packed(const Block& block, const Tensor& pad_value, const Ints& lengths,
                               const Packing& packing) {
    const Ints stored = StoredLengths(block);
    REQUIRE(stored.size() == lengths.size(), "it has ", Plural(std::ssize(stored), "document"),
            ", but there are lengths for ", lengths.size());
    const IntSpan features = IntSpan(block.tensor.dims()).subspan(2);
    ASSIGN_OR_RETURN(const Tensor rows, EmptyRows(packing.rows, features, pad_value));
    const int64_t width = Product(features);
    const bool may_be_longer = HasData(dimension_.row_lengths) || block.row_lengths.empty();
    for (int64_t i = 0; i < std::ssize(lengths); ++i) {
      REQUIRE(may_be_longer ? lengths[i] <= stored[i] : lengths[i] == stored[i], "document ", i,
              " has length ", lengths[i], ", but the data holds ", stored[i]);
      if (lengths[i] == 0) continue;
      std::copy_n(block.tensor.element(i * block.tensor.dims()[1] * width),
                  lengths[i] * width * rows.width(),
                  rows.element(Offset(packing.places[i]) * width));
    }
    return Block{rows};
  }

  int64_t row_length() const { return dimension_.pad_to.buckets[0]; }
  int64_t Offset(const Packing::Place& place) const {
    return place.row * row_length() + place.start;
  }

  const Axis axis_;
  Dimension& dimension_;
  Scenario& scenario_;
  TensorReader& tensors_;
  std::vector<Input*> inputs_;
  Worker worker_;
};

}  // namespace

absl::Status PackInputs(int dimension, Scenario& scenario, TensorReader& tensors) {
  return Packer(dimension, scenario, tensors).Run();
}

}  // namespace tpusim
