#include "sim/expect/tensor_match.h"

#include <cmath>

#include "ops/base/text.h"
#include "sim/formats/json_writer.h"
#include "sim/formats/npy.h"

namespace tpusim {
namespace {

bool IsClose(Number got, Number want, DType type, Tolerance tolerance) {
  if (!IsInexact(type)) return NumberText(got) == NumberText(want);
  if (IsComplex(type)) {
    const std::complex<double> a = ToComplex(got);
    const std::complex<double> b = ToComplex(want);
    // A small part carries the rounding of the large one.
    if (IsFiniteNumber(b)) tolerance.atol += std::exchange(tolerance.rtol, 0) * std::abs(b);
    return IsClose(a.real(), b.real(), PartType(type), tolerance) &&
           IsClose(a.imag(), b.imag(), PartType(type), tolerance);
  }
  if (ToComplex(want).imag() != 0) return false;
  const double a = ToDouble(got);
  const double b = ToDouble(want);
  if (std::isnan(b)) return std::isnan(a);
  // The shortest text for an f32 is another number when it is read as an f64.
  if (a == b || (type != DType::kF64 && std::isfinite(a) && a == static_cast<float>(b)))
    return true;
  return std::isfinite(b) && std::abs(a - b) <= tolerance.atol + tolerance.rtol * std::abs(b);
}

Ints IndexAt(int64_t position, IntSpan dims) {
  Ints index(dims.size());
  for (int64_t d = std::ssize(dims) - 1; d >= 0; position /= dims[d--])
    index[d] = position % dims[d];
  return index;
}

std::string ShortText(const Tensor& tensor) {
  constexpr int64_t kMaxElements = 12;
  return absl::StrCat(NestedText(tensor, "[]", kMaxElements), " of shape ",
                      ListText(tensor.dims()));
}

}  // namespace

bool FitsInText(absl::Span<const Tensor> tensors, int64_t copies) {
  int64_t room = 1'000'000 / copies;
  for (const Tensor& tensor : tensors) {
    Dims entries = tensor.dims();
    std::ranges::replace(entries, 0, 1);  // Empty lists take room too.
    room -= Product(entries);
    if (room < 0) return false;
  }
  return true;
}

absl::StatusOr<ExpectedTensor> ExpectedTensor::Read(const Json& json, JsonPath path, DType type,
                                                    TensorReader& tensors) {
  ExpectedTensor expected;
  expected.path_ = std::move(path);
  if (json.is_object()) expected.spelling_ = json.Find("file") ? Spelling::kFile : Spelling::kFlat;
  std::optional<DType> read_as = IsComplex(type) ? DType::kC128
                                 : IsFloat(type) ? DType::kF64
                                                 : type;
  if (TensorReader::StatesItsType(json)) read_as.reset();
  absl::StatusOr<Block> want = tensors.Read(json, read_as);
  // A number that the output's type cannot hold is a wrong value, not bad input.
  if (!want.ok() && read_as) want = tensors.Read(json, DType::kF64);
  if (!want.ok() && !read_as && IsUntypedInNpy(type)) want = tensors.Read(json, type);
  ASSIGN_OR_RETURN(expected.want_, std::move(want));
  if (json.Find("dtype")) expected.stated_type_ = expected.want_.tensor.type();
  return expected;
}

bool ExpectedTensor::HasShapeOf(const Tensor& got) const {
  return IntSpan(got.dims()).subspan(0, want_.guessed_from) == IntSpan(want_.tensor.dims());
}

JsonPath ExpectedTensor::PathOfElement(int64_t index) const {
  JsonPath path = path_;
  if (spelling_ == Spelling::kFlat) {
    path.insert(path.end(), {"data", absl::StrCat(index)});
  } else {
    for (int64_t i : IndexAt(index, want_.tensor.dims())) path.push_back(absl::StrCat(i));
  }
  return path;
}

std::optional<Mismatch> ExpectedTensor::Compare(const Tensor& got, Tolerance tolerance) const {
  const Tensor& want = want_.tensor;
  Mismatch mismatch;
  if (!HasShapeOf(got) || stated_type_.value_or(got.type()) != got.type()) {
    mismatch.message =
        HasShapeOf(got)
            ? absl::StrCat("is ", TypeName(got.type()), ", expected ", TypeName(want.type()))
            : absl::StrCat("is ", ShortText(got), ", expected ", ShortText(want));
    if (spelling_ != Spelling::kFile && FitsInText({got})) {
      JsonWriter json;
      mismatch.update[path_] =
          (spelling_ == Spelling::kFlat ? json.Array(got) : json.Nested(got)).Take();
    }
    return mismatch;
  }
  if (got == want) return std::nullopt;
  int64_t wrong = 0;
  for (int64_t i = 0, count = got.elements(); i < count; ++i) {
    if (got.at(i) == want.at(i) || IsClose(got.at(i), want.at(i), got.type(), tolerance)) continue;
    if (wrong++ == 0) {
      mismatch.message =
          absl::StrCat("is ", NumberText(got.at(i), got.type()),
                       got.rank() == 0 ? "" : " at " + ListText(IndexAt(i, got.dims())),
                       ", expected ", NumberText(want.at(i), want.type()));
    }
    if (spelling_ == Spelling::kFile) continue;
    mismatch.update[PathOfElement(i)] = JsonWriter().Element(got.at(i), got.type()).Take();
  }
  if (wrong == 0) return std::nullopt;
  if (wrong > 1) absl::StrAppend(&mismatch.message, "; ", wrong, " of ", got.elements(), " differ");
  return mismatch;
}

}  // namespace tpusim
