#include "sim/html/report_file.h"

namespace tpusim {

absl::StatusOr<ReportFile> ReportFile::Create(const std::string& path, absl::string_view command,
                                              absl::string_view subject) {
  ReportFile page({command, subject});
  if (path.empty()) return page;
  ASSIGN_OR_RETURN(page.file_, AtomicFile::Create(path));
  return page;
}

absl::Status ReportFile::Commit() {
  if (!file_) return absl::OkStatus();
  file_->Write(report_.Html());
  return file_->Commit();
}

}  // namespace tpusim
