#include "sim/formats/archive.h"

#include <zip.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/tensor/packed_bits.h"
#include "sim/formats/json.h"
#include "sim/formats/npy.h"

namespace tpusim {
namespace {

absl::Status UnknownKey(const std::string& key, const Archive& archive) {
  return Invalid("there is no tensor ", Quoted(key), Suggestion(key, archive.keys()));
}

class Npz final : public Archive {
 public:
  Npz(Bytes file, zip_t* zip, int64_t max_bytes)
      : file_(std::move(file)), zip_(zip, zip_discard), max_bytes_(max_bytes) {}

  std::vector<std::string> keys() const override {
    std::vector<std::string> names;
    for (int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      const char* name = zip_get_name(zip_.get(), i, 0);
      if (name != nullptr) names.emplace_back(absl::StripSuffix(name, ".npy"));
    }
    return names;
  }

  absl::StatusOr<Tensor> Read(const std::string& key, std::optional<DType> expected) override {
    zip_stat_t entry;
    if (zip_stat(zip_.get(), (key + ".npy").c_str(), 0, &entry) != 0) return UnknownKey(key, *this);
    ASSIGN_OR_RETURN(const Bytes bytes, At(Quoted(key), Unpack(entry)));
    return At(Quoted(key), ParseNpy(bytes, expected));
  }

 private:
  absl::StatusOr<Bytes> Unpack(const zip_stat_t& entry) {
    constexpr uint64_t kBestDeflateRatio = 1032;
    REQUIRE(entry.size / kBestDeflateRatio <= static_cast<uint64_t>(file_.size), "it claims ",
            entry.size, " bytes, more than the file can hold");
    const auto size = static_cast<int64_t>(entry.size);
    REQUIRE(size <= max_bytes_, "it unpacks to ", ByteText(size), ", above the limit of ",
            ByteText(max_bytes_), " (--max-memory)");
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
    REQUIRE(member, zip_strerror(zip_.get()));
    Bytes bytes{AllocateBuffer(size), size};
    char beyond = 0;  // The checksum is compared once the end has been read.
    REQUIRE(zip_fread(member.get(), bytes.buffer.get(), size) == size &&
                zip_fread(member.get(), &beyond, 1) == 0,
            "the entry is damaged");
    return bytes;
  }

  Bytes file_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_;
  int64_t max_bytes_;
};

class Safetensors final : public Archive {
 public:
  Safetensors(Bytes file, Json header, int64_t data_start)
      : file_(std::move(file)), header_(std::move(header)), data_start_(data_start) {}

  std::vector<std::string> keys() const override {
    std::vector<std::string> names;
    const auto members = header_.Members();
    for (const auto& [name, entry] : *members) {
      if (name != "__metadata__") names.push_back(name);
    }
    return names;
  }

  absl::StatusOr<Tensor> Read(const std::string& key, std::optional<DType> /*expected*/) override {
    const std::optional<Json> entry = header_.Find(key);
    if (!entry) return UnknownKey(key, *this);
    ASSIGN_OR_RETURN(const Shape shape, ShapeOf(*entry));
    ASSIGN_OR_RETURN(const Json offsets, entry->Get("data_offsets"));
    ASSIGN_OR_RETURN(const Ints range, offsets.AsInts(0));
    if (range.size() != 2 || range[1] - range[0] != PackedBytes(shape)) {
      return offsets.Error(ListText(range), " is not the ", PackedBytes(shape), " bytes of ",
                           shape.ToString());
    }
    if (range[1] > file_.size - data_start_) return entry->Error("the file is cut short");
    const int64_t start = data_start_ + range[0];
    if (BitWidth(shape.type) >= 8) return At(Quoted(key), ElementsAt(file_, start, shape));
    Tensor unpacked(shape);
    UnpackBits(file_.buffer.get() + start, unpacked);
    return unpacked;
  }

 private:
  // Most names are XLA's, or would be without their underscore.
  static absl::StatusOr<DType> TypeNamed(std::string name) {
    if (name == "f4") return DType::kF4E2M1FN;
    if (name == "f8_e4m3") return DType::kF8E4M3FN;
    if (name == "f8_e8m0") return DType::kF8E8M0FNU;
    if (name.starts_with('i')) name[0] = 's';
    if (name.starts_with("f8_")) name.erase(2, 1);
    return ParseType(name);
  }

  static absl::StatusOr<Shape> ShapeOf(const Json& entry) {
    ASSIGN_OR_RETURN(const std::string code, entry.GetString("dtype"));
    const absl::StatusOr<DType> type = TypeNamed(absl::AsciiStrToLower(code));
    if (!type.ok()) return entry.Error("the element type ", Quoted(code), " is not supported");
    ASSIGN_OR_RETURN(const Json sizes, entry.Get("shape"));
    ASSIGN_OR_RETURN(const Ints dims, sizes.AsInts(0));
    const Shape shape(*type, dims);
    RETURN_IF_ERROR(At(entry.path(), shape.Validate()));
    return shape;
  }

  Bytes file_;
  Json header_;
  int64_t data_start_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> OpenNpz(Bytes file, int64_t max_bytes) {
  zip_source_t* source = zip_source_buffer_create(file.buffer.get(), file.size, 0, nullptr);
  zip_t* zip = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (zip == nullptr) {
    zip_source_free(source);
    return Invalid("this is not a .npz file, or it is cut short");
  }
  return std::make_unique<Npz>(std::move(file), zip, max_bytes);
}

absl::StatusOr<std::unique_ptr<Archive>> OpenSafetensors(Bytes file) {
  int64_t length = -1;
  constexpr int64_t kPrefix = sizeof length;
  if (file.size >= kPrefix) std::memcpy(&length, file.buffer.get(), kPrefix);
  REQUIRE(length >= 0 && length <= std::min(file.size - kPrefix, kMaxTextBytes),
          "this is not a safetensors file, or it is cut short in its header");
  ASSIGN_OR_RETURN(Json header, At("header", Json::Parse(file.view().substr(kPrefix, length))));
  if (!header.is_object()) return At("header", header.Expected("an object"));
  return std::make_unique<Safetensors>(std::move(file), std::move(header), kPrefix + length);
}

}  // namespace tpusim
