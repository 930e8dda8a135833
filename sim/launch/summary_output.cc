#include "sim/launch/summary_output.h"

#include <set>

#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "sim/estimate/estimate_output.h"
#include "sim/formats/json_writer.h"

namespace tpusim {
namespace {

constexpr size_t kListedFunctions = 20;
constexpr size_t kListedLines = 10;
constexpr size_t kListedItems = 3;
constexpr size_t kMaxChartPoints = 2000;

std::vector<std::string> Shortened(std::vector<std::string> items, size_t most) {
  if (items.size() <= most + 1) return items;
  items[most] = absl::StrCat("and ", items.size() - most, " more");
  items.resize(most + 1);
  return items;
}

Text PeakText(const LaunchSummary& summary, int64_t bytes) {
  const bool fits = bytes <= summary.slice.chip.hbm_bytes_per_device;
  return {ByteText(bytes), fits ? Style::kPlain : Style::kBad};
}

std::string SettingsText(const LaunchSummary& summary) {
  return absl::StrCat(summary.slice.name, ", ",
                      summary.settings.highest_precision ? "highest" : "default", " precision",
                      summary.settings.dry_run ? ", dry run" : "");
}

// JAX's own functions are many and small, and only count if one takes a good part of the time.
bool IsNotable(const FunctionSummary& function, const LaunchSummary& summary) {
  return !function.is_builtin || function.seconds > summary.seconds / 4;
}

Table FunctionsTable(const LaunchSummary& summary, size_t most) {
  Table table{"lrrrrr", {"function", "calls", "compilations", "a call", "all calls", "peak HBM"}};
  const auto add = [&](const FunctionSummary& function, const std::string& step, Style style) {
    table.rows.push_back({{function.name, style},
                          absl::StrCat(function.calls),
                          absl::StrCat(function.compilations.size()),
                          step,
                          SecondsText(function.seconds),
                          PeakText(summary, function.peak_bytes)});
  };
  FunctionSummary rest[] = {{"other functions"}, {"JAX's own ops"}};
  for (const FunctionSummary& function : summary.functions) {
    if (IsNotable(function, summary) && table.rows.size() < most) {
      add(function, SecondsText(function.step_seconds), Style::kPlain);
      continue;
    }
    FunctionSummary& sum = rest[function.is_builtin ? 1 : 0];
    std::ranges::copy(function.compilations, std::back_inserter(sum.compilations));
    sum.calls += function.calls;
    sum.seconds += function.seconds;
    sum.peak_bytes = std::max(sum.peak_bytes, function.peak_bytes);
  }
  for (const FunctionSummary& sum : rest) {
    if (!sum.compilations.empty()) add(sum, "", Style::kDim);
  }
  return table;
}

std::string RecompilationText(const Recompilation& recompilation) {
  std::vector<std::string> changes;
  for (const ArgumentChange& change : recompilation.changes)
    changes.push_back(absl::StrCat(change.argument, " went from ", change.from, " to ", change.to));
  return absl::StrCat("compilation ", recompilation.number, ": ",
                      changes.empty() ? "no array changed, so a static argument or a setting did, "
                                        "or the function was made anew"
                                      : absl::StrJoin(Shortened(changes, kListedItems), "; "));
}

std::string OfferText(const BucketOffer& offer) {
  return absl::StrCat("pad ", absl::StrJoin(Shortened(offer.dimensions, kListedItems), ", "),
                      " to the buckets ", ListText(offer.buckets.sizes), ": ",
                      Plural(std::ssize(offer.buckets.sizes), "size"), " in place of ",
                      offer.seen.size(), ", with ", PercentText(offer.buckets.waste), " waste");
}

struct Note {
  std::string title;
  std::vector<std::string> lines;
};

std::vector<Note> Notes(const LaunchSummary& summary, size_t most_lines) {
  std::vector<Note> notes;
  std::set<std::string> unpriced;
  for (const FunctionSummary& function : summary.functions) {
    if (!IsNotable(function, summary)) continue;
    for (const CalledCompilation& called : function.compilations) {
      for (const std::string& note : called.compilation->unpriced)
        unpriced.insert(absl::StrCat(function.name, ": ", note));
    }
    if (function.recompilations.empty()) continue;
    std::vector<std::string> lines;
    for (const Recompilation& again : function.recompilations)
      lines.push_back(RecompilationText(again));
    lines = Shortened(lines, most_lines);
    for (const BucketOffer& offer : function.offers) lines.push_back(OfferText(offer));
    notes.push_back({function.name + " was compiled again", lines});
  }
  if (!unpriced.empty())
    notes.push_back({"Not priced", Shortened({unpriced.begin(), unpriced.end()}, most_lines)});
  std::vector<std::string> reads;
  for (const UncomputedRead& read : summary.journal.reads)
    reads.push_back(absl::StrCat(read.line, ": ", read.shape));
  if (!reads.empty()) {
    notes.push_back({"The script read values that were not computed, and got zeros",
                     Shortened(reads, most_lines)});
  }
  return notes;
}

void WriteFunction(const FunctionSummary& function, JsonWriter& json) {
  json.BeginObject().Key("name").String(function.name).Key("calls").Int(function.calls);
  json.Key("compilations").Int(std::ssize(function.compilations));
  json.Key("step_seconds").Double(function.step_seconds).Key("seconds").Double(function.seconds);
  json.Key("peak_bytes").Int(function.peak_bytes).Key("builtin").Bool(function.is_builtin);
  json.Key("recompilations").BeginList();
  for (const Recompilation& again : function.recompilations) {
    json.BeginObject().Key("compilation").Int(again.number).Key("changes").BeginList();
    for (const ArgumentChange& change : again.changes) {
      json.BeginObject().Key("argument").String(change.argument);
      json.Key("from").String(change.from).Key("to").String(change.to).EndObject();
    }
    json.EndList().EndObject();
  }
  json.EndList().Key("buckets").BeginList();
  for (const BucketOffer& offer : function.offers) {
    json.BeginObject().Key("dimensions").BeginList();
    for (const std::string& dimension : offer.dimensions) json.String(dimension);
    json.EndList().Key("seen").List(offer.seen).Key("buckets").List(offer.buckets.sizes);
    json.Key("waste").Double(offer.buckets.waste).EndObject();
  }
  json.EndList().EndObject();
}

Chart TimeChart(const LaunchSummary& summary) {
  Chart chart{.kind = Chart::Kind::kBars,
              .x = {"time on the slice", Chart::Unit::kSeconds},
              .series = {{"all calls"}}};
  for (const FunctionSummary& function : summary.functions) {
    if (chart.labels.size() == kListedLines) break;
    chart.labels.push_back(function.name);
    chart.series[0].y.push_back(function.seconds);
  }
  return chart;
}

Chart MemoryChart(const LaunchSummary& summary) {
  const Journal& journal = summary.journal;
  Chart::Series peak{"fullest device"};
  const size_t rows_a_point = journal.calls.size() / kMaxChartPoints + 1;
  double now = 0;
  for (size_t i = 0; i < journal.calls.size(); ++i) {
    const Calls& calls = journal.calls[i];
    if (i % rows_a_point == 0) {
      peak.x.push_back(now);
      peak.y.push_back(0);
    }
    peak.y.back() = std::max(peak.y.back(), static_cast<double>(calls.peak_bytes));
    if (calls.compilation == Calls::kTransfers) continue;
    now += static_cast<double>(calls.count) * journal.compilations[calls.compilation].step_seconds;
  }
  peak.x.push_back(now);
  peak.y.push_back(peak.y.empty() ? 0 : peak.y.back());
  return {.kind = Chart::Kind::kSteps,
          .x = {"time on the slice", Chart::Unit::kSeconds},
          .y = {"HBM", Chart::Unit::kBytes},
          .series = {std::move(peak)}};
}

}  // namespace

std::string LaunchJson(const LaunchSummary& summary) {
  JsonWriter json;
  json.BeginObject().Key("format").Int(1).Key("tpu").String(summary.slice.name);
  json.Key("precision").String(summary.settings.highest_precision ? "highest" : "default");
  json.Key("dry_run").Bool(summary.settings.dry_run).Key("seconds").Double(summary.seconds);
  json.Key("peak_bytes").Int(summary.peak_bytes);
  json.Key("capacity_bytes").Int(summary.slice.chip.hbm_bytes_per_device);
  json.Key("functions").BeginList();
  for (const FunctionSummary& function : summary.functions) WriteFunction(function, json);
  json.EndList().Key("uncomputed_reads").BeginList();
  for (const UncomputedRead& read : summary.journal.reads)
    json.BeginObject().Key("source").String(read.line).Key("shape").String(read.shape).EndObject();
  return json.EndList().EndObject().Take() + "\n";
}

void PrintLaunch(const LaunchSummary& summary, Terminal& terminal) {
  terminal.Line();
  if (summary.functions.empty()) {
    terminal.Line({"tpusim: the command compiled nothing for " + summary.slice.name});
    return;
  }
  terminal.Line(
      {{absl::StrCat("tpusim: ", SettingsText(summary), ": "), Style::kBold},
       SecondsText(summary.seconds) + " on the slice, and at most ",
       PeakText(summary, summary.peak_bytes),
       absl::StrCat(" of a device's ", ByteText(summary.slice.chip.hbm_bytes_per_device))});
  terminal.Line();
  terminal.Print(FunctionsTable(summary, kListedFunctions));
  for (const Note& note : Notes(summary, kListedLines)) {
    terminal.Line();
    terminal.Line({{note.title + ":", Style::kWarning}});
    for (const std::string& line : note.lines) terminal.Line({"  " + line});
  }
}

absl::Status AddLaunch(const LaunchSummary& summary, Report& report) {
  constexpr size_t kListedInReport = 1000;
  report.AddFigures({{"Whole run", SecondsText(summary.seconds)},
                     {"Peak HBM of the run", PeakText(summary, summary.peak_bytes)},
                     {"Compilations", absl::StrCat(summary.journal.compilations.size())}});
  report.BeginSection("Functions");
  report.AddParagraph(absl::StrCat("Predicted for ", SettingsText(summary), "."));
  report.AddTable(FunctionsTable(summary, kListedInReport));
  for (const Note& note : Notes(summary, kListedInReport))
    report.AddFinding({note.title, Style::kWarning}, absl::StrJoin(note.lines, "\n"));
  if (summary.functions.empty()) return absl::OkStatus();
  report.BeginSection("Time by function", Report::Width::kHalf);
  report.AddChart(TimeChart(summary));
  report.BeginSection("Memory over the run", Report::Width::kHalf);
  report.AddChart(MemoryChart(summary));

  // A function that does not fit was never called, and is the one to look at.
  const FunctionSummary& largest =
      *std::ranges::max_element(summary.functions, {}, &FunctionSummary::peak_bytes);
  const FunctionSummary& main =
      largest.peak_bytes > summary.slice.chip.hbm_bytes_per_device ? largest : summary.functions[0];
  const auto [slowest, calls] = std::ranges::max(
      main.compilations, {}, [](const auto& called) { return called.compilation->step_seconds; });
  report.BeginSection("One call of " + main.name);
  report.AddParagraph("The sections below are about its slowest compilation.");
  ASSIGN_OR_RETURN(Estimate estimate, summary.EstimateAgain(*slowest));
  AddEstimate(
      {summary.TargetOf(*slowest), {{"", std::max<int64_t>(calls, 1), std::move(estimate)}}},
      report);
  return absl::OkStatus();
}

}  // namespace tpusim
