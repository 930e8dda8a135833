// Which elements of a value belong to which example, in one step. The padding analysis gives each
// axis as a formula in the inputs' dimensions, and this evaluates it at each example's place.
//
//   segment ids    1 1 1 2 2 0
//   x[:, 1:]       a a b b . .     document 1 has the run {0, 2}, and document 2 has {2, 2}
#pragma once

#include <compare>

#include "ops/analysis/padding.h"
#include "sim/run/step_spec.h"

namespace tpusim {

struct ExampleId {
  int64_t replica = -1;
  int64_t row = -1;                                    // -1 for all of the replica's.
  int32_t document = 0;                                // 0 for all in the row.
  auto operator<=>(const ExampleId&) const = default;  // NOLINT: clang-tidy 14 sees a null pointer.
};

// The product of the runs along each axis.
struct Part {
  ExampleId example;
  std::vector<Runs> axes;
};

// The dimension whose indices are the rows of the batch, and those that run along them.
struct Rows {
  explicit Rows(const Scenario& scenario);

  std::optional<Axis> axis;
  int id = -1;  // As in `ParameterPadding`.
  std::vector<int> positions;
};

class ExampleMap {
 public:
  // It refers to the spec.
  explicit ExampleMap(const StepSpec& spec);

  // How many indices of an axis are real, where something knows that better than its formula.
  using CountOf = std::function<std::optional<int64_t>(int axis, const RealSizes&)>;

  // The real elements of what `replica` holds. Nothing if they could lie in several ways.
  std::optional<std::vector<Part>> PartsOf(const PaddedDims& dims, IntSpan shape, int64_t replica,
                                           const CountOf& count_of = nullptr) const;

  bool HasRows(const PaddedDims& dims) const;

  // Whether an axis follows a ragged dimension other than the rows of such a one.
  bool HasPositions(const PaddedDims& dims) const;

  // Whether each packed document has elements of its own.
  bool TellsDocuments(const PaddedDims& dims) const;

  // Whether it is a shard or a loop's slice of a dimension, from a place that only a run can tell.
  static bool IsFragment(const PaddedDims& dims);

 private:
  struct Piece {
    Run run;
    int32_t document = 0;
  };
  class Splitter;

  std::vector<Piece> PiecesOf(int id, int64_t replica, int64_t line) const;

  const StepSpec& spec_;
  Rows rows_;
  Ints bounds_;                // By dimension,
  std::vector<bool> dynamic_;  // and whether the program gets it at its real size instead.
};

}  // namespace tpusim
