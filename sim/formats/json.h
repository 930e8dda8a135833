#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/base/ints.h"
#include "ops/tensor/number.h"

namespace tpusim {

class Json;
struct Bytes;

struct JsonOptions {
  int64_t max_memory = std::numeric_limits<int64_t>::max();

  // The root's list of this name is left empty, so it may be of any length. Its objects go to
  // `visit`, if there is one, as they are read.
  std::optional<std::string> streamed_list;
  std::function<absl::Status(const Json& item)> visit;
};

// A value in a JSON document, and the way to it. Errors read "inputs[2] ('x').shape: cause".
class Json {
 public:
  static constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

  // Takes comments and a byte-order mark; refuses repeated keys and deep nesting. A syntax error
  // starts with its line and column.
  static absl::StatusOr<Json> Parse(absl::string_view text);
  static absl::StatusOr<Json> Parse(const Bytes& text, const JsonOptions& options);

  // The same for a file. Only this call's own errors name the file.
  static absl::StatusOr<Json> Load(const std::string& path, const JsonOptions& options = {});

  bool is_null() const;
  bool is_bool() const;
  bool is_number() const;
  bool is_string() const;
  bool is_list() const;
  bool is_object() const;

  absl::StatusOr<bool> AsBool() const;
  absl::StatusOr<std::string> AsString() const;
  absl::StatusOr<int64_t> AsInt(int64_t min = kMin, int64_t max = kMax) const;
  absl::StatusOr<Ints> AsInts(int64_t min = kMin, int64_t max = kMax) const;
  absl::StatusOr<Number> AsNumber() const;  // Also true, false, "nan", "inf" and "-inf".
  absl::StatusOr<double> AsDouble() const;
  absl::StatusOr<std::vector<std::string>> AsStrings() const;

  // The position of this string among `choices`.
  absl::StatusOr<int> AsChoice(const std::vector<std::string>& choices) const;

  absl::StatusOr<std::vector<Json>> Items() const;
  absl::StatusOr<std::vector<std::pair<std::string, Json>>> Members() const;  // Sorted by key.

  // Requires an object with no other keys than these.
  absl::Status CheckKeys(const std::vector<std::string>& known) const;
  std::optional<Json> Find(absl::string_view key) const;
  absl::StatusOr<Json> Get(absl::string_view key) const;

  // Shorthands for Get(key) and then As...().
  absl::StatusOr<std::string> GetString(absl::string_view key) const;
  absl::StatusOr<int64_t> GetInt(absl::string_view key, int64_t min, int64_t max = kMax) const;

  // The same value, with the user's name for it added to the path.
  Json Named(absl::string_view name) const;

  const std::string& path() const { return path_; }
  const nlohmann::json& raw() const { return *node_; }

  template <class... Parts>
  absl::Status Error(const Parts&... parts) const {
    return At(path_, Invalid(parts...));
  }

  // "expected a list, not the string 'x'".
  absl::Status Expected(absl::string_view wanted) const;

 private:
  class TreeBuilder;

  Json(std::shared_ptr<const nlohmann::json> node, std::string path)
      : node_(std::move(node)), path_(std::move(path)) {}
  Json Item(size_t index) const;
  Json Member(absl::string_view key, const nlohmann::json& value) const;

  std::shared_ptr<const nlohmann::json> node_;
  std::string path_;
};

// What Json::AsNumber reads, without the cost of a path.
std::optional<Number> NumberIn(const nlohmann::json& node);

// "the string 'x'", "a list".
std::string Describe(const nlohmann::json& node);

}  // namespace tpusim
