#include "sim/formats/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/ir/module.h"
#include "sim/io/file.h"

namespace tpusim {
namespace {

using Node = nlohmann::json;

// An iterator over characters that keeps its owner told of where it is.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  const char* at;
  const char** reached;

  char operator*() const { return *at; }
  Cursor& operator++() {
    *reached = ++at;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }
};

// Parses `text`, and knows how far the parser has read when it calls back.
class PositionedParser : public nlohmann::json_sax<Node> {
 public:
  explicit PositionedParser(absl::string_view text) : text_(text), reached_(text.data()) {}

  bool Run() {
    return Node::sax_parse(Cursor{text_.begin(), &reached_}, Cursor{text_.end(), &reached_}, this,
                           Node::input_format_t::json, /*strict=*/true,
                           /*ignore_comments=*/true);
  }
  const absl::Status& status() const { return status_; }

  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Node::exception& error) override {
    constexpr size_t kMaxCauseLength = 200;
    const absl::string_view rest = text_.substr(Before().size());
    if (rest.find_first_of("]}") == 0 &&
        absl::EndsWith(absl::StripAsciiWhitespace(Before()), ",")) {
      return Fail("JSON allows no comma after the last entry");
    }
    if (absl::StartsWith(rest, "NaN") || absl::StartsWith(rest, "Infinity")) {
      return Fail(R"(JSON has no NaN or Infinity; write "nan", "inf" or "-inf", in quotes)");
    }
    absl::string_view cause = error.what();  // "[id] parse error at ...: ... - cause".
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash == absl::string_view::npos ? cause.find(' ') + 1 : dash + 3);
    return Fail(absl::StrCat("this is not valid JSON: ", cause.substr(0, kMaxCauseLength)));
  }

 protected:
  size_t position() const { return reached_ - text_.data(); }

  bool Fail(absl::string_view cause) {
    const absl::string_view read = Before();
    return Proceed(Invalid("line ", std::ranges::count(read, '\n') + 1, ", column ",
                           read.size() - read.rfind('\n'), ": ", cause));
  }

  bool Proceed(absl::Status status) {
    status_ = std::move(status);
    return status_.ok();
  }

  absl::string_view text_;

 private:
  // The text before the last character that was read.
  absl::string_view Before() const { return text_.substr(0, std::max<size_t>(position(), 1) - 1); }

  const char* reached_;
  absl::Status status_;
};

// Where the comment that starts at `at` ends. One to the end of the line leaves the line break.
size_t EndOfComment(absl::string_view text, size_t at) {
  return text[at + 1] == '*' ? text.find("*/", at + 2) + 2 : text.find_first_of("\r\n", at);
}

// The comments inside a valid value, each with the white space that follows it.
std::string CommentsIn(absl::string_view value) {
  std::string comments;
  bool in_string = false;
  for (size_t at = 0; at < value.size(); ++at) {
    if (value[at] == '"') in_string = !in_string;
    if (value[at] == '\\')
      ++at;
    else if (value[at] == '/' && !in_string) {
      const size_t end = value.find_first_not_of(" \t\r\n", EndOfComment(value, at));
      absl::StrAppend(&comments, value.substr(at, end - at));
      at = end - 1;
    }
  }
  return comments;
}

// Copies the text, with other text in place of some of its values.
class Editor final : public PositionedParser {
 public:
  Editor(absl::string_view text, const JsonEdits& edits) : PositionedParser(text), edits_(edits) {}

  bool null() override { return Scalar(); }
  bool boolean(bool /*value*/) override { return Scalar(); }
  bool number_integer(int64_t /*value*/) override { return Numeral(); }
  bool number_unsigned(uint64_t /*value*/) override { return Numeral(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Numeral(); }
  bool string(std::string& /*value*/) override { return Scalar(); }
  bool start_object(size_t /*size*/) override { return Open(/*is_list=*/false); }
  bool start_array(size_t /*size*/) override { return Open(/*is_list=*/true); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& name) override {
    path_.back() = name;
    token_end_ = position();
    return true;
  }

  std::string Finish() const { return absl::StrCat(edited_, text_.substr(copied_)); }

 private:
  struct Container {
    size_t start;
    bool is_list;
    int64_t items = 0;
  };

  // Gives where the value starts, past the punctuation and comments after the last token.
  size_t BeginValue() {
    if (open_.empty()) return 0;
    if (open_.back().is_list) path_.back() = absl::StrCat(open_.back().items++);
    for (size_t at = token_end_;;) {
      at = text_.find_first_not_of(" \t\r\n:,", at);
      if (text_[at] != '/') return at;
      at = EndOfComment(text_, at);
    }
  }
  bool EndValue(size_t start, size_t end) {
    token_end_ = end;
    if (const auto edit = edits_.find(path_); edit != edits_.end() && start >= copied_) {
      absl::StrAppend(&edited_, text_.substr(copied_, start - copied_),
                      CommentsIn(text_.substr(start, end - start)), edit->second);
      copied_ = end;
    }
    return true;
  }
  bool Scalar() { return EndValue(BeginValue(), position()); }
  bool Numeral() { return EndValue(BeginValue(), position() - 1); }  // The parser has read ahead.
  bool Open(bool is_list) {
    open_.push_back({BeginValue(), is_list});
    path_.emplace_back();
    token_end_ = position();
    return true;
  }
  bool Close() {
    const size_t start = open_.back().start;
    open_.pop_back();
    path_.pop_back();
    return EndValue(start, position());
  }

  const JsonEdits& edits_;
  JsonPath path_;
  std::vector<Container> open_;
  size_t token_end_ = 0;
  std::string edited_;
  size_t copied_ = 0;
};

}  // namespace

