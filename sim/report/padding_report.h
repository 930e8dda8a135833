#pragma once

#include <map>
#include <set>

#include "sim/buckets/buckets.h"
#include "sim/html/report.h"
#include "sim/run/step_spec.h"

namespace tpusim {

// Gathers what a report shows of a scenario's steps, in memory that does not grow with them.
class PaddingReport {
 public:
  // The scenario must outlive it.
  explicit PaddingReport(const Scenario& scenario);

  void Add(const StepSpec& spec);

  // The pictures of padding, the charts by step and the histograms.
  void Write(Report& report) const;

 private:
  struct Picture {
    std::string caption;
    CellPicture cells;
  };
  struct Histogram {
    Lengths lengths;
    std::set<int64_t> padded_sizes;
  };
  struct Point {
    StepSpec::Elements elements;
    int64_t compilations = 0;
  };

  void DrawInputs(const StepSpec& spec);
  void WriteSteps(Report& report) const;

  const Scenario& scenario_;
  StepSpec::Elements elements_;
  int64_t compilations_ = 0;
  int64_t steps_a_point_;
  std::vector<Point> points_;
  std::vector<Picture> pictures_;        // Of the first step that wastes anything.
  std::map<int, Histogram> histograms_;  // By dimension.
};

// The same sections for a scenario that is only planned, not run.
absl::Status AddPlannedPadding(const Scenario& scenario, const PodOptions& options, Report& report);

}  // namespace tpusim
