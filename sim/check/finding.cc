#include "sim/check/finding.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

struct ChangeRow {
  Test test;
  absl::string_view when;  // PADDING stands for "the padding of 'x'".
};

constexpr auto kChanges = std::to_array<ChangeRow>({
    {Test::kValues, "PADDING holds other values"},
    {Test::kBound, "the same data is padded to another size"},
    {Test::kBound, "an example runs without padding"},
    {Test::kBound, "the padding within each row moves to its end"},
    {Test::kPacking, "the other documents in its row hold other values"},
    {Test::kPacking, "the same documents are packed another way"},
    {Test::kSplit, "rows move between replicas or microbatches"},
    {Test::kSplit, "rows move between steps"},
    {Test::kNan, ""},
    {Test::kFragile, "PADDING is NaN, infinite or far out of range"},
});

}  // namespace

absl::string_view TestName(Test test) {
  constexpr std::array kNames = {"values", "bound", "packing", "split", "nan", "fragile"};
  return kNames[static_cast<int>(test)];
}

Test TestOf(Change change) { return kChanges[static_cast<int>(change)].test; }

std::string Finding::Summary() const {
  const std::string subject = Quoted(outputs[0]);
  if (change == Change::kNone) {
    return absl::StrCat(subject, " is ", NumberText(difference.size),
                        ", though the inputs are finite; it starts on replica ",
                        difference.replica);
  }
  const std::string padding = input.empty() ? "the padding" : "the padding of " + Quoted(input);
  const std::string when =
      absl::StrReplaceAll(kChanges[static_cast<int>(change)].when, {{"PADDING", padding}});
  if (!failure.empty()) return absl::StrCat("the step fails when ", when, ": ", failure);
  if (!std::isfinite(difference.size))
    return absl::StrCat(subject, " turns NaN or infinite when ", when);
  return absl::StrFormat("%s changes by %.3g when %s", subject, difference.size, when);
}

}  // namespace tpusim
