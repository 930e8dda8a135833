#pragma once

#include <optional>

#include "ops/analysis/dim_layout.h"
#include "ops/tensor/tensor.h"

namespace tpusim {

struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-6;
};

// The element of an output that is furthest off.
struct Difference {
  int output = 0;
  int64_t replica = 0;
  int64_t element = 0;
  // 0 if all are within the tolerance. Not finite where a number has become NaN or infinite, or the
  // shape has changed.
  double size = 0;
};

std::vector<int> OutputsOf(absl::Span<const Difference> differences);

// Takes out the outputs that differ `anyway`.
void Subtract(std::vector<Difference>& differences, absl::Span<const Difference> anyway);

// The elements of a tensor that lie in the runs along each axis.
struct Subarray {
  const Tensor& tensor;
  absl::Span<const Runs> axes;
};

// Element by element, in order; NaN equals NaN. Where one has more indices along an axis, as the
// x[:, 1:] of a document may, those at either end are left over.
Difference Compare(Subarray before, Subarray after, Tolerance tolerance);
Difference Compare(const Tensor& before, const Tensor& after, Tolerance tolerance);

// The same for two lists of tensors whose elements may come in any order.
Difference CompareUnordered(absl::Span<const Tensor> before, absl::Span<const Tensor> after,
                            Tolerance tolerance);

// The first element that is NaN or infinite.
std::optional<Difference> FindNonFinite(Subarray subarray);
std::optional<Difference> FindNonFinite(const Tensor& tensor);

}  // namespace tpusim
