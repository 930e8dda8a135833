// Attributes as HLO text spells them. One table serves the parser and the printer.
#pragma once

#include "ops/import/hlo/lexer.h"
#include "ops/ir/module.h"

namespace tpusim {

// An attribute that an op may have.
struct AttributeUse {
  absl::string_view name;
  bool required;
};

// Reads a list in the form of `OpDef::attributes`.
std::vector<AttributeUse> ParseAttributeUses(absl::string_view list);

// Whether any op may have this attribute, since it has no effect on results.
bool IsHarmlessAttribute(absl::string_view name);

// Reads the value of an attribute that `Attributes` holds.
void ParseAttribute(absl::string_view name, Lexer& lexer, Attributes& attrs);

// ", name=value" for each that the opcode requires or that is not at its default.
std::string AttributesText(const Instruction& instruction);

}  // namespace tpusim
