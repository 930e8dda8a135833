#include "sim/buckets/buckets_output.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "sim/formats/json_writer.h"

namespace tpusim {
namespace {

constexpr int64_t kHistogramBins = 160;
constexpr size_t kMaxMarks = 32;
constexpr size_t kMaxCurveRows = 32;
constexpr double kBarWidth = 40;

void WriteBucketing(const Bucketing& bucketing, JsonWriter& json) {
  json.Key("buckets").List(bucketing.sizes).Key("waste").Double(bucketing.waste);
  json.Key("counts").List(bucketing.counts);
}

std::string Summary(const Bucketing& bucketing) {
  return absl::StrCat(PercentText(bucketing.waste), " with ",
                      Plural(std::ssize(bucketing.sizes), "bucket"));
}

std::string Summary(const PackedRows& packed) {
  return absl::StrCat(PercentText(packed.waste), " in ", Plural(packed.rows, "row"), " of ",
                      packed.row_length);
}

std::string PadTo(const Bucketing& bucketing) {
  return absl::StrCat(R"("pad_to": {"buckets": [)", absl::StrJoin(bucketing.sizes, ", "), "]}");
}

int64_t Total(const Bucketing& bucketing) {
  return std::accumulate(bucketing.counts.begin(), bucketing.counts.end(), int64_t{0});
}

Table CountsTable(const Bucketing& bucketing) {
  const auto total = static_cast<double>(Total(bucketing));
  Table table{"rrr", {"bucket", "lengths", "share"}};
  for (size_t i = 0; i < bucketing.sizes.size(); ++i) {
    table.rows.push_back({absl::StrCat(bucketing.sizes[i]), absl::StrCat(bucketing.counts[i]),
                          PercentText(static_cast<double>(bucketing.counts[i]) / total)});
  }
  return table;
}

Table CurveTable(const BucketPlan& plan) {
  Table table{"rrl", {"buckets", "least waste", ""}};
  for (size_t i = 0; i < std::min(plan.waste_by_count.size(), kMaxCurveRows); ++i) {
    const double waste = plan.waste_by_count[i];
    const Style style = i + 1 == plan.best.sizes.size() ? Style::kGood : Style::kPlain;
    table.rows.push_back({{absl::StrCat(i + 1), style},
                          {PercentText(waste), style},
                          {std::string(std::lround(waste * kBarWidth), '#'), style}});
  }
  return table;
}

Chart CurveChart(const BucketPlan& plan) {
  const auto dot = [](const char* name, const Bucketing& bucketing) {
    return Chart::Series{
        name, {static_cast<double>(bucketing.sizes.size())}, {bucketing.waste}, true};
  };
  Chart::Series curve{"least waste", std::vector<double>(plan.waste_by_count.size()),
                      plan.waste_by_count};
  std::iota(curve.x.begin(), curve.x.end(), 1);
  return {.x = {"buckets"},
          .y = {"waste", Chart::Unit::kFraction},
          .series = {curve, dot("powers of two", plan.power_of_two), dot("chosen", plan.best)}};
}

}  // namespace

std::string BucketsJson(const BucketPlan& plan) {
  JsonWriter json;
  WriteBucketing(plan.best, json.BeginObject().Key("format").Int(1));
  WriteBucketing(plan.power_of_two, json.Key("power_of_two").BeginObject());
  json.EndObject().Key("packed").BeginObject().Key("row_length").Int(plan.packed.row_length);
  json.Key("rows").Int(plan.packed.rows).Key("waste").Double(plan.packed.waste);
  json.EndObject().Key("waste_by_count").BeginList();
  for (double waste : plan.waste_by_count) json.Double(waste);
  return json.EndList().EndObject().Take() + "\n";
}

void PrintBuckets(const BucketPlan& plan, Terminal& terminal) {
  terminal.Line({absl::StrCat("Padding ", Plural(Total(plan.best), "length"), " wastes "),
                 {Summary(plan.best), Style::kGood},
                 absl::StrCat(". Powers of two waste ", Summary(plan.power_of_two), ".")});
  terminal.Line({absl::StrCat("Packing them wastes ", Summary(plan.packed), ".")});
  for (const Table& table : {CountsTable(plan.best), CurveTable(plan)}) {
    terminal.Line();
    terminal.Print(table);
  }
  terminal.Line();
  terminal.Line({{PadTo(plan.best), Style::kBold}});
}

void AddBuckets(const BucketPlan& plan, IntSpan lengths, Report& report) {
  report.AddFigures({{"Lengths", absl::StrCat(lengths.size())},
                     {"Least waste", {Summary(plan.best), Style::kGood}},
                     {"Powers of two", Summary(plan.power_of_two)},
                     {"Packed", Summary(plan.packed)}});
  report.BeginSection("Lengths and their buckets");
  report.AddCode(PadTo(plan.best));
  report.AddChart(LengthChart(lengths, plan.best.sizes));
  report.BeginSection("Waste against the number of buckets", Report::Width::kHalf);
  report.AddChart(CurveChart(plan));
  report.BeginSection("Lengths in each bucket", Report::Width::kHalf);
  report.AddTable(CountsTable(plan.best));
}

Chart LengthChart(IntSpan lengths, IntSpan padded_sizes) {
  const int64_t longest = std::ranges::max(lengths);
  const int64_t width = longest / kHistogramBins + 1;
  Chart::Series bins{"lengths", {}, std::vector<double>(longest / width + 2)};
  // A bin includes its right edge, as a bucket does.
  for (int64_t length : lengths) ++bins.y[std::max<int64_t>(length - 1, 0) / width];
  for (int64_t i = 0; i < std::ssize(bins.y); ++i) bins.x.push_back(static_cast<double>(i * width));
  Chart chart{.kind = Chart::Kind::kSteps, .x = {"length"}, .y = {"count"}, .series = {bins}};
  if (padded_sizes.size() > kMaxMarks) return chart;
  for (int64_t size : padded_sizes) {
    chart.marks.push_back({'x', static_cast<double>(size), absl::StrCat(size)});
  }
  return chart;
}

}  // namespace tpusim
