// One line of HLO text, and what it becomes. Many ops in the text have no opcode here: tuples are
// flattened, a start does all the work of its done, and a bitcast is transposes and a reshape.
#pragma once

#include "ops/builder/builder.h"
#include "ops/import/hlo/type_text.h"

namespace tpusim {

// What a name in the text stands for.
struct Definition {
  TypeTree type;
  Values values;  // One for each array of the type.

  absl::StatusOr<Definition> Element(int64_t index) const;
};

struct Statement {
  absl::string_view opcode;
  const TypeTree* type = nullptr;
  std::vector<const Definition*> operands;
  std::shared_ptr<Attributes> attributes;
  std::vector<ComputationPtr> called;
  Tensors literal;
  int64_t index = -1;  // Of a get-tuple-element.

  // batch-norm-*
  double epsilon = 0;
  int64_t feature_index = -1;

  // ragged-dot
  Ints lhs_ragged, rhs_group;
};

// Keeps the shapes that the text declares, after checking them against the shape rules. Which
// dimensions are bounded is worked out again when calls are inlined.
class StatementBuilder : public Builder {
 public:
  // Returns the arrays of the statement's type.
  Values Read(const Statement& statement);

 private:
  Values TranslateAs(absl::string_view opcode, const Statement& statement, const TypeTree& type);
  Values Declare(Instruction instruction);
  Values TupleElement(const Definition& tuple, int64_t index);
  Values Start(absl::string_view opcode, const Statement& statement);
  Values EachOnItsOwn(const Instruction& collective);
  Values CustomCall(Instruction call);
  Values PartialReduce(const Instruction& call);
  Values PadToStatic(const Instruction& call);
  Value SliceToDynamic(const Instruction& call);
  Value Bitcast(const Definition& operand, const TypeTree& to);
  Value Zeros(const Shape& shape);
};

// The three batch-norm ops in plain arithmetic.
Values ExpandBatchNorm(absl::string_view opcode, const Statement& statement, const Values& operands,
                       Builder& b);

Value ExpandRaggedDot(const Statement& statement, const Values& operands, Builder& b);
Value ExpandRaggedAllToAll(const Statement& statement, const Values& operands, Builder& b);

}  // namespace tpusim
