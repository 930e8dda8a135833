#include "sim/check/finding.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

// By a word in the name of the op, be it HLO's or TensorFlow's.
constexpr auto kCures = std::to_array<std::pair<absl::string_view, absl::string_view>>({
    {"conv window pool cumsum",
     "Zero the padding with where(mask, x, 0) before each window that can reach it."},
    {"sort top arg max", "Put the padding last first, with where(mask, x, -inf) or +inf."},
    {"slice gather reverse", "Index from the real length, not from the end of the padded array."},
    {"while", "Keep the old state past the real length: where(t < length, new, old)."},
    {"dot matmul einsum scatter",
     "Zero the padded rows with where(mask, x, 0) before they are summed over."},
});

}  // namespace

absl::string_view TestName(Test test) {
  constexpr std::array kNames = {"values", "bound", "split", "nan", "fragile"};
  return kNames[static_cast<int>(test)];
}

std::string Finding::Summary() const {
  const std::string subject = Quoted(outputs[0]);
  const std::string change = std::isfinite(difference.size)
                                 ? absl::StrFormat("changes by %.3g", difference.size)
                                 : "turns NaN or infinite";
  const std::string padding = input.empty() ? "the padding" : "the padding of " + Quoted(input);
  if (!failure.empty())
    return absl::StrCat("the step fails when ", padding, " holds other values: ", failure);
  switch (kind) {
    case Test::kValues:
      return absl::StrCat(subject, " ", change, " when ", padding, " holds other values");
    case Test::kBound:
      return absl::StrCat(subject, " ", change, " when the same data is padded to another size");
    case Test::kSplit:
      return absl::StrCat(subject, " ", change, " when rows move between replicas");
    case Test::kNan:
      return absl::StrCat(subject, " is ", NumberText(difference.size),
                          ", though the inputs are finite; it starts on replica ",
                          difference.replica);
    case Test::kFragile:
      break;
  }
  return absl::StrCat(subject, " ", change, " when ", padding,
                      " is NaN, infinite or far out of range");
}

std::string Finding::Cure() const {
  switch (kind) {
    case Test::kBound:
      return "Count and sum only real elements: divide by mask.sum(), not by the padded size, and "
             "mask after the last bias. "
             "If this is dropout, mark the key with \"random_key\": true.";
    case Test::kSplit:
      return "Sum the totals and the counts over the replicas, and divide once; a mean of means "
             "weighs short replicas more.";
    case Test::kNan:
      return "Guard the operand, not the result: divide by maximum(count, 1), and put where(mask, "
             "x, 1) inside a log or a root.";
    case Test::kFragile:
      return "Zero the padding on the way in with where(mask, x, 0). A mask that multiplies is not "
             "enough, in a gradient either: 0 times NaN is NaN.";
    case Test::kValues:
      break;
  }
  if (!failure.empty())
    return "Keep padding out of indices, sizes and loop conditions: replace it with where(mask, x, "
           "0) first.";
  if (!place)
    return "If these positions are the output's own padding, give it a \"shape\" with the "
           "dimension's name.";
  const std::string op = absl::AsciiStrToLower(place->op);
  for (const auto& [words, cure] : kCures) {
    for (absl::string_view word : absl::StrSplit(words, ' ')) {
      if (absl::StrContains(op, word) && op != "convert") return std::string(cure);
    }
  }
  return "Mask before this op, with where(mask, x, 0) for a sum and -inf for a maximum or a "
         "softmax.";
}

}  // namespace tpusim
