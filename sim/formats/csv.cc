#include "sim/formats/csv.h"

#include <csv.h>

#include <array>
#include <cmath>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/tensor/shape.h"
#include "sim/io/file.h"

namespace tpusim {
namespace {

constexpr int64_t kLinesToSearchForHeader = 100;

using Row = std::vector<std::string>;

bool IsLineBreak(char c) { return c == '\n' || c == '\r'; }

// "#12" and "#N/A" are data.
bool IsComment(absl::string_view line) { return line == "#" || absl::StartsWith(line, "# "); }

// Calls `visit` with each row that holds anything, less its trailing empty cells, and the line on
// which it ends. Stops after `last_line`.
absl::Status ForEachRow(absl::string_view text, char delimiter, int64_t last_line,
                        absl::FunctionRef<absl::Status(const Row&, int64_t line)> visit) {
  struct State {
    Row row;
    bool complete = false;
  } state;
  const auto on_cell = [](void* cell, size_t size, void* data) {
    const absl::string_view written(static_cast<const char*>(cell), size);
    static_cast<State*>(data)->row.emplace_back(absl::StripAsciiWhitespace(written));
  };
  const auto on_row = [](int, void* data) { static_cast<State*>(data)->complete = true; };
  csv_parser parser;
  csv_init(&parser, CSV_STRICT);
  const absl::Cleanup free_parser = [&] { csv_free(&parser); };
  csv_set_delim(&parser, delimiter);

  int64_t row_start = 1;
  for (int64_t line = 1; !text.empty(); ++line) {
    if (line > last_line) return absl::OkStatus();
    absl::string_view content =
        text.substr(0, std::ranges::find_if(text, IsLineBreak) - text.begin());
    text.remove_prefix(content.size());
    if (!absl::ConsumePrefix(&text, "\r\n") && !text.empty()) text.remove_prefix(1);
    // A comment is a row too, since NumPy writes the header as one, but its quotes mean nothing.
    std::string comment;
    if (row_start == line && IsComment(content))
      content = comment = absl::StrReplaceAll(content, {{"\"", ""}});
    REQUIRE(csv_parse(&parser, content.data(), content.size(), on_cell, on_row, &state) ==
                content.size(),
            "line ", line, ": a quotation mark stands inside a cell");
    csv_parse(&parser, "\n", 1, on_cell, on_row, &state);
    if (content.empty() && row_start == line) ++row_start;
    if (!std::exchange(state.complete, false)) continue;
    while (!state.row.empty() && state.row.back().empty()) state.row.pop_back();
    if (!state.row.empty()) RETURN_IF_ERROR(visit(state.row, line));
    state.row.clear();
    row_start = line + 1;
  }
  csv_fini(&parser, on_cell, on_row, &state);
  REQUIRE(state.row.size() <= 1 && (state.row.empty() || state.row[0].empty()), "line ", row_start,
          ": a quotation mark is never closed");
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ParseLength(const std::string& cell) {
  const size_t mark = cell.find_first_of(".,");
  REQUIRE(mark > 3 || cell.size() - mark != 4, Quoted(cell),
          " is not a length: write whole numbers without a thousands separator");
  std::string decimal = cell;
  if (mark != std::string::npos) decimal[mark] = '.';
  double value = 0;
  REQUIRE(!cell.empty(), "the length is missing");
  REQUIRE(absl::SimpleAtod(decimal, &value) && value >= 0 && value == std::floor(value),
          Quoted(cell), " is not a length: expected a whole number, 0 or more");
  REQUIRE(value <= kMaxDimension, "the length ", Quoted(cell), " is above the limit of ",
          kMaxDimension);
  return static_cast<int64_t>(value);
}

// Also true of a mistyped number, which must be reported and not skipped as a title.
bool StartsLikeNumber(const std::string& cell) {
  const size_t digit = cell.find_first_not_of("+-.[");
  return digit != std::string::npos && absl::ascii_isdigit(cell[digit]);
}

// Whether what stands above a single column may be its first length gone wrong, as "n/a" may, and
// "about 9" below a line that could be the header.
bool MayBeBadLength(const std::string& cell, bool follows_text) {
  constexpr std::array<absl::string_view, 8> kNoValue = {"nan",  "n/a",  "#n/a", "na",
                                                         "null", "none", "inf",  "infinity"};
  if (std::ranges::count(kNoValue, absl::AsciiStrToLower(cell)) > 0) return true;
  const size_t last_word = cell.rfind(' ') + 1;
  return follows_text && (!absl::ascii_isalpha(cell[0]) || absl::ascii_isdigit(cell[last_word]));
}

bool NamesATotal(const std::string& cell) {
  const std::string name = absl::AsciiStrToLower(cell);
  return absl::StrContains(name, "total") || absl::StartsWith(name, "sum");
}

struct Header {
  char delimiter = ',';
  Row names;         // Empty for a plain list.
  int64_t line = 0;  // The data follow it.
  std::optional<size_t> column;
  bool follows_text = false;  // The line above it could be the header too.
};

// Those with exactly this name, or else with it in any letter case.
std::vector<size_t> FindColumns(const Row& names, absl::string_view column) {
  std::vector<size_t> exact;
  std::vector<size_t> alike;
  for (size_t i = 0; i < names.size() && !column.empty(); ++i) {
    if (names[i] == column) exact.push_back(i);
    if (absl::EqualsIgnoreCase(absl::StripPrefix(names[i], "# "), column)) alike.push_back(i);
  }
  return exact.empty() ? alike : exact;
}

// The widest row that names the column, or else the last row before the numbers start.
Header FindHeader(absl::string_view text, char delimiter, absl::string_view column) {
  Header header{.delimiter = delimiter};
  bool in_data = false;
  ForEachRow(text, delimiter, kLinesToSearchForHeader, [&](const Row& row, int64_t line) {
    const std::vector<size_t> positions = FindColumns(row, column);
    if (positions.empty() && IsComment(row[0])) return absl::OkStatus();
    in_data = in_data || std::ranges::any_of(row, StartsLikeNumber);
    if (header.column && (in_data || row.size() <= header.names.size())) return absl::OkStatus();
    if (!positions.empty()) {
      header = {delimiter, row, line, positions[0]};
    } else if (!in_data && !header.column) {
      header = {delimiter, row, line, std::nullopt, header.line > 0 && header.line + 1 == line};
    }
    return absl::OkStatus();
  }).IgnoreError();  // Another delimiter may suit; if none does, reading the rows says why.
  return header;
}

// The delimiter is the one that makes most of the header.
absl::StatusOr<Header> ChooseHeader(absl::string_view text, absl::string_view column) {
  const auto merit = [](const Header& one) {
    return std::tuple(one.column.has_value(), one.names.size());
  };
  const Header header =
      std::max({FindHeader(text, ',', column), FindHeader(text, ';', column),
                FindHeader(text, '\t', column)},
               [&](const Header& a, const Header& b) { return merit(a) < merit(b); });
  const std::string names = Quoted(absl::StrJoin(header.names, ", "));
  if (column.empty()) {
    REQUIRE(header.names.size() <= 1, "line ", header.line, ": there are ", header.names.size(),
            " columns, ", names, "; name the column that holds the lengths");
    REQUIRE(header.names.empty() || !MayBeBadLength(header.names[0], header.follows_text), "line ",
            header.line, ": ", names,
            " is not a length; if it is the header, name it as the column");
    return header;
  }
  REQUIRE(!header.names.empty(), "there is no header, and so no column ", Quoted(column));
  REQUIRE(header.column, "line ", header.line, ": there is no column ", Quoted(column), " among ",
          names, Suggestion(column, header.names));
  REQUIRE(FindColumns(header.names, column).size() == 1, "line ", header.line,
          ": two columns are called ", Quoted(column));
  return header;
}

// "3, 5, 8", "3 5 8" or "[3, 5, 8]".
absl::StatusOr<Ints> ParseOneLine(absl::string_view line) {
  Ints lengths;
  for (absl::string_view item :
       absl::StrSplit(line, absl::ByAnyChar(",;\t []"), absl::SkipEmpty())) {
    ASSIGN_OR_RETURN(const int64_t length, ParseLength(std::string(item)));
    lengths.push_back(length);
  }
  return lengths;
}

absl::StatusOr<Ints> ParseColumn(absl::string_view text, absl::string_view column) {
  ASSIGN_OR_RETURN(const Header header, ChooseHeader(text, column));
  const size_t width = std::max<size_t>(header.names.size(), 1);
  const size_t position = header.column.value_or(0);
  Ints lengths;
  int64_t sum = 0;
  bool ends_with_total = false;  // As a spreadsheet adds it below the data.
  const auto add = [&](const Row& row, int64_t line) -> absl::Status {
    if (line <= header.line || IsComment(row[0])) return absl::OkStatus();
    REQUIRE(row.size() <= width, "line ", line, ": expected ",
            Plural(static_cast<int64_t>(width), "cell"), " but found ", row.size(),
            header.names.empty() ? "; a table needs a header" : "");
    const absl::StatusOr<int64_t> length = ParseLength(position < row.size() ? row[position] : "");
    if (!length.ok()) return At(absl::StrCat("line ", line), length.status());
    ends_with_total = lengths.size() > 1 && *length == sum && std::ranges::any_of(row, NamesATotal);
    sum += *length;
    lengths.push_back(*length);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachRow(text, header.delimiter, std::numeric_limits<int64_t>::max(), add));
  if (ends_with_total) lengths.pop_back();
  return lengths;
}

}  // namespace

absl::StatusOr<Ints> ParseLengths(absl::string_view text, absl::string_view column) {
  REQUIRE(!absl::StrContains(text, '\0'), "this is not UTF-8 text; save it as \"CSV UTF-8\"");
  text = WithoutByteOrderMark(text);
  const absl::string_view content = absl::StripAsciiWhitespace(text);
  const bool one_line = column.empty() && std::ranges::none_of(content, IsLineBreak);
  ASSIGN_OR_RETURN(Ints lengths, one_line ? At("line 1", ParseOneLine(content))
                                          : ParseColumn(text, absl::StripAsciiWhitespace(column)));
  REQUIRE(!lengths.empty(), "there are no lengths");
  return lengths;
}

absl::StatusOr<Ints> ReadLengths(const std::filesystem::path& path, absl::string_view column) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  return At(path.string(), ParseLengths(text, column));
}

}  // namespace tpusim
