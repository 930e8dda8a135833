// One step's data, taken out of its sources so that the same examples can be laid out another way.
#pragma once

#include <map>

#include "sim/check/examples.h"

namespace tpusim {

// Positions of one row of some StepData, and where they go in a new row.
struct RowCopy {
  struct Positions {
    Ints from, to;
  };
  ExampleId source;
  std::map<int, Positions> positions;  // By dimension. One that is not listed is copied whole.
  int32_t document = 0;                // Its new id, if it gets one.
};

// By replica and by row: what the row is made of.
using NewRows = std::vector<std::vector<std::vector<RowCopy>>>;

struct StepData {
  // `arguments` are those of `spec`.
  static StepData Take(const StepSpec& spec, const Carried& carried,
                       absl::Span<const Argument> arguments, Worker& worker);

  int64_t RowsOn(int64_t replica) const;
  bool IsRealRow(int64_t replica, int64_t row) const;

  // The axis of an input along which its rows lie, or -1.
  int RowAxisOf(int64_t input) const;

  // Whether any row can stand on any replica.
  bool RowsCanMove() const;

  // Where an example's data lies along a dimension. For one without rows, `example.row` is ignored.
  Ints PositionsOf(int dimension, ExampleId example) const;

  // The ids in a row, in order, or just 0 if nothing is packed.
  std::vector<int32_t> DocumentsIn(int64_t replica, int64_t row) const;

  // `widths` are the new stored sizes of dimensions with segments, where they change.
  StepData WithRows(const NewRows& rows, const std::map<int, int64_t>& widths = {}) const;

  // With every replica holding this one's data.
  StepData WithOneReplica(int64_t replica) const;

  // With only the real positions of a dimension that has segments and no rows.
  StepData Compacted(int dimension) const;

  // With the replicas of `other` after its own.
  StepData FollowedBy(const StepData& other) const;

  // Only the replicas [first, first + count).
  StepData Replicas(int64_t first, int64_t count) const;

  const Scenario* scenario;
  Rows rows;
  int64_t replicas;
  Carried inputs;  // At their real sizes. Without tensors where the scenario gives them as ever.
  std::vector<DimensionSizes> dimensions;
};

}  // namespace tpusim
