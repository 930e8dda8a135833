#include "sim/buckets/buckets_output.h"
#include "sim/buckets/lengths.h"
#include "sim/cli/options.h"
#include "sim/html/report_file.h"

namespace tpusim {

absl::StatusOr<Outcome> BucketsCommand(const Options& options, Terminal& terminal) {
  ASSIGN_OR_RETURN(ReportFile page, ReportFile::Create(options.writes_files ? options.report : "",
                                                       "buckets", options.path));
  ASSIGN_OR_RETURN(const Lengths lengths,
                   LoadLengths(options.path, options.column, options.read, options.pod));
  ASSIGN_OR_RETURN(const BucketPlan plan, At(options.path, PlanBuckets(lengths, options.buckets)));
  if (page.wanted()) AddBuckets(plan, lengths.values, page.report());
  RETURN_IF_ERROR(page.Commit());
  if (options.json) {
    terminal.Write(BucketsJson(plan));
  } else {
    PrintBuckets(plan, terminal);
  }
  return Outcome::kFine;
}

}  // namespace tpusim
