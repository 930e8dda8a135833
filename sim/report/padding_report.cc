#include "sim/report/padding_report.h"

#include <bit>

#include "ops/base/text.h"
#include "sim/buckets/buckets_output.h"
#include "sim/buckets/lengths.h"
#include "sim/run/simulation.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxPoints = 400;
constexpr int64_t kMaxShownReplicas = 16;
constexpr int64_t kMaxDrawnRows = 128;
constexpr size_t kMaxBoxes = 2000;  // On one replica.
constexpr size_t kMaxPictures = 3;
constexpr size_t kMaxHistograms = 4;
constexpr size_t kMaxLengths = 1'000'000;
constexpr size_t kMinLengths = 32;  // Fewer are plain from the pictures.

// Adds the runs of equal ids, other than 0, in one row.
void DrawSegments(absl::Span<const int32_t> ids, CellPicture::Box box,
                  std::vector<CellPicture::Box>& boxes) {
  int32_t previous = 0;
  for (auto start = ids.begin(); start != ids.end() && boxes.size() < kMaxBoxes;) {
    const auto end = std::find_if(start, ids.end(), [&](int32_t id) { return id != *start; });
    box.columns = end - start;
    if (*start != 0) {
      box.second_colour ^= previous != 0 && *start != previous;
      previous = *start;
      boxes.push_back(box);
    }
    box.column += box.columns;
    start = end;
  }
}

// The last ragged dimension runs across. Down run the rows where they differ in it, and otherwise
// the first ragged dimension, if there are two.
CellPicture DrawInput(const StepSpec& spec, int64_t input) {
  const Shape& padded = spec.padded[input];
  const int across = static_cast<int>(std::bit_width(padded.bounded_mask)) - 1;
  const int dimension = spec.scenario->inputs[input].axes[across].dimension;
  const DimensionSizes& sizes = spec.dimensions[dimension];
  const bool has_segments = !sizes.segments.tensors.empty();
  const bool rows_differ = !sizes.rows.empty() || (has_segments && sizes.segments.on(0).rank() > 1);
  const int down = rows_differ ? 0 : std::countr_zero(padded.bounded_mask);
  CellPicture picture{down == across ? 1 : padded.dims[down], padded.dims[across]};
  for (int64_t r = 0; r < std::min(spec.scenario->replicas, kMaxShownReplicas); ++r) {
    const Dims dims = spec.RegionOf(input, r).dims;
    const int64_t rows = down == across ? 1 : dims[down];
    const int64_t rows_a_box = rows_differ ? CeilDiv(rows, kMaxDrawnRows) : rows;
    CellPicture::Replica cells{absl::StrCat(r, ": ", ListText(dims))};
    for (int64_t row = 0; row < rows; row += rows_a_box) {
      const int64_t columns = sizes.rows.empty() ? dims[across] : sizes.rows_on(r)[row];
      const bool left = spec.scenario->dimensions[dimension].left;
      const CellPicture::Box box{row, std::min(rows_a_box, rows - row),
                                 left ? picture.columns - columns : 0, columns};
      if (has_segments) {
        const Tensor& ids = sizes.segments.on(r);
        DrawSegments(
            {ids.data<int32_t>() + row * (ids.elements() / rows), static_cast<size_t>(columns)},
            box, cells.boxes);
      } else {
        cells.boxes.push_back(box);
      }
    }
    picture.replicas.push_back(std::move(cells));
  }
  return picture;
}

Ints RaggedDimensions(const StepSpec& spec, int64_t input) {
  const std::vector<Axis>& axes = spec.scenario->inputs[input].axes;
  Ints dimensions;
  for (int d = 0; d < std::ssize(axes); ++d) {
    if (spec.padded[input].bounded(d)) dimensions.push_back(axes[d].dimension);
  }
  return dimensions;
}

}  // namespace

PaddingReport::PaddingReport(const Scenario& scenario)
    : scenario_(scenario), steps_a_point_(CeilDiv(scenario.steps, kMaxPoints)) {}

