#include "sim/formats/csv.h"

#include <csv.h>

#include <array>
#include <cmath>
#include <tuple>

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

struct Row {
  std::vector<std::string> cells;  // Without the empty ones at the end.
  int64_t line = 0;

  // "#12" and "#N/A" are data.
  bool is_comment() const { return cells[0] == "#" || cells[0].starts_with("# "); }
};

// Calls `visit` with each row that holds anything, up to `last_line`. libcsv counts no lines, so it
// is fed one at a time.
absl::Status ForEachRow(absl::string_view text, char delimiter, int64_t last_line,
                        absl::FunctionRef<absl::Status(const Row&)> visit) {
  struct State {
    Row row;
    bool complete = false;
  } state;
  const auto on_cell = [](void* cell, size_t size, void* data) {
    static_cast<State*>(data)->row.cells.emplace_back(
        absl::StripAsciiWhitespace({static_cast<const char*>(cell), size}));
  };
  const auto on_row = [](int, void* data) { static_cast<State*>(data)->complete = true; };
  csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  const absl::Cleanup free_parser = [&] { csv_free(&parser); };
  csv_set_delim(&parser, delimiter);

  Row& row = state.row;
  int64_t last_complete = 0;
  for (absl::string_view written : absl::StrSplit(text, '\n')) {
    if (++row.line > last_line) return absl::OkStatus();
    std::string line = absl::StrCat(written, "\n");
    if (line.starts_with("# ")) std::erase(line, '"');  // In a comment they quote nothing.
    REQUIRE(csv_parse(&parser, line.data(), line.size(), on_cell, on_row, &state) == line.size(),
            "line ", row.line, ": a quotation mark stands inside a cell");
    if (!std::exchange(state.complete, false)) continue;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) RETURN_IF_ERROR(visit(row));
    row.cells.clear();
    last_complete = row.line;
  }
  REQUIRE(csv_fini(&parser, nullptr, nullptr, nullptr) == 0, "line ", last_complete + 1,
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

bool NamesATotal(const std::string& cell) {
  const std::string name = absl::AsciiStrToLower(cell);
  return absl::StrContains(name, "total") || name.starts_with("sum");
}

// Whether the row above a single column may be its first length gone wrong: "n/a", or "about 9"
// below a line that could be the header.
bool MayBeBadLength(const Row& row) {
  constexpr std::array<absl::string_view, 7> kNoValue = {"nan",  "n/a", "na",      "null",
                                                         "none", "inf", "infinity"};
  const std::string cell = absl::AsciiStrToLower(row.cells[0]);
  return std::ranges::count(kNoValue, absl::StripPrefix(cell, "#")) > 0 ||
         (row.line > 1 && (cell[0] == '#' || absl::ascii_isdigit(cell[cell.rfind(' ') + 1])));
}

// Those with exactly this name, or else with it in any letter case. NumPy writes "# " in front.
Ints FindColumns(const Row& row, absl::string_view column) {
  Ints exact;
  Ints alike;
  for (int64_t i = 0; i < std::ssize(row.cells) && !column.empty(); ++i) {
    if (row.cells[i] == column) exact.push_back(i);
    if (absl::EqualsIgnoreCase(absl::StripPrefix(row.cells[i], "# "), column)) alike.push_back(i);
  }
  return exact.empty() ? alike : exact;
}

struct Header {
  char delimiter = ',';
  Row row;  // Without cells for a plain list.
  Ints columns;

  auto merit() const { return std::tuple(!columns.empty(), row.cells.size()); }
};

// The widest row that names the column, or else the last row before the numbers start.
Header FindHeader(absl::string_view text, absl::string_view column) {
  Header best;
  for (char delimiter : {',', ';', '\t'}) {
    Header above_numbers;
    bool in_numbers = false;
    ForEachRow(text, delimiter, kLinesToSearchForHeader, [&](const Row& row) {
      const Header candidate{delimiter, row, FindColumns(row, column)};
      if (!candidate.columns.empty() && candidate.merit() > best.merit()) best = candidate;
      if (row.is_comment()) return absl::OkStatus();
      in_numbers = in_numbers || std::ranges::any_of(row.cells, StartsLikeNumber);
      if (!in_numbers) above_numbers = candidate;
      return absl::OkStatus();
    }).IgnoreError();  // Another delimiter may suit; if none does, reading the rows says why.
    if (above_numbers.merit() > best.merit()) best = above_numbers;
  }
  return best;
}

absl::Status CheckHeader(const Header& header, absl::string_view column) {
  const std::vector<std::string>& names = header.row.cells;
  const std::string shown = Quoted(absl::StrJoin(names, ", "));
  if (column.empty()) {
    REQUIRE(names.size() <= 1, "there are ", names.size(), " columns, ", shown,
            "; name the column that holds the lengths");
    REQUIRE(names.empty() || !MayBeBadLength(header.row), shown,
            " is not a length; if it is the header, name it as the column");
    return absl::OkStatus();
  }
  REQUIRE(!names.empty(), "there is no header, and so no column ", Quoted(column));
  REQUIRE(!header.columns.empty(), "there is no column ", Quoted(column), " among ", shown,
          Suggestion(column, names));
  REQUIRE(header.columns.size() == 1, "two columns are called ", Quoted(column));
  return absl::OkStatus();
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
  const Header header = FindHeader(text, column);
  RETURN_IF_ERROR(At(absl::StrCat("line ", std::max<int64_t>(header.row.line, 1)),
                     CheckHeader(header, column)));
  const int64_t width = std::max<int64_t>(std::ssize(header.row.cells), 1);
  const size_t position = column.empty() ? 0 : header.columns[0];
  Ints lengths;
  int64_t sum = 0;
  bool ends_with_total = false;  // As a spreadsheet adds it below the data.
  const auto add = [&](const Row& row) -> absl::Status {
    if (row.line <= header.row.line || row.is_comment()) return absl::OkStatus();
    REQUIRE(std::ssize(row.cells) <= width, "line ", row.line, ": expected ", Plural(width, "cell"),
            " but found ", row.cells.size(),
            header.row.cells.empty() ? "; a table needs a header" : "");
    const absl::StatusOr<int64_t> length =
        ParseLength(position < row.cells.size() ? row.cells[position] : "");
    if (!length.ok()) return At(absl::StrCat("line ", row.line), length.status());
    ends_with_total =
        lengths.size() > 1 && *length == sum && std::ranges::any_of(row.cells, NamesATotal);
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
  const std::string lines =
      absl::StrReplaceAll(WithoutByteOrderMark(text), {{"\r\n", "\n"}, {"\r", "\n"}});
  const absl::string_view content = absl::StripAsciiWhitespace(lines);
  const bool one_line = column.empty() && !absl::StrContains(content, '\n');
  ASSIGN_OR_RETURN(Ints lengths, one_line ? At("line 1", ParseOneLine(content))
                                          : ParseColumn(lines, absl::StripAsciiWhitespace(column)));
  REQUIRE(!lengths.empty(), "there are no lengths");
  return lengths;
}

absl::StatusOr<Ints> ReadLengths(const std::filesystem::path& path, absl::string_view column) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  return At(path.string(), ParseLengths(text, column));
}

}  // namespace tpusim
