#pragma once

#include <optional>

#include "sim/html/report.h"
#include "sim/io/atomic_file.h"

namespace tpusim {

// A command's --report. Create it first, and a bad destination is found before the work is done.
class ReportFile {
 public:
  // With an empty path there is no file, and `Commit` does nothing.
  static absl::StatusOr<ReportFile> Create(const std::string& path, absl::string_view command,
                                           absl::string_view subject);

  bool wanted() const { return file_.has_value(); }
  Report& report() { return report_; }
  absl::Status Commit();

 private:
  explicit ReportFile(Report report) : report_(std::move(report)) {}

  Report report_;
  std::optional<AtomicFile> file_;
};

}  // namespace tpusim
