#include "sim/scenario/tensor_reader.h"

#include <array>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "sim/formats/csv.h"
#include "sim/formats/npy.h"

namespace tpusim {
namespace {

// Nested lists, in two passes: one for the sizes and one for the elements.
class Lists {
 public:
  Lists(const Json& json, uint32_t jagged) : json_(json), jagged_(jagged) {}

  absl::Status Measure() { return Located(Measure(json_.raw(), 0)); }
  const Dims& dims() const { return dims_; }

  absl::StatusOr<Block> Fill(Tensor tensor) {
    if (jagged_ != 0) std::fill_n(tensor.data(), tensor.shape().bytes(), std::byte{0});
    strides_ = View::Dense(dims_).strides;
    RETURN_IF_ERROR(Located(Store(json_.raw(), 0, 0, tensor)));
    for (Ints& lengths : row_lengths_) std::ranges::replace(lengths, kUnseen, 0);
    return Block{std::move(tensor), std::move(row_lengths_),
                 has_numbers_ ? kMaxRank : static_cast<int>(dims_.size())};
  }

 private:
  static constexpr int64_t kUnseen = -1;

  absl::Status Measure(const nlohmann::json& node, size_t depth) {
    if (!node.is_array()) {
      REQUIRE(depth == dims_.size(), "expected a list like the others, not ", Describe(node));
      has_numbers_ = true;
      return absl::OkStatus();
    }
    if (depth == dims_.size()) {
      REQUIRE(!has_numbers_, "expected a number like the others, not a list");
      REQUIRE(depth < kMaxRank, "the rank is above the limit of ", kMaxRank);
      dims_.push_back(std::ssize(node));
    }
    RETURN_IF_ERROR(NoteLength(depth, std::ssize(node)));
    return ForEachItem(node, [&](const nlohmann::json& item) { return Measure(item, depth + 1); });
  }

  absl::Status NoteLength(size_t depth, int64_t length) {
    if ((jagged_ >> depth & 1) == 0) {
      REQUIRE(length == dims_[depth], "this list has ", length, " entries and an earlier one has ",
              dims_[depth], "; rows may differ only in an input whose dimension has \"per_row\"");
      return absl::OkStatus();
    }
    row_lengths_.resize(std::max(row_lengths_.size(), depth + 1));
    row_lengths_[depth].resize(dims_[0], kUnseen);
    int64_t& known = row_lengths_[depth][index_[0]];
    REQUIRE(known == kUnseen || known == length, "this list has ", length,
            " entries and an earlier one of the same row has ", known);
    known = length;
    dims_[depth] = std::max(dims_[depth], length);
    return absl::OkStatus();
  }

  absl::Status Store(const nlohmann::json& node, size_t depth, int64_t at, const Tensor& tensor) {
    if (node.is_array()) {
      return ForEachItem(node, [&](const nlohmann::json& item) {
        return Store(item, depth + 1, at + index_[depth] * strides_[depth], tensor);
      });
    }
    const std::optional<Number> number = NumberIn(node);
    REQUIRE(number, "expected a number, not ", Describe(node));
    return StoreNumber(*number, tensor.type(), tensor.element(at));
  }

  // After an error, `index_` still says where it was.
  template <class Visit>
  absl::Status ForEachItem(const nlohmann::json& list, const Visit& visit) {
    index_.push_back(0);
    for (const nlohmann::json& item : list) {
      RETURN_IF_ERROR(visit(item));
      ++index_.back();
    }
    index_.pop_back();
    return absl::OkStatus();
  }

  absl::Status Located(const absl::Status& status) const {
    if (status.ok() || index_.empty()) return At(json_.path(), status);
    return At(absl::StrCat(json_.path(), "[", absl::StrJoin(index_, "]["), "]"), status);
  }

