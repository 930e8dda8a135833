#include "sim/html/report.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "sim/formats/json_writer.h"
#include "sim/io/embedded.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxGridLines = 48;

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

absl::string_view ClassOf(Style style) {
  constexpr absl::string_view kClasses[] = {"plain", "bold", "dim", "good", "warning", "bad"};
  return kClasses[static_cast<int>(style)];
}

std::string Element(absl::string_view tag, absl::string_view classes, absl::string_view text) {
  return absl::StrCat("<", tag, " class=\"", classes, "\">", Escaped(text), "</", tag, ">");
}

void WriteNumbers(const std::vector<double>& numbers, JsonWriter& json) {
  json.BeginList();
  for (double number : numbers) json.Double(number);
  json.EndList();
}

void WriteAxis(const Chart::Axis& axis, JsonWriter& json) {
  constexpr absl::string_view kUnits[] = {"count", "fraction", "seconds", "bytes"};
  json.BeginObject().Key("title").String(axis.title);
  json.Key("unit").String(kUnits[static_cast<int>(axis.unit)]).EndObject();
}

// What report.js draws from.
std::string ChartJson(const Chart& chart) {
  constexpr absl::string_view kKinds[] = {"bars", "line", "steps"};
  JsonWriter json;
  json.BeginObject().Key("kind").String(kKinds[static_cast<int>(chart.kind)]);
  WriteAxis(chart.x, json.Key("x"));
  WriteAxis(chart.y, json.Key("y"));
  json.Key("labels").BeginList();
  for (const std::string& label : chart.labels) json.String(Printable(label));
  json.EndList().Key("series").BeginList();
  for (const Chart::Series& series : chart.series) {
    json.BeginObject().Key("name").String(series.name).Key("dots").Bool(series.dots);
    WriteNumbers(series.x, json.Key("x"));
    WriteNumbers(series.y, json.Key("y"));
    json.EndObject();
  }
  json.EndList().Key("marks").BeginList();
  for (const Chart::Mark& mark : chart.marks) {
    json.BeginObject().Key("axis").String({&mark.axis, 1}).Key("at").Double(mark.at);
    json.Key("label").String(mark.label).EndObject();
  }
  return json.EndList().EndObject().Take();
}

// One unit of the drawing is one cell.
std::string CellsSvg(const CellPicture& picture, const CellPicture::Replica& replica) {
  std::string real;
  std::string second;
  for (const CellPicture::Box& box : replica.boxes) {
    absl::StrAppendFormat(box.second_colour ? &second : &real, "M%d %dh%dv%dH%dz", box.column,
                          box.row, box.columns, box.rows, box.column);
  }
  std::string grid;
  for (int64_t x = 1; picture.columns <= kMaxGridLines && x < picture.columns; ++x) {
    absl::StrAppendFormat(&grid, "M%d 0v%d", x, picture.rows);
  }
  for (int64_t y = 1; picture.rows <= kMaxGridLines / 2 && y < picture.rows; ++y) {
    absl::StrAppendFormat(&grid, "M0 %dh%d", y, picture.columns);
  }
  return absl::StrFormat(R"(<svg viewBox="0 0 %d %d" preserveAspectRatio="none">)"
                         R"(<path class="real" d="%s"/><path class="second" d="%s"/>)"
                         R"(<path class="grid" d="%s"/></svg>)",
                         picture.columns, picture.rows, real, second, grid);
}

}  // namespace

Report::Report(absl::string_view command, absl::string_view subject)
    : command_(Escaped(command)), subject_(Escaped(subject.substr(subject.rfind('/') + 1))) {}

void Report::AddFigures(const std::vector<Figure>& figures) {
  for (const Figure& figure : figures) {
    absl::StrAppend(&figures_, "<div>", Element("dt", "dim", figure.label),
                    Element("dd", ClassOf(figure.value.style), figure.value.text), "</div>\n");
  }
}

void Report::BeginSection(absl::string_view title, Width width) {
  absl::StrAppend(&sections_, sections_.empty() ? "" : "</section>\n", "<section class=\"",
                  width == Width::kHalf ? "half" : "full", "\"><h2>", Escaped(title), "</h2>\n");
}

void Report::AddParagraph(absl::string_view text) { sections_ += Element("p", "dim", text); }

void Report::AddCode(absl::string_view code) { sections_ += Element("pre", "code", code); }

void Report::AddFinding(const Text& title, absl::string_view detail) {
  absl::StrAppend(&sections_, "<div class=\"finding ", ClassOf(title.style), "\"><h3>",
                  Escaped(title.text), "</h3><p>", Escaped(detail), "</p></div>\n");
}

void Report::AddTable(const Table& table) {
  const auto add_cell = [&](absl::string_view tag, size_t column, const Text& cell) {
    const bool right = column < table.alignment.size() && table.alignment[column] == 'r';
    sections_ += Element(tag, absl::StrCat(ClassOf(cell.style), right ? " right" : ""), cell.text);
  };
  sections_ += "<div class=\"scroll\"><table><tr>";
  for (size_t i = 0; i < table.header.size(); ++i) add_cell("th", i, table.header[i]);
  for (const std::vector<Text>& row : table.rows) {
    sections_ += "</tr>\n<tr>";
    for (size_t i = 0; i < row.size(); ++i) add_cell("td", i, row[i]);
  }
  sections_ += "</tr></table></div>\n";
}

void Report::AddChart(const Chart& chart) {
  has_charts_ = true;
  absl::StrAppend(&sections_, R"(<div class="chart"><canvas data-chart=")",
                  Escaped(ChartJson(chart)), "\"></canvas></div>\n");
}

void Report::AddCells(const CellPicture& picture) {
  absl::StrAppend(&sections_, "<div class=\"cells ", picture.rows == 1 ? "strips" : "blocks",
                  "\">");
  for (const CellPicture::Replica& replica : picture.replicas) {
    absl::StrAppend(&sections_, "<figure>", CellsSvg(picture, replica),
                    Element("figcaption", "dim", replica.caption), "</figure>\n");
  }
  sections_ += "</div>\n";
}

std::string Report::Html() const {
  EmbeddedFiles assets = EmbeddedReportAssets();
  // One pass, so that a user's text that looks like a placeholder stays as it is.
  return absl::StrReplaceAll(
      assets["report.html"],
      {{"{{command}}", command_},
       {"{{subject}}", subject_},
       {"{{style}}", assets["report.css"]},
       {"{{figures}}", figures_},
       {"{{sections}}", absl::StrCat(sections_, sections_.empty() ? "" : "</section>")},
       {"{{script}}",
        has_charts_ ? absl::StrCat(assets["chart.min.js"], "\n", assets["report.js"]) : ""}});
}

}  // namespace tpusim