class Json::TreeBuilder final : public PositionedParser {
 public:
  // `file`, if there is one, holds the text.
  static absl::StatusOr<Json> Build(absl::string_view text, const Bytes* file,
                                    const JsonOptions& options) {
    auto root = std::make_shared<Node>();
    TreeBuilder builder(text, file, options, *root);
    if (!builder.Run()) return builder.status();
    return Json(std::move(root), "");
  }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& text) override {
    // An integer just below the range of s64 must not round into it.
    const bool rounded_in = value == -0x1p63 && text.find_first_of(".eE") == std::string::npos;
    return Add(rounded_in ? std::nextafter(value, -HUGE_VAL) : value);
  }
  bool string(std::string& value) override { return Add(value); }
  bool start_object(size_t /*size*/) override { return Open(Node::object()); }
  bool start_array(size_t /*size*/) override { return Open(Node::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& name) override {
    const auto [member, added] = open_.back()->get_ref<Node::object_t&>().try_emplace(name);
    if (!added) return Fail("the key " + Quoted(name) + " is repeated");
    next_ = &member->second;
    if (open_.size() == 1) streamed_ = name == options_.streamed_list ? next_ : nullptr;
    return Charge(2);
  }

 private:
  TreeBuilder(absl::string_view text, const Bytes* file, const JsonOptions& options, Node& root)
      : PositionedParser(text), file_(file), options_(options), next_(&root) {}

  bool Add(Node value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return Charge(next_->is_number() ? 1 : 2);
  }
  bool Open(Node container) {
    if (open_.size() == kMaxNesting) {
      return Fail(absl::StrCat("the nesting is deeper than the limit of ", kMaxNesting));
    }
    if (InStreamedList()) units_before_item_ = units_;
    if (!Add(std::move(container))) return false;
    open_.push_back(next_);
    return true;
  }
  bool Close() {
    open_.pop_back();
    return !InStreamedList() || HandOverItem();
  }

  // A number's node, the room that its list keeps for growing, and the copy that freeing it makes.
  // Keys, strings and containers take about twice that.
  bool Charge(int64_t units) {
    constexpr int64_t kUnitBytes = 4 * sizeof(Node);
    units_ += units;
    return units_ * kUnitBytes <= options_.max_memory ||
           Proceed(OverLimit("its first ", ByteText(static_cast<double>(position())),
                             " of JSON take more memory than the limit of ",
                             ByteText(static_cast<double>(options_.max_memory)),
                             " (--max-memory); large tensors belong in .npy files"));
  }

  bool InStreamedList() const {
    return open_.size() == 2 && open_[1] == streamed_ && streamed_->is_array();
  }

  bool HandOverItem() {
    constexpr int64_t kEvictedAtOnce = 1 << 20;
    const auto item = std::make_shared<Node>(std::move(streamed_->back()));
    streamed_->clear();
    units_ = units_before_item_;
    if (const auto end = static_cast<int64_t>(position()); end - evicted_ > kEvictedAtOnce) {
      file_->Evict(std::exchange(evicted_, end), end);
    }
    return !options_.visit ||
           Proceed(
               options_.visit({item, absl::StrCat(*options_.streamed_list, "[", items_++, "]")}));
  }

  const Bytes* file_;
  const JsonOptions& options_;
  std::vector<Node*> open_;
  Node* next_;
  int64_t units_ = 0;

  Node* streamed_ = nullptr;
  int64_t items_ = 0;
  int64_t units_before_item_ = 0;
  int64_t evicted_ = 0;
};

absl::StatusOr<Json> Json::Parse(absl::string_view text) {
  return TreeBuilder::Build(text, nullptr, {});
}

absl::StatusOr<Json> Json::Parse(const Bytes& text, const JsonOptions& options) {
  return TreeBuilder::Build(text.view(), &text, options);
}

absl::StatusOr<Json> Json::Load(const std::string& path, const JsonOptions& options) {
  ASSIGN_OR_RETURN(const Bytes text, ReadTextBytes(path));
  return At(path, Parse(text, options));
}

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

absl::StatusOr<int64_t> Json::AsInt(int64_t least, int64_t most) const {
  if (!is_number()) return Expected("an integer");
  ASSIGN_OR_RETURN(const Number number, AsNumber());
  if (ToDouble(number) != std::trunc(ToDouble(number))) return Expected("an integer");
  int64_t value = 0;
  const bool fits = StoreNumber(number, DType::kS64, &value).ok();
  if (fits ? value < least : ToDouble(number) < 0) {
    return Error(NumberText(number), " is below the minimum of ", least);
  }
  if (!fits || value > most) return Error(NumberText(number), " is above the limit of ", most);
  return value;
}

absl::StatusOr<Ints> Json::AsInts(int64_t least, int64_t most) const {
  if (!is_list()) return Expected("a list of integers");
  Ints values(node_->size());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(values[i], Item(i).AsInt(least, most));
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

absl::StatusOr<int64_t> Json::GetInt(absl::string_view key, int64_t least, int64_t most) const {
  ASSIGN_OR_RETURN(const Json member, Get(key));
  return member.AsInt(least, most);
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
  if (word == "nan" || word == "inf" || word == "-inf") return ParseNumber(word);
  return std::nullopt;
}

std::string Describe(const Node& node) {
  if (node.is_string()) return "the string " + Quoted(node.get_ref<const std::string&>());
  if (node.is_array()) return "a list";
  return node.is_object() ? "an object" : node.dump();
}

absl::StatusOr<std::string> EditJson(absl::string_view text, const JsonEdits& edits) {
  Editor editor(text, edits);
  if (!editor.Run()) return editor.status();
  return editor.Finish();
}

}  // namespace tpusim
