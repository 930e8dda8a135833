#pragma once

#include <array>
#include <string>
#include <vector>

#include "sim/check/blame.h"
#include "sim/check/difference.h"

namespace tpusim {

enum class Test : uint8_t { kValues, kBound, kPacking, kSplit, kNan, kFragile };
inline constexpr std::array kTests = {Test::kValues, Test::kBound, Test::kPacking,
                                      Test::kSplit,  Test::kNan,   Test::kFragile};

absl::string_view TestName(Test test);

// What a test did to the step.
enum class Change : uint8_t {
  kFinitePadding,
  kMorePadding,
  kNoPadding,
  kNoHoles,
  kNeighbours,
  kRepacking,
  kRedealing,
  kOtherSteps,
  kNone,
  kExtremePadding,
};

Test TestOf(Change change);

// Who called, and so in whose words the advice is.
enum class Interface : bool { kScenario, kPython };

// Everything that one cause does.
struct Finding {
  Change change = Change::kFinitePadding;
  int64_t step = 0;
  std::vector<std::string> outputs;
  std::string input;  // Whose padding it is, where the test can tell.

  // Of the first output.
  Difference difference;
  Place place;
  bool is_padding_itself =
      false;  // Nothing was mixed: the output holds padding that counts as real.

  std::vector<std::string> other_sources;  // Lines where it enters on the way to weights.
  std::string failure;                     // The error, if other padding made the step fail.

  Test kind() const { return TestOf(change); }

  // "model.py:17", or nothing.
  std::string source() const { return place ? place->source : ""; }

  // "'loss' changes by 0.12 when the padding of 'x' holds other values".
  std::string Summary() const;
};

}  // namespace tpusim
