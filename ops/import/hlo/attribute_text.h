// Attributes as HLO text spells them. One table serves the parser and the printer.
#pragma once

#include "ops/import/hlo/lexer.h"
#include "ops/ir/module.h"

namespace tpusim {

// Reads the value of attribute `name`. Returns false, and reads nothing, for one that has no
// bearing on results; a name that looks like a misspelling is an error.
bool ParseAttribute(absl::string_view name, Lexer& lexer, Attributes& attrs);

// ", dimensions={0}, ...", without the called computations.
std::string AttributesText(const Instruction& instruction);

}  // namespace tpusim
