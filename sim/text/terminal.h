// Text for people.
#pragma once

#include <chrono>
#include <iosfwd>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace tpusim {

// With control characters and bytes that are not UTF-8 spelled out, as in "\x1b".
std::string Printable(absl::string_view text);

// The same, but line breaks stay.
std::string PrintableLines(absl::string_view text);

// "12.5%".
std::string PercentText(double fraction);

// "1.5 ms", in the largest of the units, each 1,000 times the last, that keeps the number above 1.
std::string ScaledText(double value, absl::Span<const absl::string_view> units);
std::string SecondsText(double seconds);

enum class Style : uint8_t { kPlain, kBold, kDim, kGood, kWarning, kBad };

struct Text {
  std::string text;
  Style style = Style::kPlain;

  // NOLINTBEGIN(google-explicit-constructor): strings are plain text.
  Text(std::string words, Style look = Style::kPlain) : text(std::move(words)), style(look) {}
  Text(const char* words, Style look = Style::kPlain) : text(words), style(look) {}
  // NOLINTEND(google-explicit-constructor)
};

struct Table {
  std::string alignment;  // 'l' or 'r' for each column.
  std::vector<std::string> header;
  std::vector<std::vector<Text>> rows;
};

// Where a command's words go. All but `Write` pass them through `Printable`.
class Terminal {
 public:
  struct Features {
    bool colour = false;
    bool progress = false;  // The error stream is a screen.
  };
  Terminal(std::ostream& out, std::ostream& err, Features features)
      : out_(out), err_(err), features_(features) {}

  void Write(absl::string_view bytes);
  void Line(const std::vector<Text>& pieces = {});
  void Print(const Table& table);

  // To the error stream. Line breaks in the message are kept.
  void Error(absl::string_view message);

  // One that writes everything to the error stream.
  Terminal ForErrors() const { return {err_, err_, {features_.colour && features_.progress}}; }

  // Shows a bar once a job has taken half a second. Any other output clears it.
  void Progress(int64_t done, int64_t total);
  void ClearProgress();

 private:
  std::string Styled(const Text& piece) const;

  std::ostream& out_;
  std::ostream& err_;
  Features features_;
  std::chrono::steady_clock::time_point next_bar_;
  bool bar_shown_ = false;
};

}  // namespace tpusim
