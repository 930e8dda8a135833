#include "sim/check/advice.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

enum class Side : uint8_t { kAny, kLeft };

// The first row that fits gives the cure.
struct Cure {
  Test test;
  absl::string_view words;  // One is a word of the op's name, be it JAX's, HLO's or TensorFlow's.
  absl::string_view text;
  Side side = Side::kAny;
};

constexpr absl::string_view kWindows = "conv convolution conv2d window maxpool avgpool";
constexpr absl::string_view kPicks = "slice stridedslice gather reverse rev concatenate pad";
constexpr absl::string_view kSums = "sum mean dot matmul einsum scatter";

constexpr auto kCures = std::to_array<Cure>({
    {Test::kValues, "cumsum cumlogsumexp cumprod cummax cummin",
     "Mask before the scan, with where(mask, x, 0) for a running sum."},
    {Test::kValues, kWindows,
     "Set the padding to what lies beyond the edge before each window: where(mask, x, 0), or -inf "
     "for a maximum."},
    {Test::kValues, "sort topk top argmax argmin",
     "Make the padding lose first, with where(mask, x, -inf), or +inf where the smallest wins."},
    {Test::kValues, "max softmax logsoftmax",
     "Take the padding out of the maximum or the softmax first: where(mask, x, -inf)."},
    {Test::kValues, "min", "Take the padding out of the minimum first: where(mask, x, inf)."},
    {Test::kValues, kPicks,
     "The data lies at the end of the row: its last position is -1, and its first is "
     "mask.argmax().",
     Side::kLeft},
    {Test::kValues, kPicks, "Index from the real length, not from the end of the padded array."},
    {Test::kValues, "while", "Keep the old state at padded steps: where(mask[t], new, old)."},
    {Test::kValues, "dot matmul einsum",
     "Zero the padding before the product sums over it: where(mask, x, 0). In attention, mask the "
     "scores, and zero the weights of a row with no real key."},
    {Test::kValues, kSums,
     "Sum only the real part, with where(mask, x, 0); a mean then divides by mask.sum()."},
    {Test::kValues, "",
     "Padding stands in a real position here; replace it first with where(mask, x, 0)."},

    {Test::kBound, "div divide mean",
     "Divide by the real count, mask.sum(), not by the padded size."},
    {Test::kBound, kWindows,
     "Mask right before the window, after any bias or norm. With a stride, pad by fixed amounts, "
     "since SAME follows the padded size."},
    {Test::kBound, "while", "Keep the old state at padded steps: where(mask[t], new, old)."},
    {Test::kBound, "max min softmax",
     "Zeros take part in a maximum or a softmax; use where(mask, x, -inf)."},
    {Test::kBound, kSums,
     "Mask last, right before the sum, since padding is no longer 0 after a bias or an exp; a mean "
     "then divides by mask.sum()."},
    {Test::kBound, "",
     "Count positions from the first real one, as cumsum(mask) - 1 does, not from the start of the "
     "row.",
     Side::kLeft},
    {Test::kBound, "",
     "Use the real length here, not the padded size, and mask after the last bias."},

    {Test::kPacking, "div divide mean",
     "Sum the totals and the counts over all rows, and divide once."},
    {Test::kPacking, kWindows,
     "Stop the window at the document's edge: zero what has another segment id."},
    {Test::kPacking, "max softmax dot matmul einsum",
     "Let a position see only its own document: mask with segments[:, :, None] == segments[:, "
     "None], and reset any state at its start."},
    {Test::kPacking, "sum",
     "Count only pairs of positions with the same segment id, such as a token and its next."},
    {Test::kPacking, "",
     "Start positions, shifts and state afresh wherever the segment id changes."},

    {Test::kSplit, "",
     "Sum the totals and the counts over all replicas, microbatches and steps, and divide once; a "
     "mean of means weighs short parts more."},

    {Test::kNan, "div divide mean",
     "Guard the divisor, not the result: divide by maximum(count, 1). In a gradient, put "
     "where(mask, x, 1) inside a log or a root."},
    {Test::kNan, "sub subtract softmax",
     "A row with no real key gives inf - inf; mask with a large finite number, or use "
     "softmax(where=mask)."},
    {Test::kNan, "",
     "Guard the operand, not the result: put where(mask, x, 1) inside a log, a root or a power."},

    {Test::kFragile, "",
     "Replace the padding on the way in, with where(mask, x, 0). A mask that multiplies is not "
     "enough, in a gradient either: 0 times NaN is NaN."},
});

bool NamesOneOf(const Origin& op, absl::string_view words) {
  const std::vector<std::string> own =
      absl::StrSplit(absl::AsciiStrToLower(op.op + " " + op.name), absl::ByAnyChar(" -_."));
  const std::vector<absl::string_view> wanted = absl::StrSplit(words, ' ');
  return words.empty() || std::ranges::find_first_of(own, wanted) != own.end();
}

}  // namespace

std::string CureFor(const Finding& finding, const Scenario& scenario, Interface interface) {
  if (!finding.failure.empty()) {
    return "Keep padding out of indices, sizes and loop conditions: replace it with where(mask, x, "
           "0) first.";
  }
  if (finding.is_padding_itself && finding.kind() == Test::kValues) {
    return absl::StrCat(
        "The result holds padding as it came. If those positions are its own padding, name their "
        "dimension in ",
        interface == Interface::kPython ? "shapes=" : "the output's \"shape\"",
        "; otherwise index from the real length.");
  }
  const bool makes_nan =
      finding.change == Change::kMorePadding && std::isnan(finding.difference.size);
  const Test test = makes_nan ? Test::kNan : finding.kind();
  const bool left = std::ranges::any_of(scenario.dimensions, &Dimension::left);
  const Origin op = finding.place ? *finding.place : Origin();
  return std::string(std::ranges::find_if(kCures, [&](const Cure& cure) {
                       return cure.test == test && (left || cure.side == Side::kAny) &&
                              NamesOneOf(op, cure.words);
                     })->text);
}

std::string ExcuseFor(const Finding& finding, const Scenario& scenario, Interface interface) {
  const bool is_python = interface == Interface::kPython;
  if (finding.kind() == Test::kBound || finding.kind() == Test::kSplit) {
    const auto key = std::ranges::find_if(scenario.inputs, [](const Input& input) {
      return !input.random_key && input.type == DType::kU32 && !input.axes.empty() &&
             std::ranges::all_of(input.axes, &Axis::fixed);
    });
    if (key == scenario.inputs.end()) return "";
    return absl::StrCat("if ", Quoted(key->name), " holds random bits, ",
                        is_python ? "wrap it in tpusim.Key" : "set its \"random_key\"");
  }
  if (finding.input.empty() || finding.kind() != Test::kValues) return "";
  // A mask that is given as data, or labels of -100.
  const Input& input = *std::ranges::find(scenario.inputs, finding.input, &Input::name);
  if (input.type != DType::kPred && ToDouble(input.pad_value.at(0)) >= 0) return "";
  return absl::StrCat("if the program is meant to read the padding of ", Quoted(input.name), ", ",
                      !is_python                         ? "set its \"trust_padding\""
                      : scenario.HasSegments(input.axes) ? "list it in the Batch's trust_padding"
                                                         : "pass trust_padding=True");
}

}  // namespace tpusim
