#include "sim/formats/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"

namespace tpusim {

using Node = nlohmann::json;

bool Json::is_null() const { return node_->is_null(); }
bool Json::is_bool() const { return node_->is_boolean(); }
bool Json::is_number() const { return node_->is_number(); }
bool Json::is_string() const { return node_->is_string(); }
bool Json::is_list() const { return node_->is_array(); }
bool Json::is_object() const { return node_->is_object(); }

absl::StatusOr<bool> Json::AsBool() const {
  if (!is_bool()) return Expected("true or false");
  return node_->get<bool>();
}

absl::StatusOr<std::string> Json::AsString() const {
  if (!is_string()) return Expected("a string");
  return node_->get<std::string>();
}

absl::StatusOr<int64_t> Json::AsInt(int64_t min, int64_t max) const {
  if (!is_number()) return Expected("an integer");
  ASSIGN_OR_RETURN(const Number number, AsNumber());
  if (ToDouble(number) != std::trunc(ToDouble(number))) return Expected("an integer");
  int64_t value = 0;
  const bool fits = StoreNumber(number, DType::kS64, &value).ok();
  if (fits ? value < min : ToDouble(number) < 0) {
    return Error(NumberText(number), " is below the minimum of ", min);
  }
  if (!fits || value > max) return Error(NumberText(number), " is above the limit of ", max);
  return value;
}

absl::StatusOr<Ints> Json::AsInts(int64_t min, int64_t max) const {
  if (!is_list()) return Expected("a list of integers");
  Ints values(node_->size());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(values[i], Item(i).AsInt(min, max));
  }
  return values;
}

absl::StatusOr<Number> Json::AsNumber() const {
  if (const std::optional<Number> number = NumberIn(*node_)) return *number;
  return Expected("a number");
}

absl::StatusOr<double> Json::AsDouble() const {
  ASSIGN_OR_RETURN(const Number number, AsNumber());
  return ToDouble(number);
}

absl::StatusOr<std::vector<std::string>> Json::AsStrings() const {
  if (!is_list()) return Expected("a list of strings");
  std::vector<std::string> values(node_->size());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(values[i], Item(i).AsString());
  }
  return values;
}

absl::StatusOr<int> Json::AsChoice(const std::vector<std::string>& choices) const {
  ASSIGN_OR_RETURN(const std::string word, AsString());
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  return Expected(absl::StrCat("one of '", absl::StrJoin(choices, "', '"), "'"));
}

absl::StatusOr<std::vector<Json>> Json::Items() const {
  if (!is_list()) return Expected("a list");
  std::vector<Json> items;
  items.reserve(node_->size());
  for (size_t i = 0; i < node_->size(); ++i) items.push_back(Item(i));
  return items;
}

absl::StatusOr<std::vector<std::pair<std::string, Json>>> Json::Members() const {
  if (!is_object()) return Expected("an object");
  std::vector<std::pair<std::string, Json>> members;
  for (const auto& [key, value] : node_->get_ref<const Node::object_t&>()) {
    members.emplace_back(key, Member(key, value));
  }
  return members;
}

absl::Status Json::CheckKeys(const std::vector<std::string>& known) const {
  if (!is_object()) return Expected("an object");
  const absl::flat_hash_set<absl::string_view> allowed(known.begin(), known.end());
  for (const auto& [key, value] : node_->get_ref<const Node::object_t&>()) {
    if (!allowed.contains(key)) return Error("unknown key ", Quoted(key), Suggestion(key, known));
  }
  return absl::OkStatus();
}

std::optional<Json> Json::Find(absl::string_view key) const {
  const auto found = node_->find(std::string(key));
  if (found == node_->end()) return std::nullopt;
  return Member(key, *found);
}

absl::StatusOr<Json> Json::Get(absl::string_view key) const {
  if (!is_object()) return Expected("an object");
  if (std::optional<Json> member = Find(key)) return *std::move(member);
  return Error("the key ", Quoted(key), " is missing");
}

absl::StatusOr<std::string> Json::GetString(absl::string_view key) const {
  ASSIGN_OR_RETURN(const Json member, Get(key));
  return member.AsString();
}

absl::StatusOr<int64_t> Json::GetInt(absl::string_view key, int64_t min, int64_t max) const {
  ASSIGN_OR_RETURN(const Json member, Get(key));
  return member.AsInt(min, max);
}

Json Json::Named(absl::string_view name) const {
  return {node_, absl::StrCat(path_, " (", Quoted(name), ")")};
}

absl::Status Json::Expected(absl::string_view wanted) const {
  return Error("expected ", wanted, ", not ", Describe(*node_));
}

Json Json::Item(size_t index) const {
  return {{node_, &(*node_)[index]}, absl::StrCat(path_, "[", index, "]")};
}

Json Json::Member(absl::string_view key, const Node& value) const {
  const std::string step = absl::StrContains(key, '\n') ? Quoted(key) : std::string(key);
  return {{node_, &value}, absl::StrCat(path_, path_.empty() ? "" : ".", step)};
}

std::optional<Number> NumberIn(const Node& node) {
  if (node.is_number_float()) return node.get<double>();
  if (node.is_number_unsigned() && node.get<uint64_t>() > Json::kMax) return node.get<uint64_t>();
  if (node.is_number()) return node.get<int64_t>();
  if (node.is_boolean()) return int64_t{node.get<bool>()};
  if (!node.is_string()) return std::nullopt;
  const auto& word = node.get_ref<const std::string&>();
  if (word == "nan" || word == "inf" || word == "-inf" || word.find('j') != word.npos)
    return ParseNumber(word);
  return std::nullopt;
}

std::string Describe(const Node& node) {
  if (node.is_string()) return "the string " + Quoted(node.get_ref<const std::string&>());
  if (node.is_array()) return "a list";
  return node.is_object() ? "an object" : node.dump();
}

}  // namespace tpusim
