#pragma once

#include <optional>

#include "sim/check/difference.h"
#include "sim/expect/expectations.h"
#include "sim/scenario/tensor_reader.h"

namespace tpusim {

// Whether so many `copies` of them are small enough for an update to write into a scenario.
bool FitsInText(absl::Span<const Tensor> tensors, int64_t copies = 1);

// A tensor in `expect`, with its spelling, so that an update can keep that.
class ExpectedTensor {
 public:
  // `type` is that of the tensors that it will be compared with.
  static absl::StatusOr<ExpectedTensor> Read(const Json& json, JsonPath path, DType type,
                                             TensorReader& tensors);

  // Floats are equal within the tolerance, and NaN is equal to NaN.
  std::optional<Mismatch> Compare(const Tensor& got, Tolerance tolerance) const;

 private:
  enum class Spelling : uint8_t { kLists, kFlat, kFile };

  bool HasShapeOf(const Tensor& got) const;
  JsonPath PathOfElement(int64_t index) const;

  JsonPath path_;
  Block want_;
  Spelling spelling_ = Spelling::kLists;
  std::optional<DType> stated_type_;
};

}  // namespace tpusim
