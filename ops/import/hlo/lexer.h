#pragma once

#include <string>

#include "ops/base/ints.h"
#include "ops/base/status.h"

namespace tpusim {

// A cursor over HLO text that skips blanks and comments. The first error sticks and moves the
// cursor to the end, so a caller can read on and check once.
class Lexer {
 public:
  explicit Lexer(absl::string_view text);

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  void Fail(absl::string_view cause) { FailAt(position(), cause); }
  void FailAt(size_t position, absl::string_view cause);
  void FailExpecting(absl::string_view what);

  size_t position() const { return at_; }
  void Rewind(size_t position);
  int64_t remaining() const { return static_cast<int64_t>(text_.size() - at_); }
  int64_t line();  // Quick, as long as the cursor moves forwards.

  char Peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  bool AtEnd() const { return at_ == text_.size(); }
  bool Take(absl::string_view symbol);
  bool TakeWord(absl::string_view word);
  bool TakeAttached(absl::string_view symbol);  // Only with no blank before it.
  void Expect(absl::string_view symbol);

  // Letters, digits and "_.-+%", or nothing.
  absl::string_view Word();
  absl::string_view Name();  // A word that must be there, less its %.
  int64_t Integer();
  std::string String();  // In either kind of quotes.

  // Any attribute's value: words, strings and brackets with no blank between them.
  absl::string_view SkipValue();

  // Calls `item` for each entry of a list, whose commas are optional.
  template <class Item>
  void List(absl::string_view open, absl::string_view close, Item item) {
    Expect(open);
    while (ok() && !Take(close)) {
      const size_t before = at_;
      if (!AtEnd()) item();
      if (at_ == before) FailExpecting(absl::StrCat("'", close, "'"));
      Take(",");
    }
  }
  Ints Integers(absl::string_view open = "{", absl::string_view close = "}");

 private:
  void Advance(size_t count);
  size_t EndOfString(size_t quote);

  absl::string_view text_;
  size_t at_ = 0;  // Never on a blank or a comment.
  size_t counted_ = 0;
  int64_t line_ = 1;
  absl::Status status_;
};

}  // namespace tpusim
