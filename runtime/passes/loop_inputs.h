// The frame of the passes that move work in front of a loop.
#pragma once

#include "runtime/passes/simplifier.h"

namespace tpusim {

class LoopBody : public Simplifier {
 public:
  // Makes a value from in front of the loop a parameter.
  Value BringIn(Value outside) {
    return brought.emplace_back(outside, Parameter(outside.shape())).second;
  }

  Values state;
  std::vector<std::pair<Value, Value>> brought;  // As seen from outside, and from inside.
};

// What becomes of an instruction of the body, from what has become of its operands.
using TranslateBody = absl::FunctionRef<Values(const Instruction& op, Values operands, LoopBody&)>;

// Adds a copy of `loop` to `outer`, and gives its results. What the new body reads of the values
// that were brought in becomes state that passes through.
Values RebuildLoop(const Instruction& loop, Builder& outer, TranslateBody translate);

}  // namespace tpusim
