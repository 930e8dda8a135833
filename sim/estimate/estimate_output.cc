#include "sim/estimate/estimate_output.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ops/base/text.h"
#include "sim/estimate/advice.h"

namespace tpusim {
namespace {

constexpr size_t kSlowestOps = 10;
constexpr size_t kListedCompilations = 24;
constexpr size_t kMaxChartPoints = 2000;

std::string FlopsText(double flops) {
  return ScaledText(flops, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"});
}

std::string ShareText(double part, double whole) {
  return PercentText(whole == 0 ? 0 : part / whole);
}

std::string PaddingText(const Amount& amount) {
  return absl::StrCat(PercentText(amount.ragged_share()), " ragged, ",
                      PercentText(amount.tile_share()), " tile");
}

std::string TargetText(const Target& target) {
  return absl::StrCat(target.slice.name, " (", absl::StrJoin(target.slice.topology, "x"),
                      " chips), ", Plural(target.replicas, "replica"), ", ", target.precision(),
                      " precision");
}

Text PeakText(const MemoryEstimate& memory) {
  return {absl::StrCat(ByteText(memory.peak.tiled), " of ", ByteText(memory.capacity)),
          memory.fits() ? Style::kGood : Style::kBad};
}

Table SummaryTable(const ScenarioEstimate& predicted) {
  const Estimate& estimate = predicted.slowest();
  const MemoryEstimate& memory = predicted.largest_memory();
  const Chip& chip = predicted.target.slice.chip;
  const double seconds = estimate.seconds.tiled;
  constexpr const char* kParts[] = {"compute", "memory", "exposed communication", "host"};
  std::vector<std::string> parts;
  for (Bound bound : kBounds) {
    const double part = estimate.SecondsBoundBy(bound);
    if (part == 0) continue;
    parts.push_back(absl::StrCat(ShareText(part, seconds), " ", kParts[static_cast<int>(bound)]));
  }
  Table table{"ll"};
  const auto add = [&](const char* label, const auto&... parts) {
    table.rows.push_back({{label, Style::kDim}, absl::StrCat(parts...)});
  };
  add("step time", SecondsText(seconds), parts.empty() ? "" : ": ", absl::StrJoin(parts, ", "));
  if (const double hidden = estimate.SerialSeconds() - seconds; hidden > 1e-3 * seconds) {
    add("", SecondsText(hidden), " more of transfers is hidden behind other work");
  }
  add("matrix unit", FlopsText(estimate.model_flops), ", ",
      PercentText(estimate.ModelFlopsUtilization(chip)), " of its bf16 peak (MFU)");
  if (estimate.matrix_flops > estimate.model_flops) {
    add("", FlopsText(estimate.matrix_flops - estimate.model_flops), " more is recomputed");
  }
  add("peak HBM", PeakText(memory).text, memory.fits() ? ": fits" : ": does not fit");
  table.rows.back().back().style = PeakText(memory).style;
  if (memory.row_major_peak > 1.1 * memory.peak.tiled) {
    add("", ByteText(memory.row_major_peak), " if the compiler keeps arrays in row-major order");
  }
  add("arguments", ByteText(memory.arguments.untiled), ", ", ByteText(memory.arguments.tiled),
      " in tiles");
  add("padding in time", PaddingText(predicted.TotalSeconds()));
  add("padding in HBM", PaddingText(memory.peak));
  add("all steps", SecondsText(predicted.TotalSeconds().tiled), " and ",
      absl::StrFormat("%.3g", predicted.ChipHours()), " chip-hours for ",
      Plural(predicted.steps(), "step"));
  return table;
}

Table AdviceTable(const ScenarioEstimate& predicted) {
  const Estimate& estimate = predicted.slowest();
  Table table{"lrrl", {"what would save most", "at most", "share", "most at"}};
  for (const Advice& advice : Advise(estimate, predicted.target.slice.chip)) {
    table.rows.push_back({advice.change,
                          SecondsText(advice.seconds),
                          ShareText(advice.seconds, estimate.seconds.tiled),
                          {advice.source.empty() ? advice.op : advice.source, Style::kDim}});
  }
  return table;
}

Table CompilationsTable(const ScenarioEstimate& predicted) {
  Table table{"rlrrrr",
              {"compilation", "padded shapes", "steps", "step time", "ragged", "peak HBM"}};
  for (const CompilationEstimate& one : predicted.compilations) {
    if (table.rows.size() == kListedCompilations) {
      table.rows.push_back({"...", absl::StrCat(predicted.compilations.size() - kListedCompilations,
                                                " more; --json lists all")});
      break;
    }
    const Estimate& estimate = one.estimate;
    table.rows.push_back({absl::StrCat(table.rows.size() + 1),
                          one.shapes,
                          absl::StrCat(one.steps),
                          SecondsText(estimate.seconds.tiled),
                          PercentText(estimate.seconds.ragged_share()),
                          {ByteText(estimate.memory.peak.tiled), PeakText(estimate.memory).style}});
  }
  return table;
}

Table SlowestOpsTable(const Estimate& estimate) {
  std::vector<const OpEstimate*> ops;
  ops.reserve(estimate.ops.size());
  for (const OpEstimate& op : estimate.ops) ops.push_back(&op);
  std::ranges::stable_sort(ops, std::greater(),
                           [](const OpEstimate* op) { return op->exposed_seconds; });
  ops.resize(std::min(ops.size(), kSlowestOps));
  Table table{"lllrrrll",
              {"slowest ops", "opcode", "shape", "trips", "time", "share", "bound", "source"}};
  for (const OpEstimate* op : ops) {
    table.rows.push_back({op->name,
                          op->opcode,
                          op->shape,
                          absl::StrCat(op->trips),
                          SecondsText(op->exposed_seconds),
                          ShareText(op->exposed_seconds, estimate.seconds.tiled),
                          std::string(BoundName(op->bound)),
                          {op->source, Style::kDim}});
  }
  return table;
}

Table BuffersTable(const MemoryEstimate& memory) {
  Table table{"llrrll", {"largest buffers at the peak", "shape", "data", "in tiles", "source", ""}};
  for (const BufferEstimate& buffer : memory.largest) {
    table.rows.push_back({buffer.name,
                          buffer.shape,
                          ByteText(buffer.bytes.untiled),
                          ByteText(buffer.bytes.tiled),
                          {buffer.source, Style::kDim},
                          {buffer.hint, Style::kWarning}});
  }
  return table;
}

Chart TimeChart(const Estimate& estimate) {
  std::map<std::string, Amount> by_opcode;
  for (const OpEstimate& op : estimate.ops) {
    if (op.seconds.tiled == 0) continue;
    by_opcode[op.opcode] += op.seconds * (op.exposed_seconds / op.seconds.tiled);
  }
  std::vector<std::pair<std::string, Amount>> bars(by_opcode.begin(), by_opcode.end());
  std::ranges::stable_sort(bars, std::greater(), [](const auto& bar) { return bar.second.tiled; });
  for (; bars.size() > kSlowestOps; bars.pop_back()) {
    bars.end()[-2] = {"others", bars.end()[-2].second + bars.back().second};
  }
  Chart chart{.kind = Chart::Kind::kBars,
              .x = {"time in a step", Chart::Unit::kSeconds},
              .series = {{"real data"}, {"ragged padding"}, {"tile padding"}}};
  for (const auto& [opcode, seconds] : bars) {
    chart.labels.push_back(opcode);
    chart.series[0].y.push_back(seconds.real);
    chart.series[1].y.push_back(seconds.untiled - seconds.real);
    chart.series[2].y.push_back(seconds.tiled - seconds.untiled);
  }
  return chart;
}

Chart MemoryChart(const Estimate& estimate) {
  Chart::Series live{"live buffers"};
  const size_t ops_a_point = estimate.ops.size() / kMaxChartPoints + 1;
  double now = 0;
  for (size_t i = 0; i < estimate.ops.size(); ++i) {
    if (i % ops_a_point == 0) {
      live.x.push_back(now);
      live.y.push_back(0);
    }
    live.y.back() = std::max(live.y.back(), estimate.ops[i].live_bytes);
    now += estimate.ops[i].exposed_seconds;
  }
  live.x.push_back(now);
  live.y.push_back(live.y.empty() ? estimate.memory.peak.tiled : live.y.back());
  Chart chart{.kind = Chart::Kind::kSteps,
              .x = {"time in a step", Chart::Unit::kSeconds},
              .y = {"HBM", Chart::Unit::kBytes},
              .series = {std::move(live)}};
  // A far limit would flatten the curve.
  if (estimate.memory.capacity < 4 * estimate.memory.peak.tiled) {
    chart.marks.push_back({'y', estimate.memory.capacity, "capacity"});
  }
  return chart;
}

}  // namespace

void PrintEstimate(const ScenarioEstimate& predicted, Terminal& terminal) {
  terminal.Line({{"One device of " + TargetText(predicted.target), Style::kBold}});
  std::vector<Table> tables = {SummaryTable(predicted), AdviceTable(predicted)};
  if (predicted.compilations.size() > 1) tables.push_back(CompilationsTable(predicted));
  tables.push_back(SlowestOpsTable(predicted.slowest()));
  tables.push_back(BuffersTable(predicted.largest_memory()));
  for (const Table& table : tables) {
    if (table.rows.empty()) continue;
    terminal.Line();
    terminal.Print(table);
  }
  for (const std::string& note : predicted.Unpriced()) {
    terminal.Line({{"Not priced: ", Style::kWarning}, note});
  }
}

void AddEstimate(const ScenarioEstimate& predicted, Report& report) {
  const Estimate& slowest = predicted.slowest();
  report.AddFigures(
      {{"Step time on " + predicted.target.slice.name, SecondsText(slowest.seconds.tiled)},
       {"Time spent on padding", PaddingText(predicted.TotalSeconds())},
       {"Peak HBM", PeakText(predicted.largest_memory())}});
  report.BeginSection("Time by op", Report::Width::kHalf);
  report.AddParagraph("Each fused op counts under its main instruction.");
  report.AddChart(TimeChart(slowest));
  report.BeginSection("Memory over the step", Report::Width::kHalf);
  report.AddParagraph("A loop shows one iteration, stretched over all its trips.");
  report.AddChart(MemoryChart(slowest));

  report.BeginSection("Estimate");
  report.AddParagraph(
      absl::StrCat("Predicted for one device of ", TargetText(predicted.target), "."));
  report.AddTable(SummaryTable(predicted));
  if (const Table advice = AdviceTable(predicted); !advice.rows.empty()) report.AddTable(advice);
  for (const std::string& note : predicted.Unpriced()) {
    report.AddFinding({"Not priced", Style::kWarning}, note);
  }
  if (predicted.compilations.size() > 1) {
    report.BeginSection("Compilations");
    report.AddTable(CompilationsTable(predicted));
  }
  report.BeginSection("Where the time goes");
  report.AddTable(SlowestOpsTable(slowest));
  report.BeginSection("Where the memory goes");
  report.AddTable(BuffersTable(predicted.largest_memory()));
}

}  // namespace tpusim
