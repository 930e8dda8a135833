// The program representation: XLA's HLO without tuples. An instruction has a list of array
// results, and a computation has lists of parameters and results. The parser flattens tuples and
// the printer puts them back.
#pragma once

#include <bitset>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ops/ir/attributes.h"
#include "ops/ir/opcode.h"

namespace tpusim {

inline constexpr int kMaxNesting = 256;
inline constexpr int64_t kMaxInstructions = 20'000'000;
inline constexpr int64_t kMaxReplicas = 131'072;

class Computation;
struct Instruction;
using ComputationPtr = std::shared_ptr<const Computation>;

// A printed layout. Tensors are always row-major here; layouts matter to `bitcast` and to memory
// on a TPU.
struct Layout {
  Ints minor_to_major;
  std::vector<Ints> tiles;
  int64_t element_bits = 0;  // E(n), where it is not the type's own width.
  bool is_on_host = false;   // S(5).
};

// What the user wrote. It stays with an instruction through every pass.
struct Origin {
  std::string name;                   // "reduce_sum.7", or a named op's name.
  std::string op;                     // "reduce", or "Sum".
  std::string source;                 // "model.py:17", if known.
  int64_t line = 0;                   // In the HLO text.
  std::vector<Layout> tiled_layouts;  // Of the results, if the text gives their tiles.
  bool is_recomputed = false;         // By `jax.checkpoint`, for the backward pass.
  std::string module;                 // The model's layer, "encoder.layer.0", if known.

  // "'reduce_sum.7' (reduce, model.py:17)".
  std::string ToString() const;
};

// One result of an instruction.
struct Value {
  const Instruction* instruction = nullptr;
  int index = 0;

  const Instruction* operator->() const { return instruction; }
  explicit operator bool() const { return instruction != nullptr; }
  const Shape& shape() const;
  DType type() const { return shape().type; }
  const Dims& dims() const { return shape().dims; }
  int rank() const { return shape().rank(); }

  bool operator==(const Value&) const = default;
  template <class H>
  friend H AbslHashValue(H hash, const Value& value) {
    return H::combine(std::move(hash), value.instruction, value.index);
  }
};

using Values = absl::InlinedVector<Value, 2>;
using ValueSpan = absl::Span<const Value>;

// Where a bounded dimension gets its real size: dimension `dim` of `value`, or the scalar `value`
// itself. Two dimensions with the same source are equal on every core.
struct SizeSource {
  static constexpr int kScalar = -1;
  Value value;
  int dim = kScalar;
  bool operator==(const SizeSource&) const = default;
};

struct Instruction {
  Opcode opcode = Opcode::kParameter;
  Values operands;
  Shapes shapes;
  std::shared_ptr<const Attributes> attributes;  // Null for all defaults.
  // while: condition, body. conditional: the branches, true first; its operands are the selector
  // and then each branch's arguments. select-and-scatter: select, scatter.
  std::vector<ComputationPtr> called;
  std::shared_ptr<const Origin> origin;
  std::vector<std::vector<SizeSource>> size_sources;  // By result and dimension, where known.
  int id = 0;                                         // The position in its computation.

  const Attributes& attrs() const;
  void set_attrs(Attributes attrs) { attributes = std::make_shared<Attributes>(std::move(attrs)); }
  const Shape& shape() const { return shapes[0]; }
  const Shape& operand_shape(int64_t i) const { return operands[i].shape(); }
  Values results() const;
  OpClass op_class() const { return ClassOf(opcode); }

  // Whether anything about it depends on real sizes.
  bool IsDynamic() const;

  std::string Describe() const {
    return origin ? origin->ToString() : std::string(OpcodeName(opcode));
  }
};

inline const Shape& Value::shape() const { return instruction->shapes[index]; }

SizeSource SourceOfSize(Value value, int64_t dim);
Shapes ShapesOf(ValueSpan values);

// The arguments that a conditional passes to one of its branches.
ValueSpan BranchArguments(const Instruction& conditional, int branch);

// Instructions in an order in which they can run.
class Computation {
 public:
  Computation() = default;
  Computation(const Computation&) = delete;
  Computation& operator=(const Computation&) = delete;

  // Takes the instruction as it is. `Builder` checks it first.
  const Instruction& Append(Instruction instruction);

  const std::deque<Instruction>& instructions() const { return instructions_; }
  int size() const { return static_cast<int>(instructions_.size()); }
  const Instruction& root() const { return *results[0].instruction; }

  // Of the calls below it, and of the instructions that inlining them would give.
  int depth() const { return depth_; }
  int64_t inlined_size() const { return inlined_size_; }

  // Here or in a computation that it calls.
  bool has_collectives() const { return has_collectives_; }
  bool reads_core_id() const;
  bool Contains(Opcode opcode) const { return opcodes_[static_cast<size_t>(opcode)]; }

  // By id: whether the results depend on the instruction.
  std::vector<bool> Live() const;

  // By id: how often live instructions and the results read it.
  std::vector<int> ReaderCounts() const;

  Values parameters;
  Values results;

 private:
  std::deque<Instruction> instructions_;
  int depth_ = 0;
  int64_t inlined_size_ = 0;
  bool has_collectives_ = false;
  std::bitset<kAllOpcodes.size()> opcodes_;
};

// A table with an entry for each value of one computation.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Computation& computation, const T& initial = {}) {
    size_t count = 0;
    for (const Instruction& instruction : computation.instructions()) {
      first_.push_back(count);
      count += instruction.shapes.size();
    }
    entries_.assign(count, Entry{initial});
  }

  T& operator[](Value value) { return entries_[first_[value->id] + value.index].item; }
  const T& operator[](Value value) const { return entries_[first_[value->id] + value.index].item; }

  absl::InlinedVector<T, 2> Get(ValueSpan values) const {
    absl::InlinedVector<T, 2> items;
    for (Value value : values) items.push_back((*this)[value]);
    return items;
  }

  void Set(ValueSpan values, absl::Span<const T> items) {
    for (size_t i = 0; i < values.size(); ++i) (*this)[values[i]] = items[i];
  }

 private:
  struct Entry {  // Keeps std::vector from packing bools.
    T item;
  };
  std::vector<size_t> first_;
  std::vector<Entry> entries_;
};

struct Module {
  std::string name;
  ComputationPtr entry;

  // As the text states them; 0 where it does not.
  int64_t replica_count = 0;
  int64_t partition_count = 0;

  // XLA cuts a fixed operand to the real size of a bounded one that it meets. For named ops the
  // same mismatch is an error.
  bool cuts_fixed_operands = false;

  // It has sharding annotations that no partitioner has acted on yet.
  bool awaits_partitioning = false;

  // As in the text. They hold the meshes that a shard_map names.
  std::string frontend_attributes;

  // Parameters that a shard_map leaves unused. Nothing states their local shapes.
  Ints shapeless_parameters;

  // Parameters whose memory the results may reuse.
  Ints donated_parameters;

  // Parameters that lie in the host's memory.
  Ints host_parameters;

  // The cores that the text asks for, or 0 if any number will do.
  int64_t StatedCores() const;
};

}  // namespace tpusim
