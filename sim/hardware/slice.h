#pragma once

#include <filesystem>
#include <string>

#include "ops/base/ints.h"
#include "ops/base/status.h"

namespace tpusim {

inline constexpr absl::string_view kDefaultSlice = "v5e-8";

// One TPU generation, as a file in configs/ describes it. Units are bytes and seconds. Rates are
// for a whole chip, which its devices share equally.
struct Chip {
  std::string generation;
  int64_t devices = 1;  // What JAX counts: 2 where the two cores of a chip are programmed apart.

  // Published figures.
  int64_t mxu_size = 0;
  double bf16_flops = 0;
  double int8_ops = 0;  // These three are 0 where the matrix unit lacks the type.
  double int4_ops = 0;
  double fp8_flops = 0;
  double vector_ops = 0;
  int64_t hbm_bytes_per_device = 0;  // What is left to a program.
  double hbm_bandwidth = 0;
  double link_bandwidth = 0;     // One link, one way.
  double host_bandwidth = 0;     // Each way.
  int64_t spare_vmem_bytes = 0;  // Of a device, beyond what the running op works in.
  int64_t min_tile_rows = 1;

  // Constants of the cost model.
  double mxu_efficiency = 1;
  double hbm_efficiency = 1;
  double link_efficiency = 1;
  double launch_seconds = 0;      // To start one fused op.
  double collective_seconds = 0;  // To start one collective.
  double hop_seconds = 0;
  int64_t block_bytes = 0;  // What a matrix op loads before its arithmetic can overlap loading.
  double grid_step_seconds = 0;  // For each step of a kernel's grid.
  double unit_overlap = 1;       // How much of their work hides behind the core's busiest unit.
  double transfer_overlap = 1;   // How much of a collective leaves the core free for other work.
  double reduction_overlap = 1;  // The same for one that adds, which takes the vector unit.

  double PerDevice(double chip_rate) const { return chip_rate / static_cast<double>(devices); }
  double device_hbm_rate() const { return PerDevice(hbm_bandwidth * hbm_efficiency); }
};

// Chips of one generation in a grid. Devices are numbered row-major over the grid, with those of
// one chip next to each other.
struct Slice {
  std::string name;  // As the user spelled it.
  Chip chip;
  Ints topology;
  std::vector<bool> wraps;  // Whether each axis closes into a ring.

  int64_t chips() const { return Product(topology); }
  int64_t devices() const { return chips() * chip.devices; }

  // The distance between the numbers of two chips that are neighbours along an axis.
  int64_t Stride(size_t axis) const { return Product(IntSpan(topology).subspan(axis + 1)); }
};

// Takes a Cloud TPU name such as "v4-8" or "v5litepod-16", a topology such as "v5p-4x4x12", or the
// path of a file like those in configs/, relative to `directory`. "my.json" gives that file's
// default slice, and "my.json:big" the one called "big".
absl::StatusOr<Slice> ResolveSlice(absl::string_view name,
                                   const std::filesystem::path& directory = {});

}  // namespace tpusim
