// The integers of a computation that constants alone give: scalars, and the tables in which they
// are looked up. A kernel's mask is such a table, and tells which of its blocks are skipped.
#pragma once

#include "ops/analysis/loops.h"

namespace tpusim {

// The elements of a literal from `offset` on, row-major.
struct LiteralView {
  const Tensor* literal = nullptr;
  int64_t offset = 0;
};

struct KnownInteger {
  Scalar scalar;
  LiteralView table;
};

using KnownIntegerList = std::vector<KnownInteger>;

class KnownIntegers {
 public:
  // Where cores differ, they are those of `core`.
  KnownIntegers(const Computation& computation, int64_t core);

  // The instructions that `Evaluate` may know something of, and all loops and conditionals.
  absl::Span<const Instruction* const> instructions() const { return instructions_; }

  // Of a loop it knows only what passes through.
  void Evaluate(const Instruction& op);

  KnownIntegerList Get(ValueSpan values) const;
  void Set(ValueSpan values, absl::Span<const KnownInteger> known);
  Scalar operator[](Value value) const { return scalars_[value]; }

 private:
  Scalar Fold(Value value) const;
  LiteralView View(Value value) const;

  int64_t core_;
  std::vector<const Instruction*> instructions_;
  Scalars scalars_;
  ValueMap<LiteralView> tables_;
};

}  // namespace tpusim
