#include "sim/estimate/fusion.h"

#include <map>

#include "ops/defs/custom_calls.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

using Role = FusionRole;

Role RoleOf(const Instruction& op) {
  if (IsStoredConstant(op)) return Role::kStored;
  // It is cheaper to read the narrow array again than to store the wide one.
  const bool widens = op.opcode == Opcode::kConvert &&
                      BitWidth(op.shape().type) >= BitWidth(op.operand_shape(0).type);
  return widens ? Role::kCheap : DefinitionOf(op.opcode).fusion;
}

// The part of an operand that all of an instruction's result needs.
double FractionRead(const Instruction& op, size_t operand) {
  if (!DefinitionOf(op.opcode).reads_part || operand > 0) return 1;
  return static_cast<double>(op.shape().elements()) /
         static_cast<double>(std::max<int64_t>(op.operand_shape(0).elements(), 1));
}

// An op that picks from anywhere in its first operand cannot compute that as it goes.
bool ReadsAtRandom(const Instruction& op) {
  return DefinitionOf(op.opcode).reads_part && RoleOf(op) != Role::kCheap;
}

// By id: whether an instruction is a short elementwise function of at most one array, no larger
// than itself. Such a value, like the exponentials of a softmax or a one-hot matrix, is recomputed
// rather than stored.
std::vector<bool> FindRecomputed(const Computation& computation) {
  constexpr int kMaxRecomputedOps = 8;
  struct Recipe {
    Value source;
    int steps = 0;
  };
  ValueMap<Recipe> recipes(computation);
  std::vector<bool> recomputed(computation.size());
  for (const Instruction& op : computation.instructions()) {
    if (op.op_class() != OpClass::kElementwise) continue;
    Recipe recipe{.steps = 1};
    for (Value operand : op.operands) {
      if (operand->opcode == Opcode::kBroadcast || operand->opcode == Opcode::kDynamicBroadcast ||
          operand->opcode == Opcode::kIota) {
        continue;
      }
      const Recipe from = recomputed[operand->id] ? recipes[operand] : Recipe{operand};
      const bool second_source = recipe.source && from.source && recipe.source != from.source;
      recipe = {from.source ? from.source : recipe.source,
                recipe.steps + (second_source ? kMaxRecomputedOps : from.steps)};
    }
    recipes[{&op, 0}] = recipe;
    recomputed[op.id] = recipe.steps <= kMaxRecomputedOps &&
                        (!recipe.source || recipe.source.shape().bytes() <= op.shape().bytes());
  }
  return recomputed;
}

// Goes from the results backwards, so that each instruction knows the ops that use it.
class Fuser {
 public:
  explicit Fuser(const Computation& computation)
      : uses_(computation),
        is_result_(computation, false),
        recomputed_(FindRecomputed(computation)) {
    for (Value result : computation.results) is_result_[result] = true;
    const std::vector<bool> live = computation.Live();
    for (int id = computation.size() - 1; id >= 0; --id) {
      const Instruction& instruction = computation.instructions()[id];
      if (live[id] && instruction.opcode != Opcode::kAssert) Place(instruction);
    }
  }

  std::vector<FusedOp> ops() && { return std::move(ops_); }

 private:
  struct Use {
    double fraction = 0;
    bool needs_memory = false;
  };
  using Uses = std::map<size_t, Use>;  // By op; the last one runs first.

  void Place(const Instruction& instruction) {
    const Role role = RoleOf(instruction);
    if (role == Role::kStored) return ReadFromMemory(instruction);
    if (role == Role::kRoot || role == Role::kAlone) return StartOp(instruction);

    const Value value{&instruction, 0};
    Uses& uses = uses_[value];
    const bool needs_memory = is_result_[value] || std::ranges::any_of(uses, [](const auto& use) {
                                return use.second.needs_memory;
                              });
    if ((role == Role::kCheap || recomputed_[instruction.id]) && !needs_memory) {
      for (const auto& [op, use] : uses) AddPart(op, instruction, use.fraction);
      return;
    }
    if (uses.empty()) return is_result_[value] ? StartOp(instruction) : void();

    const auto [first, use] = *uses.rbegin();
    const bool shared = needs_memory || uses.size() > 1;
    if (use.needs_memory) return StartOp(instruction);
    if (shared || role == Role::kMatrix) {
      // It must be computed whole, and in step with the op's own loop.
      if (role == Role::kCheap || ops_[first].matrix != nullptr || use.fraction < 1 ||
          ops_[first].LoopSize() != value.shape().elements()) {
        return StartOp(instruction);
      }
    }
    AddPart(first, instruction, use.fraction);
    if (shared) ops_[first].writes.push_back(value);
    uses.erase(first);
    ReadFromMemory(instruction);
  }

