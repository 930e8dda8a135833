// Writes one random computation, a step at a time, on the values that earlier steps left.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "ops/builder/builder.h"
#include "tests/support/random.h"
#include "tests/support/random_program.h"

namespace tpusim {

class ProgramWriter {
 public:
  // What the computations of one program share.
  struct Setting {
    Random random;
    int64_t replicas;
    int64_t max_elements;  // Of one value, roughly.
    ReplicaValues arguments = {};
  };

  // `in_lockstep`: all replicas run this computation together, so it may have collectives.
  ProgramWriter(Setting& setting, int depth, bool in_lockstep)
      : setting_(setting), random_(setting.random), depth_(depth), in_lockstep_(in_lockstep) {}

  absl::StatusOr<ComputationPtr> WriteEntry();

 private:
  // Elements, with a size of 0 counted as 1: what is made from an empty array need not be empty.
  static int64_t Bulk(Value x);

  // Making operands, in random_program.cc.
  DType AnyType();
  int64_t AnyLength(int64_t room);
  Size AnySize(int64_t room);
  Sizes AnySizes(int64_t rank, int64_t room);
  Value Argument(const Shape& shape, PerReplica value);
  Value Fresh(DType type, const Sizes& sizes);
  Value Recent();
  Value Operand(DType type, const Sizes& sizes);
  Value Tame(Value x);
  Value Ordered(Value x);
  Value Summable(Value x);
  Value AnyIndex(const Sizes& sizes);
  Opcode AnyCombiner(DType type);
  Values Apply(Opcode opcode, Values operands, Attributes attrs,
               std::vector<ComputationPtr> called = {});
  ComputationPtr Finished(Builder& inner, Values results);
  void WriteSteps(int64_t count);

  // Control flow and collectives, in random_program.cc.
  Values TakeParameters(ValueSpan like);
  Values While(Value x);
  Values Scan(Value x);
  Values Conditional(Value x);
  Values Call(Value x);
  Values Collective(Value x);

  // The other steps, in random_steps.cc. One that does not suit x gives nothing.
  Values Arithmetic(Value x);
  Values Unary(Value x);
  Values Choose(Value x);
  Values Convert(Value x);
  Values Complex(Value x);
  Values View(Value x);
  Values Reshape(Value x);
  Values Broadcast(Value x);
  Values Pad(Value x);
  Values Concatenate(Value x);
  Values Reduce(Value x);
  Values ArgMax(Value x);
  Values Window(Value x);
  Values Sort(Value x);
  Values Dot(Value x);
  Values Convolution(Value x);
  Values DynamicSlice(Value x);
  Values GatherOrScatter(Value x);
  WindowDim AnyWindow(bool dilates_base);
  ComputationPtr Comparator(ValueSpan arrays, int keys);

  Setting& setting_;
  Random& random_;
  int depth_;
  bool in_lockstep_;
  Builder b_;
  Values pool_;
  Sizes ragged_;
  absl::flat_hash_set<Value> tame_;  // Known to hold only small whole numbers.
};

}  // namespace tpusim
