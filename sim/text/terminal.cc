#include "sim/text/terminal.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace tpusim {
namespace {

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

// The bytes in the character that starts `text`, or 0 if it is malformed or acts on the terminal.
size_t PrintableLength(absl::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > std::min<size_t>(4, text.size())) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (char byte : text.substr(1, length - 1)) {
    if (!IsContinuation(byte)) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kMin = {0, 0, 0xA0, 0x800, 0x10000};
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool no_character =
      (code >= 0xD800 && code <= 0xDFFF) || (code & 0xFFFE) == 0xFFFE || code > 0x10FFFF;
  return code < kMin[length] || reorders || no_character ? 0 : length;
}

size_t Columns(const Text& piece) {
  const std::string shown = Printable(piece.text);
  return shown.size() - std::ranges::count_if(shown, IsContinuation);
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) absl::StrAppendFormat(&shown, "\\x%02x", static_cast<unsigned char>(text[0]));
    shown.append(text.data(), length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::string PrintableLines(absl::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                       [](std::string* out, absl::string_view line) { *out += Printable(line); });
}

std::string PercentText(double fraction) { return absl::StrFormat("%.1f%%", 100 * fraction); }

std::string ScaledText(double value, absl::Span<const absl::string_view> units) {
  size_t unit = 0;
  for (; value >= 999.95 && unit + 1 < units.size(); ++unit) value /= 1000;
  return absl::StrFormat("%.*g %s", value < 100 ? 3 : 4, value, units[unit]);
}

std::string SecondsText(double seconds) {
  if (seconds >= 999.5) return absl::StrFormat("%.0f s", seconds);
  return ScaledText(seconds * 1e6, {"us", "ms", "s"});
}

std::string Terminal::Styled(const Text& piece) const {
  constexpr std::array kCodes = {"", "1", "2", "32", "33", "1;31"};
  if (!features_.colour || piece.style == Style::kPlain) return Printable(piece.text);
  return absl::StrCat("\x1b[", kCodes[static_cast<int>(piece.style)], "m", Printable(piece.text),
                      "\x1b[0m");
}

void Terminal::Write(absl::string_view bytes) {
  ClearProgress();
  out_ << bytes;
}

void Terminal::Line(const std::vector<Text>& pieces) {
  std::string line;
  for (const Text& piece : pieces) line += Styled(piece);
  line.erase(line.find_last_not_of(' ') + 1);
  Write(line + '\n');
}

void Terminal::Print(const Table& table) {
  std::vector<Text> header;
  header.reserve(table.header.size());
  for (const std::string& title : table.header) header.emplace_back(title, Style::kDim);
  std::vector<size_t> widths;
  const auto measure = [&](const std::vector<Text>& row) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Columns(row[i]));
  };
  const auto print = [&](const std::vector<Text>& row) {
    std::vector<Text> pieces;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - Columns(row[i]), ' ');
      const bool right = i < table.alignment.size() && table.alignment[i] == 'r';
      pieces.insert(pieces.end(), {right ? "  " + gap : "  ", row[i], right ? "" : gap});
    }
    Line(pieces);
  };
  measure(header);
  std::ranges::for_each(table.rows, measure);
  if (!header.empty()) print(header);
  std::ranges::for_each(table.rows, print);
}

void Terminal::Error(absl::string_view message) {
  ClearProgress();
  out_.flush();
  err_ << "tpusim: " << PrintableLines(message) << '\n';
}

void Terminal::Progress(int64_t done, int64_t total) {
  using std::chrono::milliseconds;
  constexpr int64_t kWidth = 30;
  if (!features_.progress) return;
  const auto now = std::chrono::steady_clock::now();
  if (next_bar_ == decltype(next_bar_){}) next_bar_ = now + milliseconds(500);
  if (now < next_bar_) return;
  next_bar_ = now + milliseconds(100);
  const int64_t filled = std::min(kWidth, kWidth * done / std::max<int64_t>(total, 1));
  err_ << "\r[" << std::string(filled, '#') << std::string(kWidth - filled, '.') << "] " << done
       << " of " << total << std::flush;
  bar_shown_ = true;
}

void Terminal::ClearProgress() {
  if (std::exchange(bar_shown_, false)) err_ << "\r\x1b[K" << std::flush;
}

}  // namespace tpusim