  void StartOp(const Instruction& root) {
    ReadFromMemory(root);
    ops_.push_back({.root = &root, .writes = root.results()});
    AddPart(ops_.size() - 1, root, 1);
  }

  void ReadFromMemory(const Instruction& instruction) {
    for (Value value : instruction.results()) {
      for (const auto& [op, use] : uses_[value]) ops_[op].reads.push_back({value, use.fraction});
    }
  }

  void AddPart(size_t op, const Instruction& instruction, double fraction) {
    const Role role = RoleOf(instruction);
    ops_[op].parts.push_back({&instruction, fraction});
    if (role == Role::kMatrix) ops_[op].matrix = &instruction;
    if (instruction.opcode == Opcode::kGetDimensionSize) return;
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      Use& use = uses_[instruction.operands[i]][op];
      use.fraction = std::min(use.fraction + fraction * FractionRead(instruction, i), 1.0);
      use.needs_memory = use.needs_memory || role == Role::kAlone ||
                         i < OperandsUpdatedInPlace(instruction) ||
                         (i == 0 && ReadsAtRandom(instruction));
    }
  }

  std::vector<FusedOp> ops_;
  ValueMap<Uses> uses_;
  ValueMap<bool> is_result_;
  std::vector<bool> recomputed_;
};

// Tiles survive a reshape that leaves the rows as they are.
bool KeepsRows(const Instruction& op) {
  if (op.opcode == Opcode::kSetDimensionSize) return true;
  const auto row = [](const Shape& shape) {
    const auto last = std::find_if(shape.dims.rbegin(), shape.dims.rend(),
                                   [](int64_t size) { return size != 1; });
    return last == shape.dims.rend() ? 1 : *last;
  };
  return op.opcode == Opcode::kReshape && row(op.shape()) == row(op.operand_shape(0));
}

}  // namespace

Values FusedOp::Renamed() const {
  if (root->opcode == Opcode::kOptBarrier) return root->operands;
  if (writes.size() != 1) return {};
  for (Value value = writes[0]; KeepsRows(*value.instruction);) {
    value = value->operands[0];
    if (std::ranges::find(reads, value, &Read::value) != reads.end()) return {value};
  }
  return {};
}

int64_t FusedOp::LoopSize() const {
  if (root->opcode == Opcode::kReduce) return root->operand_shape(0).elements();
  if (root->opcode == Opcode::kDynamicUpdateSlice) return root->operand_shape(1).elements();
  return root->shape().elements();
}

bool FusedOp::IsKernel() const { return CustomCallOf(*root) == CustomCall::kPallas; }

bool FusedOp::IsScalar() const {
  return std::ranges::all_of(parts, [](const Part& part) {
    const Role role = RoleOf(*part.instruction);
    return (role == Role::kCheap || role == Role::kLoop) &&
           part.instruction->shape().elements() <= 1;
  });
}

bool IsStoredConstant(const Instruction& instruction) {
  return instruction.opcode == Opcode::kConstant
             ? instruction.shape().elements() > 1
             : CustomCallOf(instruction) == CustomCall::kLeftOutConstant;
}

size_t OperandsUpdatedInPlace(const Instruction& instruction) {
  return DefinitionOf(instruction.opcode).updates_in_place ? instruction.shapes.size() : 0;
}

std::vector<FusedOp> Fuse(const Computation& computation) { return Fuser(computation).ops(); }

}  // namespace tpusim
