// A choice of buckets for programs, for the terminal and for the report.
#pragma once

#include "sim/buckets/buckets.h"
#include "sim/html/report.h"

namespace tpusim {

std::string BucketsJson(const BucketPlan& plan);
void PrintBuckets(const BucketPlan& plan, Terminal& terminal);
void AddBuckets(const BucketPlan& plan, IntSpan lengths, Report& report);

// A histogram of the lengths, with a line at each size that they are padded to.
Chart LengthChart(IntSpan lengths, IntSpan padded_sizes);

}  // namespace tpusim
