#include "ops/tensor/dtype.h"

#include <array>

#include "absl/strings/str_join.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

#define TPUSIM_XLA_NAME(enumerator, xla_name, numpy_name, ...) absl::string_view(xla_name),
#define TPUSIM_NUMPY_NAME(enumerator, xla_name, numpy_name, ...) absl::string_view(numpy_name),
constexpr std::array kXlaNames = {TPUSIM_DTYPES(TPUSIM_XLA_NAME)};
constexpr std::array kNumpyNames = {TPUSIM_DTYPES(TPUSIM_NUMPY_NAME)};

}  // namespace

absl::string_view TypeName(DType type) { return kXlaNames[static_cast<int>(type)]; }

absl::string_view NumpyTypeName(DType type) { return kNumpyNames[static_cast<int>(type)]; }

absl::StatusOr<DType> ParseType(absl::string_view name) {
  for (size_t i = 0; i < kXlaNames.size(); ++i) {
    if (name == kXlaNames[i] || name == kNumpyNames[i]) return static_cast<DType>(i);
  }
  return Invalid("the type ", Quoted(name), " is not supported; the types are ",
                 absl::StrJoin(kXlaNames, " "));
}

}  // namespace tpusim