  const Json& json_;
  uint32_t jagged_;
  Dims dims_;
  Dims strides_;
  Dims index_;
  std::vector<Ints> row_lengths_;
  bool has_numbers_ = false;
};

// These two return whether every value came through, rounded at most.
template <class T>
bool LoadDoubles(const T* from, absl::Span<double> to) {
  bool exact = true;
  for (size_t i = 0; i < to.size(); ++i) {
    to[i] = Widen(from[i]);
    if constexpr (std::is_integral_v<T>) exact &= std::abs(to[i]) < 0x1p53;
  }
  return exact;
}

template <class T>
bool StoreDoubles(absl::Span<const double> from, T* to) {
  constexpr TypeInfo kInfo = TypeInfo::Of<T>();
  constexpr bool kRounds = kInfo.kind == TypeKind::kFloat;
  constexpr double kMax = kRounds ? kInfo.max : std::min(kInfo.max, 0x1p53);
  bool held = true;
  for (size_t i = 0; i < from.size(); ++i) {
    const bool inside = from[i] >= kInfo.min && from[i] <= kMax;
    to[i] = Narrow<T>(inside || kRounds ? from[i] : 0);
    const double back = Widen(to[i]);
    held &= back == from[i] || (kRounds && inside && back == back);
  }
  return held;
}

// Plain loops, a block at a time. What they cannot vouch for is left to the checked conversion.
std::optional<Tensor> ConvertInBlocks(const Tensor& from, DType type) {
  constexpr int64_t kBlock = 1024;
  if (IsComplex(from.type()) || IsComplex(type)) return std::nullopt;
  std::array<double, kBlock> doubles{};
  Tensor to(from.shape().WithType(type));
  for (int64_t first = 0, count = from.elements(); first < count; first += kBlock) {
    const absl::Span<double> block(doubles.data(), std::min(kBlock, count - first));
    const auto load = [&]<class T>(T) { return LoadDoubles(from.data<T>() + first, block); };
    const auto store = [&]<class T>(T) { return StoreDoubles(block, to.data<T>() + first); };
    if (!VisitRealType(from.type(), load) || !VisitRealType(type, store)) return std::nullopt;
  }
  return to;
}

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
}

absl::StatusOr<Tensor> ReadColumn(const std::string& path, const Json& json) {
  std::string column;
  if (json.Find("column")) {
    ASSIGN_OR_RETURN(column, json.GetString("column"));
  }
  ASSIGN_OR_RETURN(const Ints lengths, At(json.path(), ReadLengths(path, column)));
  const Tensor tensor(Shape(DType::kS64, {std::ssize(lengths)}));
  std::ranges::copy(lengths, tensor.data<int64_t>());
  return At(json.path(), tensor.ConvertChecked(DType::kS32));
}

}  // namespace

absl::StatusOr<DType> ReadType(const Json& json) {
  ASSIGN_OR_RETURN(const std::string name, json.AsString());
  return At(json.path(), ParseType(name));
}

absl::StatusOr<Tensor> ReadScalar(const Json& json, DType type) {
  ASSIGN_OR_RETURN(const Number number, json.AsNumber());
  return At(json.path(), Tensor::FromNumbers({type, {}}, {number}));
}

absl::StatusOr<std::string> TensorReader::Locate(const std::string& name) {
  const auto [path, added] = files_.insert(PathBeside(scenario_path_, name));
  if (added) RETURN_IF_ERROR(CheckNotOverwritten(*path, options_));
  return *path;
}

absl::StatusOr<Block> TensorReader::Read(const Json& json, std::optional<DType> type,
                                         uint32_t jagged) {
  if (!json.is_object()) return ReadLists(json, type.value_or(DType::kF32), jagged);
  ASSIGN_OR_RETURN(Tensor tensor, json.Find("file") ? ReadFile(json, type) : ReadFlat(json, type));
  ASSIGN_OR_RETURN(tensor, At(json.path(), Convert(tensor, type.value_or(tensor.type()))));
  return Block{std::move(tensor)};
}

absl::StatusOr<Block> TensorReader::ReadLists(const Json& json, DType type, uint32_t jagged) {
  Lists lists(json, jagged);
  RETURN_IF_ERROR(lists.Measure());
  const Shape shape(type, lists.dims());
  RETURN_IF_ERROR(At(json.path(), Reserve(shape)));
  return lists.Fill(Tensor(shape));
}

absl::StatusOr<Tensor> TensorReader::ReadFlat(const Json& json, std::optional<DType> type) {
  RETURN_IF_ERROR(json.CheckKeys({"shape", "data", "dtype", "file"}));
  if (const std::optional<Json> stated = json.Find("dtype")) {
    ASSIGN_OR_RETURN(type, ReadType(*stated));
  }
  ASSIGN_OR_RETURN(const Json sizes, json.Get("shape"));
  ASSIGN_OR_RETURN(const Ints dims, sizes.AsInts(0, kMaxDimension));
  const Shape shape(type.value_or(DType::kF32), dims);
  RETURN_IF_ERROR(At(sizes.path(), shape.Validate()));
  ASSIGN_OR_RETURN(const Json data, json.Get("data"));
  ASSIGN_OR_RETURN(const Block flat, ReadLists(data, shape.type, 0));
  if (flat.tensor.rank() != 1) return data.Error("expected a flat list of numbers");
  if (flat.tensor.elements() != shape.elements()) {
    return data.Error("the shape ", ListText(dims), " takes ", Plural(shape.elements(), "number"),
                      ", not ", flat.tensor.elements());
  }
  return flat.tensor.Alias(shape);
}

