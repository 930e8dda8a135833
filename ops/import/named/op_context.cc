#include "ops/import/named/op_context.h"

#include "absl/strings/substitute.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

absl::StatusOr<int64_t> FromStart(absl::string_view attribute, int64_t axis, int rank) {
  REQUIRE(rank > 0, attribute, " is ", axis, ", but a scalar has no dimensions");
  REQUIRE(axis >= -rank && axis < rank, attribute, " is ", axis, ", but must be from ", -rank,
          " to ", rank - 1);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace

Value OpContext::input(int i, DType number_type) const {
  const auto* value = std::get_if<Value>(&inputs_[i]);
  return value != nullptr ? *value : b.Scalar(number_type, std::get<Number>(inputs_[i]));
}

absl::StatusOr<Values> OpContext::InputsOfOneType(int first) const {
  DType type = DType::kF32;
  for (int i = first; i < std::ssize(inputs_); ++i) {
    if (const auto* value = std::get_if<Value>(&inputs_[i])) type = value->type();
  }
  Values values;
  for (int i = first; i < std::ssize(inputs_); ++i) {
    values.push_back(input(i, type));
    RETURN_IF_ERROR(b.status());
    REQUIRE(values.back().type() == type, "the inputs must have one type, not ",
            TypeName(values.back().type()), " and ", TypeName(type), "; add a Cast");
  }
  return values;
}

absl::StatusOr<int64_t> OpContext::Axis(const std::string& attribute, int rank,
                                        int64_t otherwise) const {
  return FromStart(attribute, Get(attribute, otherwise), rank);
}

absl::StatusOr<Ints> OpContext::Axes(const std::string& attribute, int rank) const {
  const Ints given = Get(attribute, Sequence(rank));
  Ints axes;
  for (int64_t signed_axis : given) {
    ASSIGN_OR_RETURN(const int64_t axis, FromStart(attribute, signed_axis, rank));
    REQUIRE(!Contains(axes, axis), attribute, " ", ListText(given), " lists dimension ", axis,
            " twice");
    axes.push_back(axis);
  }
  return axes;
}

Value OpContext::RequireEqual(Value x, const Size& size, const Size& other,
                              const std::string& message) const {
  return size == other ? x : Require(x, size, Direction::kEq, other, message);
}

Value OpContext::RequireAtLeast(Value x, const Size& size, const Size& other,
                                const std::string& message) const {
  const int64_t least_possible = size.real ? 0 : size.bound;
  return least_possible >= other.bound ? x : Require(x, size, Direction::kGe, other, message);
}

Value OpContext::Require(Value x, const Size& size, Direction direction, const Size& other,
                         const std::string& message) const {
  if (!size.real && !other.real) {
    return b.Fail(Invalid(absl::Substitute(message, size.bound, other.bound)));
  }
  const Values sizes{b.AsValue(size), b.AsValue(other)};
  return b.Assert(x, b.Compare(direction, sizes[0], sizes[1]), message, sizes);
}

}  // namespace tpusim
