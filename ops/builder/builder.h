#pragma once

#include "absl/container/flat_hash_map.h"
#include "ops/ir/module.h"

namespace tpusim {

// The size of a dimension as a program can use it: fixed, or a bound and the s32 that holds it.
struct Size {
  int64_t bound = 0;
  Value real;

  Size(int64_t fixed) : bound(fixed) {}  // NOLINT: a number is a size.
  Size(int64_t most, Value scalar) : bound(most), real(scalar) {}
  bool operator==(const Size&) const = default;
};

using Sizes = std::vector<Size>;

// Builds a computation and checks each instruction as it comes. The first error sticks: later calls
// do nothing and return a placeholder scalar, and `Finish` reports it.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  Value Fail(const absl::Status& error);
  Value Adopt(const absl::Status& error);  // For one that names its place already.

  // Instructions that have no origin of their own get this one.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }
  const std::shared_ptr<const Origin>& origin() const { return origin_; }

  // `instruction.shapes` says what the operands leave open, such as a convert's type.
  Values Add(Instruction instruction);

  // A copy of `instruction` on other operands.
  Values Copy(const Instruction& instruction, Values operands);

  // Copies a computation's instructions, and returns what has become of `wanted`, or its results.
  Values Inline(const Computation& computation, ValueSpan arguments, ValueSpan wanted = {});

  // The frame of every pass: `translate` gives what becomes of each live instruction, from what has
  // become of its operands. Stops at the first error.
  using Translate = absl::FunctionRef<Values(const Instruction& op, Values operands)>;
  Values Rebuild(const Computation& computation, ValueSpan arguments, Translate translate,
                 ValueSpan wanted = {});

  absl::StatusOr<ComputationPtr> Finish(Values results);

  Value Parameter(const Shape& shape);
  Values ParametersLike(const Computation& computation);
  void OrderParameters(Values parameters) { computation_->parameters = std::move(parameters); }
  Value Constant(Tensor literal);
  Value Scalar(DType type, Number number);
  Value Int(int64_t number) { return Scalar(DType::kS32, number); }
  Value Op(Opcode opcode, Values operands) { return Add({opcode, std::move(operands)})[0]; }
  Value Op(Opcode opcode, Values operands, Attributes attrs, Shapes declared = {});
  Value Compare(Direction direction, Value a, Value b);
  Value Select(Value condition, Value on_true, Value on_false);
  Value Convert(Value x, DType type);
  Value Transpose(Value x, Ints order);
  Value Reverse(Value x, Ints dims);
  Value Slice(Value x, int64_t dim, int64_t start, int64_t limit);
  Value Pad(Value x, Value value, std::vector<PadDim> padding);
  Value Concatenate(Values parts, int64_t dim);

  // Each of these takes bounded sizes too.
  Value Reshape(Value x, const Sizes& sizes);
  Value Broadcast(Value x, const Sizes& sizes, Ints mapping);
  Value Iota(DType type, const Sizes& sizes, int64_t dim);
  Value Zeros(const Shape& shape);
  Value Splat(Value scalar, Value like) { return Broadcast(scalar, SizesOf(like), {}); }
  Value Like(Value like, Number number) { return Splat(Scalar(like.type(), number), like); }
  Value SetSize(Value x, int64_t dim, Value size);

  // Broadcasts values against each other as NumPy does. A real size of 1 stretches too.
  Values BroadcastTogether(Values values);

  // (a, b) -> `opcode`(a, b), on scalars.
  ComputationPtr Combiner(Opcode opcode, DType type);
  Value Reduce(Opcode opcode, Value x, Ints dims);
  Value ReduceWindow(Opcode opcode, Value x, std::vector<WindowDim> window);

  // Running totals along one dimension.
  Value Cumsum(Value x, int64_t dim, bool reverse = false);

  // NumPy's take. Indices that are out of range are clamped.
  Value Take(Value x, Value indices, int64_t dim);

  // x, or a run-time error if the scalar `condition` is false. $0, $1... stand for `details`.
  Value Assert(Value x, Value condition, std::string message, ValueSpan details);

  Size SizeOf(Value x, int64_t dim);
  Sizes SizesOf(Value x);
  Sizes SizesOf(Value x, IntSpan dims);
  Value AsValue(const Size& size) { return size.real ? size.real : Int(size.bound); }
  Size ProductOf(absl::Span<const Size> sizes);

 protected:
  // Takes a checked instruction. A subclass may put something else in its place.
  virtual Values Emit(Instruction instruction);

 private:
  Value WithSizes(Opcode fixed_form, Opcode dynamic_form, Value x, const Sizes& sizes,
                  Attributes attrs);

  std::shared_ptr<Computation> computation_ = std::make_shared<Computation>();
  absl::Status status_;
  Value placeholder_;
  std::shared_ptr<const Origin> origin_;
  absl::flat_hash_map<std::pair<Value, int>, Value> sizes_;
  absl::flat_hash_map<std::pair<Opcode, DType>, ComputationPtr> combiners_;
};

inline Sizes FixedSizes(IntSpan dims) { return {dims.begin(), dims.end()}; }

}  // namespace tpusim
