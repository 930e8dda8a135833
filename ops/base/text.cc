#include "ops/base/text.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace tpusim {
namespace {
constexpr size_t kMaxQuoteLength = 120;
}  // namespace

std::string ListText(IntSpan numbers) {
  return absl::StrCat("[", absl::StrJoin(numbers, ","), "]");
}

std::string RangeText(IntSpan sorted) {
  constexpr size_t kMaxRuns = 8;
  std::vector<std::string> runs;
  size_t first = 0;
  while (first < sorted.size() && runs.size() < kMaxRuns) {
    size_t last = first;
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    runs.push_back(last == first ? absl::StrCat(sorted[first])
                                 : absl::StrCat(sorted[first], "-", sorted[last]));
    first = last + 1;
  }
  if (first < sorted.size()) runs.push_back(absl::StrCat("and ", sorted.size() - first, " more"));
  return absl::StrJoin(runs, ", ");
}

std::string Plural(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string ByteText(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrFormat("%.*f %s", unit == 0 ? 0 : 2, bytes, kUnits[unit]);
}

std::string Quoted(absl::string_view text) {
  // Messages keep their own line breaks, so one in a name must not look like those.
  return absl::StrCat("'", absl::StrReplaceAll(text.substr(0, kMaxQuoteLength), {{"\n", "\\x0a"}}),
                      text.size() > kMaxQuoteLength ? "...'" : "'");
}

int EditDistance(absl::string_view a, absl::string_view b) {
  a = a.substr(0, kMaxQuoteLength);
  b = b.substr(0, kMaxQuoteLength);
  std::vector<int> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    int diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int replaced = diagonal + (absl::ascii_tolower(letter) != absl::ascii_tolower(b[j]));
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

std::string Suggestion(absl::string_view word, const std::vector<std::string>& known) {
  if (known.empty()) return "";
  const auto distance = [&](const std::string& candidate) { return EditDistance(word, candidate); };
  return absl::StrCat("; did you mean ", Quoted(*std::ranges::min_element(known, {}, distance)),
                      "?");
}

}  // namespace tpusim
