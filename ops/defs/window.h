#pragma once

#include "ops/defs/dim_map.h"
#include "ops/defs/inference.h"

namespace tpusim {

// Running totals along one dimension. HLO writes them as a window that reaches over all of it.
struct Scan {
  int axis;
  bool backwards;
};

std::vector<WindowDim> ScanWindow(IntSpan dims, Scan scan);
std::optional<Scan> AsScan(const Instruction& op);

// How many windows fit along a dimension.
absl::StatusOr<Extent> WindowCount(const Extent& input, const WindowDim& window);

// The padding that a window implies on a dimension of this real size.
PadDim WindowPadding(int64_t size, const WindowDim& window);

// The size with that padding.
int64_t WindowedSize(int64_t size, const WindowDim& window);

DimLink WindowLink(int64_t operand, int64_t dim, int64_t result_dim, const WindowDim& window);

}  // namespace tpusim
