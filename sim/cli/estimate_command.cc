#include "ops/base/text.h"
#include "ops/import/hlo/parser.h"
#include "ops/tensor/packed_bits.h"
#include "sim/cli/options.h"
#include "sim/estimate/estimate_output.h"
#include "sim/estimate/tiling.h"
#include "sim/formats/json_writer.h"
#include "sim/html/report_file.h"
#include "sim/trace/estimate_trace.h"

namespace tpusim {
namespace {

absl::Status EstimateShape(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(const Slice slice, SliceOf(options.read));
  ASSIGN_OR_RETURN(const auto parsed, At("--shape", ParseShapeAndLayout(options.shape)));
  const Shape& shape = parsed.first;
  const Layout layout = WithDefaultTile(shape, parsed.second, slice.chip);
  const int64_t tiled = TiledBytes(shape, layout);
  REQUIRE(tiled < std::numeric_limits<int64_t>::max(),
          "--shape: in tiles it takes over 2^63 bytes");
  const int64_t bytes = PackedBytes(shape);
  const std::string text = shape.ToString() + LayoutText(layout);
  const std::string hint = TilingHint(shape, layout, slice.chip);
  if (options.json) {
    JsonWriter json;
    json.BeginObject().Key("format").Int(1).Key("shape").String(text);
    json.Key("bytes").Int(bytes).Key("tiled_bytes").Int(tiled).Key("hint").String(hint);
    terminal.Write(json.EndObject().Take() + "\n");
    return absl::OkStatus();
  }
  terminal.Line({absl::StrCat(text, " holds ", ByteText(static_cast<double>(bytes)), " and takes "),
                 {ByteText(static_cast<double>(tiled)), Style::kBold},
                 absl::StrCat(" on ", slice.chip.generation)});
  if (!hint.empty()) terminal.Line({{hint, Style::kWarning}});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Outcome> EstimateCommand(const Options& options, Terminal& terminal) {
  REQUIRE(options.path.empty() != options.shape.empty(),
          "estimate takes a scenario, an HLO file or --shape: exactly one");
  if (!options.shape.empty()) {
    REQUIRE(options.report.empty(), "--report needs a scenario or an HLO file, not --shape");
    REQUIRE(options.trace.empty(), "--trace needs a scenario or an HLO file, not --shape");
    RETURN_IF_ERROR(EstimateShape(options, terminal));
    return Outcome::kFine;
  }
  ASSIGN_OR_RETURN(ReportFile page, ReportFile::Create(options.writes_files ? options.report : "",
                                                       "estimate", options.path));
  std::optional<AtomicFile> trace;
  if (options.writes_files && !options.trace.empty()) {
    ASSIGN_OR_RETURN(trace, AtomicFile::Create(options.trace));
  }
  ASSIGN_OR_RETURN(const ScenarioEstimate estimate,
                   EstimateFile(options.path, options.read, options.pod));
  if (trace) RETURN_IF_ERROR(WriteEstimateTrace(estimate, *std::move(trace)));
  if (page.wanted()) AddEstimate(estimate, page.report());
  RETURN_IF_ERROR(page.Commit());
  if (options.json) {
    terminal.Write(EstimateJson(estimate));
  } else {
    PrintEstimate(estimate, terminal);
  }
  return estimate.fits() ? Outcome::kFine : Outcome::kFailed;
}

}  // namespace tpusim
