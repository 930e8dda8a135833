#pragma once

#include <string>

#include "ops/ir/module.h"

namespace tpusim {

// HLO text that `ParseModule` reads back.
std::string PrintModule(const Module& module);

}  // namespace tpusim
