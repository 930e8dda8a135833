#include "sim/formats/npy.h"

#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"

namespace tpusim {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";

// "f4". NumPy knows ml_dtypes' types only by their size.
std::string TypeCode(DType type) {
  const bool is_foreign = VisitType(
      type, []<class T>(T) { return (NarrowFloat<T> || NarrowInt<T>)&&!std::is_same_v<T, Half>; });
  return absl::StrCat(is_foreign ? "V" : NumpyTypeName(type).substr(0, 1), ByteWidth(type));
}

absl::StatusOr<DType> TypeWithCode(absl::string_view code, std::optional<DType> expected) {
  if (code == "f1") return DType::kF8E5M2;  // As ml_dtypes writes it.
  if (code == "V1") {
    REQUIRE(expected && IsUntypedInNpy(*expected),
            "the file holds 8-bit or 4-bit elements, and does not say of which type; state it as "
            "'dtype', such as \"f8e4m3fn\" or \"s4\"");
    return *expected;
  }
  for (DType type : kAllTypes) {
    if (TypeCode(type) == code) return type;
  }
  return Invalid("NumPy's type code ", Quoted(code), " is not supported",
                 code == "O" ? ": it holds pickled Python objects, such as rows of different "
                               "lengths; save a rectangular array and its row lengths"
                             : "");
}

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
// Gives what follows a key.
absl::StatusOr<absl::string_view> Field(absl::string_view header, absl::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  REQUIRE(colon != absl::string_view::npos, "the header lacks ", Quoted(key));
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Dims> ParseDims(absl::string_view field) {
  const size_t close = field.find(')');
  REQUIRE(absl::StartsWith(field, "(") && close != absl::string_view::npos,
          "the header's shape is not a tuple");
  Dims dims;
  for (absl::string_view size :
       absl::StrSplit(field.substr(1, close - 1), ',', absl::SkipWhitespace())) {
    REQUIRE(absl::SimpleAtoi(absl::StripSuffix(size, "L"), &dims.emplace_back()),
            "the header's shape holds ", Quoted(size));
  }
  return dims;
}

absl::StatusOr<absl::string_view> HeaderOf(absl::string_view file) {
  REQUIRE(absl::ConsumePrefix(&file, kMagic), "this is not a .npy file");
  REQUIRE(file.size() >= 6, "the file is cut short in its header");
  REQUIRE(file[0] >= 1 && file[0] <= 3, "version ", int{file[0]}, " of .npy is not supported");
  const size_t field_width = file[0] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 2, field_width);
  file.remove_prefix(2 + field_width);
  REQUIRE(length <= file.size(), "the file is cut short in its header");
  return file.substr(0, length);
}

}  // namespace

absl::StatusOr<Tensor> ElementsAt(const Bytes& file, int64_t offset, const Shape& shape,
                                  bool big_endian) {
  RETURN_IF_ERROR(shape.Validate());
  REQUIRE(shape.bytes() <= file.size - offset, "the file is cut short: ", shape.ToString(),
          " takes ", shape.bytes(), " bytes, and ", file.size - offset, " are left");
  const Tensor stored(shape, Buffer(file.buffer, file.buffer.get() + offset));
  REQUIRE(shape.type != DType::kPred ||
              std::ranges::all_of(stored.bytes(), [](char byte) { return (byte & ~1) == 0; }),
          "a boolean element is neither 0 nor 1");
  const int width = stored.width();
  if (!big_endian && reinterpret_cast<uintptr_t>(stored.data()) % width == 0) return stored;
  Tensor copy(shape);
  file.CopyOut(offset, shape.bytes(), copy.data());
  const int word = ByteWidth(PartType(shape.type));
  for (int64_t at = 0, end = big_endian ? shape.bytes() : 0; at < end; at += word) {
    std::reverse(copy.data() + at, copy.data() + at + word);
  }
  return copy;
}

bool IsNpy(const Bytes& file) { return absl::StartsWith(file.view(), kMagic); }

bool IsUntypedInNpy(DType type) { return TypeCode(type) == "V1"; }

absl::StatusOr<Tensor> ParseNpy(const Bytes& file, std::optional<DType> expected) {
  ASSIGN_OR_RETURN(const absl::string_view header, HeaderOf(file.view()));
  ASSIGN_OR_RETURN(absl::string_view code, Field(header, "descr"));
  REQUIRE(absl::ConsumePrefix(&code, "'") || absl::ConsumePrefix(&code, "\""),
          "structured arrays are not supported");
  code = code.substr(0, code.find_first_of("'\""));
  const bool big_endian = absl::StartsWith(code, ">");
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  ASSIGN_OR_RETURN(const DType type, TypeWithCode(code, expected));
  ASSIGN_OR_RETURN(const absl::string_view order, Field(header, "fortran_order"));
  const bool fortran = absl::StartsWith(order, "True");
  REQUIRE(fortran || absl::StartsWith(order, "False"), "the header's fortran_order is damaged");
  ASSIGN_OR_RETURN(const absl::string_view tuple, Field(header, "shape"));
  ASSIGN_OR_RETURN(Dims dims, ParseDims(tuple));

  if (fortran) std::ranges::reverse(dims);
  const int64_t offset = header.data() + header.size() - file.view().data();
  ASSIGN_OR_RETURN(Tensor tensor, ElementsAt(file, offset, {type, dims}, big_endian));
  if (!fortran) return tensor;
  Ints reversed = Sequence(tensor.rank());
  std::ranges::reverse(reversed);
  Worker worker;
  return Densify(tensor, View::Dense(dims).Select(reversed), worker);
}

// NumPy ends its header with a comma, so `--save` can tell its own files from a user's.
std::string NpyHeader(const Shape& shape) {
  const bool ordered = ByteWidth(shape.type) > 1 && shape.type != DType::kBF16;
  std::string literal =
      absl::StrCat("{'descr': '", ordered ? "<" : "|", TypeCode(shape.type),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape.dims, ", "),
                   shape.rank() == 1 ? "," : "", ")}");
  constexpr int64_t kPrefix = 10;
  constexpr int64_t kAlignment = 64;
  const int64_t length = RoundUp(kPrefix + std::ssize(literal) + 1, kAlignment) - kPrefix;
  literal.resize(length - 1, ' ');
  const std::string sizes = {1, 0, static_cast<char>(length), static_cast<char>(length >> 8)};
  return absl::StrCat(kMagic, sizes, literal, "\n");
}

absl::StatusOr<AtomicFile> DraftNpy(const std::string& path, const Tensor& tensor) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  file.Write(NpyHeader(tensor.shape()));
  file.Write(tensor.bytes());
  RETURN_IF_ERROR(file.Close());
  return file;
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor) {
  ASSIGN_OR_RETURN(AtomicFile file, DraftNpy(path, tensor));
  return file.Commit();
}

}  // namespace tpusim
