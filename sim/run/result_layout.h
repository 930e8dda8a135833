// Where the real elements of a step's results lie.
//
// The padding analysis says how each dimension of a result is made of the inputs' dimensions. What
// the result's shape is at other sizes, from other HLO files or from an output's `unpadded`, then
// settles what one program cannot tell. If f32[4,8] gives f32[4,7] and f32[2,3] would give
// f32[2,2], that was x[:, :-1], and a row of 3 words has 2 real ones. If it would give f32[2,3],
// x[:, :7].
#pragma once

#include "ops/analysis/padding.h"
#include "sim/run/step_spec.h"

namespace tpusim {

// The real elements of one replica's result: what it would be without padding, and where its parts
// come from. Nothing goes to the ends of the shorter rows.
struct RealPart {
  struct Box {
    Dims from, to, sizes;
  };
  Dims dims;
  std::vector<Box> boxes;
};

// How `"collect": "concat"` joins the parts of an output.
struct Joining {
  int axis = 0;
  uint32_t may_differ = 0;  // A bit for each axis along which the shorter parts get zeros.
};

class ResultLayout {
 public:
  // One for each output. They are kept with the spec's program.
  static absl::StatusOr<std::shared_ptr<const std::vector<ResultLayout>>> Of(const StepSpec& spec);

  // A null layout is real throughout.
  const PaddedDims& dims() const { return dims_; }
  bool has_padding() const;

  // Whether padding stays after the cut, since a dimension holds the positions of several replicas.
  bool keeps_padding() const;

  absl::StatusOr<RealPart> PartOf(const StepSpec& spec, int64_t replica) const;

  // The real part of each replica's result.
  absl::StatusOr<PerReplica> Cut(const StepSpec& spec, const PerReplica& result,
                                 Worker& worker) const;

  // How many indices of dimension `d` are real, where traces know that better than its formula.
  std::optional<int64_t> CountAt(int d, const RealSizes& sizes) const;

  Joining JoiningOf(const Scenario& scenario) const;

 private:
  class Settler;

  // The runs of each dimension that `owner` has. The others are whole.
  absl::StatusOr<std::vector<Runs>> RunsAt(const RealSizes& sizes, bool pooled) const;
  absl::StatusOr<RealPart> PartFrom(const StepSpec& spec, int64_t source, int64_t member,
                                    bool pooled) const;
  bool IsPooled(int d) const;

  const Output* output_ = nullptr;
  Dims padded_;
  PaddedDims dims_;
  uint32_t counted_ = 0;  // A bit for each dimension whose real size comes from `unpadded`.
  std::shared_ptr<const Owner> owner_;  // Of the dimensions that are followed.
  int rows_ = -1;                       // The dimension whose rows can be told apart here.
};

// The padding of the parameters of the spec's program. A dimension's id is its index in the
// scenario, and rows of a fixed number have the id after the last.
std::vector<PaddedDims> ParameterPadding(const StepSpec& spec);

// By dimension: its size in the parameters of one of the scenario's programs.
Ints BoundsIn(const StepSpec& spec, const Module& module);

// By dimension: a replica's real sizes, and the same with the lengths of each of its rows.
std::set<Ints> SizesOfEachRow(const StepSpec& spec, int64_t replica);

}  // namespace tpusim
