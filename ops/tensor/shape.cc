#include "ops/tensor/shape.h"

#include "absl/strings/str_join.h"
#include "ops/base/limit.h"

namespace tpusim {

std::string Shape::ToString() const {
  std::string text = absl::StrCat(TypeName(type), "[");
  for (int d = 0; d < rank(); ++d) {
    absl::StrAppend(&text, d > 0 ? "," : "", d < kMaxRank && bounded(d) ? "<=" : "", dims[d]);
  }
  return text + "]";
}

bool Shape::CanEqual(const Shape& other) const {
  if (type != other.type || rank() != other.rank()) return false;
  for (int d = 0; d < rank(); ++d) {
    if (dims[d] != other.dims[d] && !bounded(d) && !other.bounded(d)) return false;
  }
  return true;
}

absl::Status Shape::Validate() const {
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  REQUIRE_LIMIT(rank() <= kMaxRank, "rank ", rank(), " is above the limit of ", kMaxRank);
  int64_t span = 1;  // Counts an empty dimension as 1, because strides skip over it.
  for (int64_t size : dims) {
    REQUIRE(size >= 0, ToString(), " has the negative size ", size);
    REQUIRE_LIMIT(size <= kMaxDimension, ToString(), " has a dimension above the limit of ",
                  kMaxDimension);
    span = Product({span, std::max<int64_t>(size, 1)});
  }
  REQUIRE_LIMIT(span <= kMaxElements, ToString(), " has too many elements to address");
  return absl::OkStatus();
}

std::string ShapesText(absl::Span<const Shape> shapes) {
  constexpr size_t kMaxShown = 8;
  const auto append = [](std::string* out, const Shape& shape) { *out += shape.ToString(); };
  return absl::StrJoin(shapes.subspan(0, kMaxShown), ", ", append) +
         (shapes.size() > kMaxShown ? ", ..." : "");
}

}  // namespace tpusim