absl::StatusOr<Tensor> TensorReader::ReadFile(const Json& json, std::optional<DType> expected) {
  ASSIGN_OR_RETURN(const std::string name, json.GetString("file"));
  ASSIGN_OR_RETURN(const std::string path, At(json.path(), Locate(name)));
  const std::string extension = ExtensionOf(name);
  if (extension == ".npz" || extension == ".safetensors") {
    RETURN_IF_ERROR(json.CheckKeys({"file", "key"}));
    ASSIGN_OR_RETURN(Tensor tensor, ReadFromArchive(path, json, expected));
    // These are unpacked, and not mapped.
    if (extension == ".npz" || BitWidth(tensor.type()) < 8)
      RETURN_IF_ERROR(At(json.path(), Reserve(tensor.shape())));
    return tensor;
  }
  if (json.Find("column") || extension == ".csv" || extension == ".tsv" || extension == ".txt") {
    RETURN_IF_ERROR(json.CheckKeys({"file", "column"}));
    return ReadColumn(path, json);
  }
  if (json.Find("key")) return json.Error("only .npz and .safetensors files have a 'key'");
  RETURN_IF_ERROR(json.CheckKeys({"file"}));
  if (const auto given = options_.tensors.find(name); given != options_.tensors.end()) {
    return given->second;
  }
  ASSIGN_OR_RETURN(const Bytes bytes, At(json.path(), Open(path)));
  REQUIRE(extension == ".npy" || IsNpy(bytes), json.path(), ": ", path,
          ": a tensor's file is .npy, .npz or .safetensors, or lengths in .csv, .tsv or .txt");
  return At(json.path(), At(path, ParseNpy(bytes, expected)));
}

absl::StatusOr<Tensor> TensorReader::ReadFromArchive(const std::string& path, const Json& json,
                                                     std::optional<DType> expected) {
  const std::string place = absl::StrCat(json.path(), ": ", path);
  std::unique_ptr<Archive>& archive = archives_[path];
  if (!archive) {
    ASSIGN_OR_RETURN(const Bytes bytes, At(json.path(), Open(path)));
    ASSIGN_OR_RETURN(archive,
                     At(place, ExtensionOf(path) == ".npz" ? OpenNpz(bytes, options_.max_memory)
                                                           : OpenSafetensors(bytes)));
  }
  if (json.Find("key")) {
    ASSIGN_OR_RETURN(const std::string key, json.GetString("key"));
    return At(place, archive->Read(key, expected));
  }
  const std::vector<std::string> keys = archive->keys();
  REQUIRE(keys.size() == 1, place, ": it holds ", keys.size(), " tensors, so 'key' must name one",
          keys.empty() ? "" : ", such as " + Quoted(keys[0]));
  return At(place, archive->Read(keys[0], expected));
}

absl::StatusOr<Tensor> TensorReader::Convert(const Tensor& tensor, DType type) {
  if (tensor.type() == type) return tensor;
  RETURN_IF_ERROR(Reserve(tensor.shape().WithType(type)));
  if (std::optional<Tensor> converted = ConvertInBlocks(tensor, type)) return *std::move(converted);
  return tensor.ConvertChecked(type);
}

absl::StatusOr<Bytes> TensorReader::Open(const std::string& path) {
  ASSIGN_OR_RETURN(Bytes bytes, ReadBytes(path));
  if (bytes.mapped) mapped_.push_back(bytes.mapped);
  return bytes;
}

absl::Status TensorReader::Reserve(const Shape& shape) {
  RETURN_IF_ERROR(shape.Validate());
  reserved_bytes_ += shape.bytes();
  REQUIRE(reserved_bytes_ <= options_.max_memory, "with this ", shape.ToString(),
          " the data takes ", ByteText(reserved_bytes_), ", above the limit of ",
          ByteText(options_.max_memory), " (--max-memory)");
  return absl::OkStatus();
}

}  // namespace tpusim
