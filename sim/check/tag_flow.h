// How a tag on each element of an op's operands reaches the elements of its results, written as
// HLO. Tags are folded with `minimum` (which line is to blame) or with `and` (is it all padding).
#pragma once

#include "ops/builder/builder.h"
#include "ops/defs/dim_map.h"

namespace tpusim {

class TagFlow {
 public:
  TagFlow(Builder& b, Opcode fold, DType type) : b_(b), fold_(fold), type_(type) {}

  Value Splat(Number tag, Value like) { return b_.Splat(b_.Scalar(type_, tag), like); }

  // For each element of `result`, which is a copy of the user's value `original`: the fold of `tag`
  // over the elements of operand `k` that it is computed from. With `anchored`, an element counts
  // only the one at its own position, not its whole window or all that a sort could bring there.
  Value Reach(Value original, int k, Value tag, Value result, bool anchored = false);

  // The fold of `tag` over `dims`, at every position along them.
  Value Across(Value tag, const Ints& dims);

  // The fold of all of `tag`, at every position of `result`.
  Value Everywhere(Value tag, Value result);

  // Folds all but `kept`, and puts those at the dimensions `places` of `result`.
  Value Project(Value tag, IntSpan kept, IntSpan places, Value result);

 private:
  Value Windows(Value tag, std::vector<WindowDim> window, bool anchored);

  Builder& b_;
  Opcode fold_;
  DType type_;
};

}  // namespace tpusim
