#pragma once

#include <array>
#include <string>
#include <vector>

#include "sim/check/blame.h"
#include "sim/check/difference.h"

namespace tpusim {

enum class Test : uint8_t { kValues, kBound, kSplit, kNan, kFragile };
inline constexpr std::array kTests = {Test::kValues, Test::kBound, Test::kSplit, Test::kNan,
                                      Test::kFragile};

absl::string_view TestName(Test test);

// Everything that one cause does.
struct Finding {
  Test kind = Test::kValues;
  int64_t step = 0;
  std::vector<std::string> outputs;
  std::string input;  // Whose padding it is, where the test can tell.

  // Of the first output.
  Difference difference;
  Place place;  // Null if the output is the padding itself.

  std::vector<std::string> other_sources;  // Lines where it enters on the way to weights.
  std::string failure;                     // The error, if other padding made the step fail.

  // "model.py:17", or nothing.
  std::string source() const { return place ? place->source : ""; }

  // "'loss' changes by 0.12 when the padding of 'x' holds other values".
  std::string Summary() const;

  // One sentence.
  std::string Cure() const;
};

}  // namespace tpusim
