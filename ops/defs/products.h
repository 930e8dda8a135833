#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// The dimensions of a dot's operands that are neither batch, contracted nor groups.
Ints LhsFreeDims(const Instruction& dot);
Ints RhsFreeDims(const Instruction& dot);

// Positions in Attributes::input_labels and output_labels, and in kernel_labels.
namespace labels {
inline constexpr int kBatch = 0;
inline constexpr int kFeature = 1;
inline constexpr int kOutputFeature = 0;
inline constexpr int kInputFeature = 1;
inline constexpr int kSpatial = 2;
}  // namespace labels

}  // namespace tpusim
