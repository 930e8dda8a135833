// How a tag on each element of an op's operands reaches the elements of its results, written as
// HLO. Tags are folded with `minimum` (which line is to blame) or with `and` (is it all padding).
#pragma once

#include "ops/builder/builder.h"

namespace tpusim {

// Whether each element of the result is a copy of one element of an operand.
bool MovesData(const Instruction& op);

// How many of such an op's first operands are data. The rest are positions and sizes.
size_t DataOperandCount(const Instruction& op);

class TagFlow {
 public:
  TagFlow(Builder& b, Opcode fold, DType type) : b_(b), fold_(fold), type_(type) {}

  Value Splat(Number tag, Value like) { return b_.Splat(b_.Scalar(type_, tag), like); }

  // For each element of `result`: the fold of `tag` over the elements of operand `k` that it is
  // computed from. With `anchored`, a window counts only the element at its own position.
  Value Reach(const Instruction& op, int k, Value tag, Value result, bool anchored = false);

  // The fold of `tag` over `dims`, at every position along them.
  Value Across(Value tag, const Ints& dims);

  // The fold of all of `tag`, at every position of `result`.
  Value Everywhere(Value tag, Value result);

  // Folds all but `kept`, and puts those at the dimensions `places` of `result`.
  Value Project(Value tag, IntSpan kept, IntSpan places, Value result);

 private:
  Value Windows(Value tag, std::vector<WindowDim> window, bool anchored);
  Value ThroughDot(const Instruction& dot, int k, Value tag, Value result);
  Value ThroughConvolution(const Instruction& convolution, int k, Value tag, Value result,
                           bool anchored);
  Value FromIndices(const Instruction& op, Value tag, Value result);

  Builder& b_;
  Opcode fold_;
  DType type_;
};

}  // namespace tpusim
