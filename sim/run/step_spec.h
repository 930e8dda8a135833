#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/exec/pod.h"
#include "sim/scenario/scenario.h"

namespace tpusim {

// By input: the output that the last step fed back to it, or no tensors. Empty at the first step.
using Carried = std::vector<PerReplica>;

class ResultLayout;

// The program for one set of padded shapes.
struct StepProgram {
  Module module;
  int hlo_file = -1;                     // An index into Scenario::hlo_files, if it is one.
  std::optional<Executable> executable;  // Compiled when it is first executed.

  // Worked out when first asked for, and again if other dimensions are padded.
  std::shared_ptr<const std::vector<ResultLayout>> result_layouts;
  std::vector<PaddingMapEntry> laid_out_for;
};

// The real sizes of one of the scenario's dimensions in one step.
struct DimensionSizes {
  Ints real;               // By replica, or one for all.
  std::vector<Ints> rows;  // With `per_row`: the length of each row, by replica or one for all.
  PerReplica segments;     // If the dimension has them. `real` then counts their zeros too.
  int64_t largest = 0;
  bool ragged = false;
  bool assumed = false;  // Nothing gives the sizes, so they are taken to be the bound.

  int64_t on(int64_t replica) const { return real[real.size() == 1 ? 0 : replica]; }
  const Ints& rows_on(int64_t replica) const { return rows[rows.size() == 1 ? 0 : replica]; }

  // The real positions in each of a replica's rows, or in the replica where there are no rows.
  Ints LengthsOn(int64_t replica) const;
};

// Ways to run a step other than the scenario's own.
struct Variation {
  // This HLO file, not the smallest that fits. It is an error if the step does not fit it.
  int hlo_file = -1;

  // These sizes, not those of the sources. What is carried must then hold the data to match.
  std::vector<DimensionSizes> dimensions;
};

// All that shapes alone say about a step. It refers to its scenario.
struct StepSpec {
  const Scenario* scenario = nullptr;
  int64_t step = 0;
  std::vector<DimensionSizes> dimensions;  // As in Scenario::dimensions.
  std::vector<Shape> padded;               // By input, with ragged dimensions marked as bounded.
  std::vector<PaddingMapEntry> padding_map;

  std::shared_ptr<StepProgram> program;
  int64_t compilation = 0;  // Numbers the sets of padded shapes in the order of their first use.
  bool cache_hit = false;

  const Module& module() const { return program->module; }

  // The sizes behind an entry of the padding map.
  const DimensionSizes& SizesOf(const PaddingMapEntry& entry) const;

  // What the padder appends to a replica's arguments.
  Ints RealSizes(int64_t replica) const;

  // It refers to this spec. An axis of negative size takes its size from `whole`.
  RealRegion RegionOf(absl::Span<const Axis> axes, int64_t replica, IntSpan whole = {}) const;
  RealRegion RegionOf(int64_t input, int64_t replica) const;

  // Whether the sources alone show that all replicas have the same real region.
  bool SameEverywhere(absl::Span<const Axis> axes) const;

  // Over all replicas, of the inputs that have a ragged dimension.
  struct Elements {
    double real = 0;
    double padded = 0;

    double waste() const { return padded == 0 ? 0 : 1 - real / padded; }
    Elements& operator+=(const Elements& other) {
      real += other.real;
      padded += other.padded;
      return *this;
    }
  };
  Elements ElementsOf(int64_t input) const;
  Elements elements() const;
};

}  // namespace tpusim
