#pragma once

#include <string>
#include <vector>

#include "ops/base/ints.h"
#include "sim/text/terminal.h"

namespace tpusim {

// A headline number.
struct Figure {
  std::string label;
  Text value;
};

struct Chart {
  enum class Kind : uint8_t {
    kBars,   // One horizontal bar for each of `labels`; the series are stacked.
    kLine,   // Through the points of each series.
    kSteps,  // Each point's y holds until the next x, and the area below is filled.
  };
  enum class Unit : uint8_t { kCount, kFraction, kSeconds, kBytes };
  struct Axis {
    std::string title;
    Unit unit = Unit::kCount;
  };
  struct Series {
    std::string name;
    std::vector<double> x, y;  // Bars have no x.
    bool dots = false;         // Only the points, in any kind of chart.
  };
  // A dashed line across the chart.
  struct Mark {
    char axis = 'x';
    double at = 0;
    std::string label;
  };

  Kind kind = Kind::kLine;
  Axis x, y;
  std::vector<std::string> labels;
  std::vector<Series> series;
  std::vector<Mark> marks;
};

// A padded buffer of rows x columns on each replica.
struct CellPicture {
  // Real cells. Neighbouring documents take turns with two colours.
  struct Box {
    int64_t row, rows, column, columns;
    bool second_colour = false;
  };
  struct Replica {
    std::string caption;
    std::vector<Box> boxes;
  };
  int64_t rows = 1;
  int64_t columns = 1;
  std::vector<Replica> replicas;
};

// One HTML page that loads nothing from outside. All strings are plain text.
//
//   Report report("check", scenario.path);
//   report.AddFigures({{"Verdict", {"leak", Style::kBad}}});
//   report.BeginSection("Findings");
//   report.AddFinding({"values: loss", Style::kBad}, "Padding of 'x' enters at model.py:17.");
//   file.Write(report.Html());
class Report {
 public:
  enum class Width : uint8_t { kFull, kHalf };

  // `subject` is a path. Only its file name is shown, since reports get passed on.
  Report(absl::string_view command, absl::string_view subject);

  // They stand at the top of the page, whenever they are added.
  void AddFigures(const std::vector<Figure>& figures);

  // What is added from now on goes into this section.
  void BeginSection(absl::string_view title, Width width = Width::kFull);
  void AddParagraph(absl::string_view text);
  void AddCode(absl::string_view code);
  void AddFinding(const Text& title, absl::string_view detail);
  void AddTable(const Table& table);
  void AddChart(const Chart& chart);
  void AddCells(const CellPicture& picture);

  std::string Html() const;

 private:
  std::string command_;
  std::string subject_;
  std::string figures_;
  std::string sections_;
  bool has_charts_ = false;
};

}  // namespace tpusim
