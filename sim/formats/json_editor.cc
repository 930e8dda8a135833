#include "sim/formats/json_editor.h"

#include "sim/formats/json_sax.h"

namespace tpusim {
namespace {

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

absl::StatusOr<std::string> EditJson(absl::string_view text, const JsonEdits& edits) {
  Editor editor(text, edits);
  if (!editor.Run()) return editor.status();
  return editor.Finish();
}

}  // namespace tpusim
