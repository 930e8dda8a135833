#pragma once

#include <optional>

#include "sim/run/step_spec.h"

namespace tpusim {

// The stored data that a source gives the replicas in one step. It refers to what it was made from.
class Feed {
 public:
  // A source that is not kListed or kSplit has no data, and a `count` of 0.
  Feed(const Source& source, const StepSpec& spec);

  // What was carried to an input, or else its source.
  Feed(int64_t input, const StepSpec& spec, const Carried& carried);

  // 1 if all replicas get the same.
  int64_t count() const { return count_; }

  const Tensor& tensor(int64_t replica) const;
  int64_t size(int64_t replica, int axis) const;
  View view(int64_t replica) const;  // The replica's part of `tensor`.

  // Whether `size` is more than a guess for an empty list.
  bool knows(int64_t replica, int axis) const;

  // The lengths of the replica's rows, if lists gave them.
  std::optional<IntSpan> row_lengths(int64_t replica, int axis) const;

 private:
  const Block& block(int64_t replica) const {
    return (*blocks_)[blocks_->size() == 1 ? 0 : replica];
  }

  int64_t count_ = 0;
  const std::vector<Block>* blocks_ = nullptr;
  int split_axis_ = -1;
  Ints starts_;  // Of each replica's rows in a split, and then their end.
  const PerReplica* carried_ = nullptr;
  int leading_ = 0;  // 1 where a carried result has pmap's leading dimension.
};

}  // namespace tpusim
