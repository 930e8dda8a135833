#pragma once

#include <utility>
#include <vector>

#include "ops/tensor/buffer_pool.h"
#include "ops/tensor/number.h"
#include "ops/tensor/shape.h"

namespace tpusim {

// A dense row-major array. Copies share their memory, so only the one who made a tensor, or its
// sole owner, may write to it.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const Shape& shape) : Tensor(shape, AllocateBuffer(shape.bytes())) {}
  Tensor(Shape shape, Buffer buffer) : shape_(std::move(shape)), buffer_(std::move(buffer)) {}

  // For a value that the type is known to hold.
  static Tensor Scalar(DType type, Number value);
  static absl::StatusOr<Tensor> FromNumbers(const Shape& shape, absl::Span<const Number> numbers);

  bool has_value() const { return buffer_ != nullptr; }
  void Release() { buffer_.reset(); }
  bool IsSoleOwner() const;

  const Shape& shape() const { return shape_; }
  DType type() const { return shape_.type; }
  const Dims& dims() const { return shape_.dims; }
  int rank() const { return shape_.rank(); }
  int width() const { return ByteWidth(shape_.type); }
  int64_t elements() const { return shape_.elements(); }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(buffer_.get());
  }
  std::byte* element(int64_t index) const { return data() + index * width(); }
  absl::string_view bytes() const { return {data<char>(), static_cast<size_t>(shape_.bytes())}; }
  Number at(int64_t index) const { return LoadNumber(type(), element(index)); }

  // The same memory, from element `first` on, under another shape.
  Tensor Alias(Shape shape, int64_t first = 0) const {
    return {std::move(shape), Buffer(buffer_, element(first))};
  }

  // A complex tensor's memory as real numbers, with a last dimension of 2. Any other as it is.
  Tensor Parts() const;

  // Converts by `StoreNumber`'s rules: a value that does not fit is an error.
  absl::StatusOr<Tensor> ConvertChecked(DType to) const;

  // The same shape and bits.
  bool operator==(const Tensor& other) const;

 private:
  Shape shape_;
  Buffer buffer_;
};

using Tensors = std::vector<Tensor>;

// Nested lists, "{{1, 2}, {3, 4}}", that end in "..." after `max_elements` elements. In braces
// they are HLO's, where a complex number is a pair.
std::string NestedText(const Tensor& tensor, absl::string_view brackets,
                       int64_t max_elements = std::numeric_limits<int64_t>::max());

}  // namespace tpusim
