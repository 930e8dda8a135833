#include "ops/tensor/tensor.h"

namespace tpusim {

Tensor Tensor::Scalar(DType type, Number value) { return FromNumbers({type, {}}, {value}).value(); }

absl::StatusOr<Tensor> Tensor::FromNumbers(const Shape& shape, absl::Span<const Number> numbers) {
  RETURN_IF_ERROR(shape.Validate());
  REQUIRE(shape.elements() == std::ssize(numbers), shape.ToString(), " has ", shape.elements(),
          " elements, but ", numbers.size(), " are given");
  Tensor tensor(shape);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    RETURN_IF_ERROR(StoreNumber(numbers[i], shape.type, tensor.element(i)));
  }
  return tensor;
}

bool Tensor::IsSoleOwner() const {
  if (buffer_.use_count() != 1) return false;
  // use_count() orders nothing. Dropping a copy does, after the reads of every earlier owner.
  Buffer(buffer_).reset();
  return true;
}

Tensor Tensor::Parts() const {
  return IsComplex(type()) ? Alias({PartType(type()), Join({dims(), {2}})}) : *this;
}

absl::StatusOr<Tensor> Tensor::ConvertChecked(DType to) const {
  if (to == type()) return *this;
  Tensor converted(shape_.WithType(to));
  for (int64_t i = 0, count = elements(); i < count; ++i) {
    RETURN_IF_ERROR(StoreNumber(at(i), to, converted.element(i)));
  }
  return converted;
}

bool Tensor::operator==(const Tensor& other) const {
  return shape_ == other.shape_ && has_value() == other.has_value() &&
         (data() == other.data() || bytes() == other.bytes());
}

std::string NestedText(const Tensor& tensor, absl::string_view brackets, int64_t max_elements) {
  if (tensor.elements() == 0) return std::string(brackets);
  std::string text;
  int64_t next = 0;
  const auto append = [&](const auto& self, int dim) -> void {
    if (dim == tensor.rank()) {
      const DType part = PartType(tensor.type());
      const Number number = tensor.at(next++);
      text += IsComplex(tensor.type()) && brackets == "{}"
                  ? absl::StrCat("(", NumberText(ToDouble(number), part), ", ",
                                 NumberText(ToComplex(number).imag(), part), ")")
                  : NumberText(number, tensor.type());
      return;
    }
    text += brackets[0];
    for (int64_t i = 0; i < tensor.dims()[dim]; ++i) {
      if (i > 0) text += ", ";
      if (next >= max_elements) {
        text += "...";
        break;
      }
      self(self, dim + 1);
    }
    text += brackets[1];
  };
  append(append, 0);
  return text;
}

}  // namespace tpusim
