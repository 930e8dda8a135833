// How the dimensions of an op's operands become those of one of its results. This is what an opcode
// tells the analyses that follow padding.
//
// For f32[4,7,16] x f32[16,32] -> f32[4,7,32], a dot links dimensions 0 and 1 of operand 0 to 0 and
// 1, and dimension 1 of operand 1 to 2. A dimension with no link, such as the 16, is used up: each
// element of the result may depend on all of it.
#pragma once

#include "ops/ir/module.h"

namespace tpusim {

struct DimLink {
  enum class Kind : uint8_t {
    kSame,      // Index i stays index i.
    kMixed,     // As long as before, but any index may take from any other, as in a sort.
    kSliced,    // By `Attributes::slice`.
    kPadded,    // By `Attributes::padding`.
    kWindowed,  // By `window`.
    kJoined,    // The operands lie end to end.
    kPart,      // A shorter run, from a place that data or the core's number decides.
    kPlaced,    // The reverse: the operand is such a run of the result.
    kGathered,  // The operands of all cores in a group lie end to end.
  };

  int64_t operand;
  int64_t dim;
  int64_t result_dim;
  Kind kind = Kind::kSame;
  WindowDim window = {};
};

struct DimMap {
  // Two dimensions of the first two operands that a product sums over together.
  struct Contraction {
    int64_t lhs, rhs;
  };

  absl::InlinedVector<DimLink, 6> links;
  absl::InlinedVector<Contraction, 1> contractions;

  // The first operand's elements in row-major order, under another shape. There are no links.
  bool reshapes = false;

  // Links `dims[i]` of the operand to `result_dims[i]`.
  DimMap& Link(int64_t operand, IntSpan dims, IntSpan result_dims,
               DimLink::Kind kind = DimLink::Kind::kSame) {
    for (size_t i = 0; i < dims.size(); ++i)
      links.push_back({operand, dims[i], result_dims[i], kind});
    return *this;
  }
};

// The rules that many opcodes share.

// Nothing of the operands' dimensions is left.
DimMap NoDims(Value result);

// Each operand of the result's rank keeps all its dimensions.
DimMap SameDims(Value result);

// Result i is operand i.
DimMap OwnOperandDims(Value result);

// `operand` keeps its dimensions, but those in `changed` are linked by `kind`.
DimMap DimsOf(Value result, int64_t operand, IntSpan changed = {},
              DimLink::Kind kind = DimLink::Kind::kSame);

// The same for each of the first `count` operands.
DimMap DimsOfEach(Value result, int64_t count, IntSpan changed, DimLink::Kind kind);

}  // namespace tpusim
