// One line of HLO text, as instructions. The IR has no tuples, tokens or layouts, so the ops that
// serve only those have no opcode: tuples are flattened, a start does all the work of its done, and
// a bitcast is transposes and a reshape.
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
};

// The attributes of an opcode of the text, in the form of `OpDef::attributes`. Null if tpusim has
// no such op.
std::optional<absl::string_view> AttributesOfText(absl::string_view opcode);

// Keeps the shapes that the text declares, after checking them against the shape rules. Which
// dimensions are bounded is worked out again when calls are inlined.
class StatementBuilder : public Builder {
 public:
  // Returns the arrays of the statement's type.
  Values Read(const Statement& statement);

 private:
  Values TranslateAs(absl::string_view opcode, const Statement& statement, const TypeTree& type);
  Values Declare(Instruction instruction);
  Value InPrecision(Value x, DType type);
  Values TupleElement(const Definition& tuple, int64_t index);
  Values Start(absl::string_view opcode, const Statement& statement);
  Values EachOnItsOwn(const Instruction& collective);
  Value Bitcast(const Definition& operand, const TypeTree& to);
};

}  // namespace tpusim