void PaddingReport::Add(const StepSpec& spec) {
  const StepSpec::Elements elements = spec.elements();
  elements_ += elements;
  compilations_ += spec.cache_hit ? 0 : 1;
  if (spec.step % steps_a_point_ == 0) points_.emplace_back();
  points_.back().elements += elements;
  points_.back().compilations = compilations_;

  if (pictures_.empty() && elements.waste() > 0) DrawInputs(spec);
  std::set<int> counted;
  for (const PaddingMapEntry& entry : spec.padding_map) {
    const int dimension = scenario_.inputs[entry.arg_index].axes[entry.shape_index].dimension;
    if (!histograms_.contains(dimension) && histograms_.size() == kMaxHistograms) continue;
    Histogram& histogram = histograms_[dimension];
    if (histogram.lengths.values.size() >= kMaxLengths || !counted.insert(dimension).second)
      continue;
    AddStep(spec, dimension, histogram.lengths);
    histogram.padded_sizes.insert(spec.padded[entry.arg_index].dims[entry.shape_index]);
  }
}

// Inputs with the same ragged dimensions would look alike, so only the first is drawn.
void PaddingReport::DrawInputs(const StepSpec& spec) {
  std::set<Ints> drawn;
  for (int64_t i = 0; i < std::ssize(spec.padded) && pictures_.size() < kMaxPictures; ++i) {
    const Shape& padded = spec.padded[i];
    if (padded.is_static() || !drawn.insert(RaggedDimensions(spec, i)).second) continue;
    pictures_.push_back(
        {absl::StrCat(scenario_.inputs[i].name, " is padded to ", ListText(padded.dims),
                      " in step ", spec.step, ", which wastes ",
                      PercentText(spec.ElementsOf(i).waste()),
                      ". Blue is real and orange is padding",
                      scenario_.replicas > kMaxShownReplicas
                          ? absl::StrCat(", on the first ", kMaxShownReplicas, " replicas.")
                          : "."),
         DrawInput(spec, i)});
  }
}

void PaddingReport::WriteSteps(Report& report) const {
  Chart::Series waste{"waste"};
  Chart::Series compilations{"compilations"};
  for (int64_t i = 0; i <= std::ssize(points_); ++i) {
    const Point& point = points_[std::min(i, std::ssize(points_) - 1)];
    waste.x.push_back(static_cast<double>(std::min(i * steps_a_point_, scenario_.steps)));
    waste.y.push_back(point.elements.waste());
    compilations.y.push_back(static_cast<double>(point.compilations));
  }
  compilations.x = waste.x;
  report.BeginSection("Waste by step", Report::Width::kHalf);
  report.AddChart({.kind = Chart::Kind::kSteps,
                   .x = {"step"},
                   .y = {"padding in ragged inputs", Chart::Unit::kFraction},
                   .series = {waste}});
  report.BeginSection("Compilations by step", Report::Width::kHalf);
  report.AddChart({.kind = Chart::Kind::kSteps,
                   .x = {"step"},
                   .y = {"compilations so far"},
                   .series = {compilations}});
}

void PaddingReport::Write(Report& report) const {
  report.AddFigures({{"Steps", absl::StrCat(scenario_.steps)},
                     {"Replicas", absl::StrCat(scenario_.replicas)},
                     {"Compilations", absl::StrCat(compilations_)},
                     {"Waste", PercentText(elements_.waste())}});
  if (!pictures_.empty()) report.BeginSection("Real and padded cells on each replica");
  for (const Picture& picture : pictures_) {
    report.AddParagraph(picture.caption);
    report.AddCells(picture.cells);
  }
  if (scenario_.steps > 1 && elements_.padded > 0) WriteSteps(report);
  for (const auto& [dimension, histogram] : histograms_) {
    const Ints& lengths = histogram.lengths.values;
    if (lengths.size() < kMinLengths || std::ranges::min(lengths) == std::ranges::max(lengths))
      continue;
    report.BeginSection("Real sizes of " + DimensionLabel(scenario_, dimension));
    report.AddParagraph(absl::StrCat(lengths.size() >= kMaxLengths ? "The first " : "All ",
                                     lengths.size(), " sizes, and what they are padded to."));
    report.AddChart(
        LengthChart(lengths, Ints(histogram.padded_sizes.begin(), histogram.padded_sizes.end())));
  }
}

absl::Status AddPlannedPadding(const Scenario& scenario, const PodOptions& options,
                               Report& report) {
  PaddingReport padding(scenario);
  RETURN_IF_ERROR(Simulation(scenario, options).ForEachSpec([&](const StepSpec& spec) {
    padding.Add(spec);
    return absl::OkStatus();
  }));
  padding.Write(report);
  return absl::OkStatus();
}

}  // namespace tpusim
