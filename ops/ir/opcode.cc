#include "ops/ir/opcode.h"

#include <array>

#include "absl/container/flat_hash_map.h"

namespace tpusim {
namespace {

struct OpcodeInfo {
  absl::string_view name;
  int arity;
  OpClass op_class;
};

#define TPUSIM_INFO(enumerator, name, arity, op_class) OpcodeInfo{name, arity, OpClass::op_class},
constexpr std::array kOpcodes = {TPUSIM_OPCODES(TPUSIM_INFO)};

}  // namespace

absl::string_view OpcodeName(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)].name; }

int Arity(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)].arity; }

OpClass ClassOf(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)].op_class; }

std::optional<Opcode> FindOpcode(absl::string_view name) {
  static const auto by_name = [] {
    absl::flat_hash_map<absl::string_view, Opcode> map;
    for (size_t i = 0; i < kOpcodes.size(); ++i) map[kOpcodes[i].name] = static_cast<Opcode>(i);
    return map;
  }();
  const auto found = by_name.find(name);
  if (found == by_name.end()) return std::nullopt;
  return found->second;
}

}  // namespace tpusim
