#include "ops/import/hlo/lexer.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

bool IsWordLetter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '+' || c == '%' ||
         (c & 0x80) != 0;
}

}  // namespace

Lexer::Lexer(absl::string_view text) : text_(absl::StripPrefix(text, "\xEF\xBB\xBF")) {
  Advance(0);
}

void Lexer::FailAt(size_t position, absl::string_view cause) {
  if (!ok()) return;
  const absl::string_view before = text_.substr(0, position);
  status_ = Invalid(std::ranges::count(before, '\n') + 1, ":",
                    position - (before.rfind('\n') + 1) + 1, ": ", cause);
  at_ = text_.size();
}

void Lexer::FailExpecting(absl::string_view what) {
  const absl::string_view rest = text_.substr(at_, 24);
  Fail(absl::StrCat(
      "expected ", what, ", but found ",
      AtEnd() ? "the end of the text" : Quoted(rest.substr(0, rest.find_first_of("\r\n")))));
}

void Lexer::Rewind(size_t position) {
  if (ok()) at_ = position;
}

int64_t Lexer::line() {
  if (at_ < counted_) {
    counted_ = 0;
    line_ = 1;
  }
  line_ += std::count(text_.begin() + counted_, text_.begin() + at_, '\n');
  counted_ = at_;
  return line_;
}

void Lexer::Advance(size_t count) {
  for (at_ += count; at_ < text_.size();) {
    if (absl::ascii_isspace(text_[at_])) {
      ++at_;
      continue;
    }
    const absl::string_view opening = text_.substr(at_, 2);
    if (opening != "//" && opening != "/*") return;
    const absl::string_view closing = opening == "//" ? "\n" : "*/";
    const size_t end = text_.find(closing, at_ + 2);
    at_ = end == absl::string_view::npos ? text_.size() : end + closing.size();
  }
}

bool Lexer::Take(absl::string_view symbol) {
  if (Peek() != symbol[0] || !absl::StartsWith(text_.substr(at_), symbol)) return false;
  Advance(symbol.size());
  return true;
}

bool Lexer::TakeWord(absl::string_view word) {
  const size_t end = at_ + word.size();
  return (end >= text_.size() || !IsWordLetter(text_[end])) && Take(word);
}

bool Lexer::TakeAttached(absl::string_view symbol) {
  return at_ > 0 && !absl::ascii_isspace(text_[at_ - 1]) && Take(symbol);
}

void Lexer::Expect(absl::string_view symbol) {
  if (!Take(symbol)) FailExpecting(absl::StrCat("'", symbol, "'"));
}

absl::string_view Lexer::Word() {
  size_t end = at_;
  while (end < text_.size() && IsWordLetter(text_[end]) && text_.substr(end, 2) != "->") ++end;
  const absl::string_view word = text_.substr(at_, end - at_);
  Advance(word.size());
  return word;
}

absl::string_view Lexer::Name() {
  const absl::string_view name = absl::StripPrefix(Word(), "%");
  if (name.empty()) FailExpecting("a name");
  return name;
}

int64_t Lexer::Integer() {
  size_t end = at_ + (Peek() == '-' ? 1 : 0);
  while (end < text_.size() && absl::ascii_isdigit(text_[end])) ++end;
  int64_t value = 0;
  if (absl::SimpleAtoi(text_.substr(at_, end - at_), &value)) {
    Advance(end - at_);
    return value;
  }
  FailExpecting("an integer of at most 63 bits");
  return 0;
}

size_t Lexer::EndOfString(size_t quote) {
  for (size_t i = quote + 1; i < text_.size(); i += text_[i] == '\\' ? 2 : 1) {
    if (text_[i] == text_[quote]) return i + 1;
  }
  FailAt(quote, "this string never ends");
  return text_.size();
}

std::string Lexer::String() {
  if (Peek() != '"' && Peek() != '\'') FailExpecting("a string");
  const size_t end = EndOfString(at_);
  if (!ok()) return "";
  const absl::string_view escaped = text_.substr(at_ + 1, end - at_ - 2);
  Advance(end - at_);
  std::string text;
  return absl::CUnescape(escaped, &text) ? text : std::string(escaped);
}

absl::string_view Lexer::SkipValue() {
  const size_t start = at_;
  size_t end = start;
  int64_t depth = 0;
  while (end < text_.size()) {
    const char c = text_[end];
    const bool closes = c == '}' || c == ']' || c == ')';
    if (depth == 0 && (closes || c == ',' || absl::ascii_isspace(c))) break;
    depth += c == '{' || c == '[' || c == '(' ? 1 : closes ? -1 : 0;
    end = c == '"' ? EndOfString(end) : end + 1;
  }
  if (depth > 0) Fail("this bracket is never closed");
  if (end == start) FailExpecting("a value");
  if (!ok()) return "";
  Advance(end - start);
  return text_.substr(start, end - start);
}

Ints Lexer::Integers(absl::string_view open, absl::string_view close) {
  Ints numbers;
  List(open, close, [&] { numbers.push_back(Integer()); });
  return numbers;
}

}  // namespace tpusim
