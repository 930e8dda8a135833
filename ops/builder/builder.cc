#include "ops/builder/builder.h"

#include "ops/base/limit.h"
#include "ops/defs/elementwise.h"
#include "ops/defs/op_table.h"
#include "ops/defs/window.h"

namespace tpusim {

Value Builder::Fail(const absl::Status& error) {
  return Adopt(origin_ ? At(origin_->ToString(), error) : error);
}

Value Builder::Adopt(const absl::Status& error) {
  if (ok()) {
    status_ = error;
    placeholder_ = {&computation_->Append({.shapes = {Shape()}})};
  }
  return placeholder_;
}

Values Builder::Add(Instruction instruction) {
  // Enough for any use of the results: a caller expects as many as it declared, or passed in.
  const size_t placeholders =
      std::max({size_t{2}, instruction.shapes.size(), instruction.operands.size()});
  if (!instruction.origin) instruction.origin = origin_;
  const std::shared_ptr<const Origin> outer = std::exchange(origin_, instruction.origin);
  if (ok()) {
    if (const absl::Status status = InferInPlace(instruction); !status.ok()) Fail(status);
  }
  Values results = ok() ? Emit(std::move(instruction)) : Values();
  origin_ = outer;
  return ok() ? results : Values(placeholders, placeholder_);
}

Values Builder::Emit(Instruction instruction) {
  return computation_->Append(std::move(instruction)).results();
}

Values Builder::Copy(const Instruction& instruction, Values operands) {
  return Add({instruction.opcode, std::move(operands), instruction.shapes, instruction.attributes,
              instruction.called, instruction.origin});
}

Values Builder::Inline(const Computation& computation, ValueSpan arguments, ValueSpan wanted) {
  const auto copy = [&](const Instruction& op, Values operands) {
    return Copy(op, std::move(operands));
  };
  return Rebuild(computation, arguments, copy, wanted);
}

Values Builder::Rebuild(const Computation& computation, ValueSpan arguments, Translate translate,
                        ValueSpan wanted) {
  if (wanted.empty()) wanted = computation.results;
  const std::vector<bool> live = computation.Live();
  const std::shared_ptr<const Origin> outer = origin_;
  ValueMap<Value> map(computation);
  map.Set(computation.parameters, arguments);
  for (const Instruction& op : computation.instructions()) {
    if (op.opcode == Opcode::kParameter || !live[op.id] || !ok()) continue;
    origin_ = op.origin ? op.origin : outer;
    const Values results = translate(op, map.Get(op.operands));
    if (ok()) map.Set(op.results(), results);
  }
  origin_ = outer;
  return ok() ? map.Get(wanted) : Values(wanted.size(), placeholder_);
}

absl::StatusOr<ComputationPtr> Builder::Finish(Values results) {
  RETURN_IF_ERROR(status_);
  computation_->results = std::move(results);
  return ComputationPtr(computation_);
}

Value Builder::Parameter(const Shape& shape) {
  const Value parameter = Add({.shapes = {shape}})[0];
  computation_->parameters.push_back(parameter);
  return parameter;
}

Values Builder::ParametersLike(const Computation& computation) {
  Values parameters;
  for (Value model : computation.parameters) {
    const std::shared_ptr<const Origin> outer = std::exchange(origin_, model->origin);
    parameters.push_back(Parameter(model.shape()));
    origin_ = outer;
  }
  return parameters;
}

Value Builder::Constant(Tensor literal) {
  return Op(Opcode::kConstant, {}, {.literal = std::move(literal)});
}

Value Builder::Scalar(DType type, Number number) {
  absl::StatusOr<Tensor> literal = Tensor::FromNumbers({type, {}}, {number});
  return literal.ok() ? Constant(*std::move(literal)) : Fail(literal.status());
}

Value Builder::Op(Opcode opcode, Values operands, Attributes attrs, Shapes declared) {
  Instruction instruction{opcode, std::move(operands), std::move(declared)};
  instruction.set_attrs(std::move(attrs));
  return Add(std::move(instruction))[0];
}

Value Builder::Compare(Direction direction, Value a, Value b) {
  return Op(Opcode::kCompare, {a, b}, {.direction = direction});
}

Value Builder::Select(Value condition, Value on_true, Value on_false) {
  return Op(Opcode::kSelect, {condition, on_true, on_false});
}

Value Builder::Convert(Value x, DType type) {
  return x.type() == type ? x : Add({Opcode::kConvert, {x}, {Shape(type, {})}})[0];
}

Value Builder::Transpose(Value x, Ints order) {
  return Op(Opcode::kTranspose, {x}, {.dimensions = std::move(order)});
}

Value Builder::Reverse(Value x, Ints dims) {
  return Op(Opcode::kReverse, {x}, {.dimensions = std::move(dims)});
}

Value Builder::Slice(Value x, int64_t dim, int64_t start, int64_t limit) {
  std::vector<SliceDim> slice;
  for (int d = 0; d < x.rank(); ++d)
    slice.push_back(d == dim ? SliceDim{start, limit} : SliceDim{0, x.dims()[d]});
  return Op(Opcode::kSlice, {x}, {.slice = std::move(slice)});
}

Value Builder::Pad(Value x, Value value, std::vector<PadDim> padding) {
  return Op(Opcode::kPad, {x, value}, {.padding = std::move(padding)});
}

Value Builder::Concatenate(Values parts, int64_t dim) {
  return Op(Opcode::kConcatenate, std::move(parts), {.dimensions = {dim}});
}

Value Builder::WithSizes(Opcode fixed_form, Opcode dynamic_form, Value x, const Sizes& sizes,
                         Attributes attrs) {
  Shape shape(x.type(), {});
  for (const Size& size : sizes) {
    if (size.real && shape.rank() < kMaxRank) shape.bounded_mask |= 1U << shape.rank();
    shape.dims.push_back(size.bound);
  }
  if (shape.is_static() && x.shape().is_static())
    return Op(fixed_form, {x}, std::move(attrs), {shape});
  if (const absl::Status status = shape.Validate(); !status.ok()) return Fail(status);
  Values operands{x};
  for (const Size& size : sizes) operands.push_back(AsValue(size));
  return Op(dynamic_form, std::move(operands), std::move(attrs), {shape});
}

Value Builder::Reshape(Value x, const Sizes& sizes) {
  if (sizes == SizesOf(x)) return x;
  return WithSizes(Opcode::kReshape, Opcode::kDynamicReshape, x, sizes, {});
}

Value Builder::Broadcast(Value x, const Sizes& sizes, Ints mapping) {
  if (std::ranges::is_sorted(mapping) && sizes == SizesOf(x)) return x;
  return WithSizes(Opcode::kBroadcast, Opcode::kDynamicBroadcast, x, sizes,
                   {.dimensions = std::move(mapping)});
}

Value Builder::Iota(DType type, const Sizes& sizes, int64_t dim) {
  if (!ok()) return placeholder_;
  Value counts =
      Op(Opcode::kIota, {}, {.dimensions = {0}}, {Shape(DType::kS32, {sizes[dim].bound})});
  if (sizes[dim].real) counts = SetSize(counts, 0, sizes[dim].real);
  return Broadcast(Convert(counts, type), sizes, {dim});
}

Value Builder::Zeros(const Shape& shape) {
  return Broadcast(Scalar(shape.type, 0.0), FixedSizes(shape.dims), {});
}

Value Builder::SetSize(Value x, int64_t dim, Value size) {
  Shape shape = x.shape();
  shape.bounded_mask |= 1U << dim;
  return Op(Opcode::kSetDimensionSize, {x, size}, {.dimensions = {dim}}, {shape});
}

Values Builder::BroadcastTogether(Values values) {
  Sizes sizes;
  for (Value value : values) {
    if (value.rank() > std::ssize(sizes))
      sizes.insert(sizes.begin(), value.rank() - sizes.size(), Size(1));
    for (int d = 0; d < value.rank(); ++d) {
      const Size own = SizeOf(value, d);
      Size& common = sizes[sizes.size() - value.rank() + d];
      if (own == common || own == Size(1)) continue;
      if (common == Size(1) || (common.real && !own.real)) {
        common = own;
      } else if (common.real) {
        common = {std::max(common.bound, own.bound),
                  Select(Compare(Direction::kEq, common.real, Int(1)), own.real, common.real)};
      }
    }
  }
  for (Value& value : values)
    value = Broadcast(value, sizes, Sequence(value.rank(), std::ssize(sizes) - value.rank()));
  return values;
}

ComputationPtr Builder::Combiner(Opcode opcode, DType type) {
  ComputationPtr& combiner = combiners_[{opcode, type}];
  if (combiner) return combiner;
  Builder b;
  const Values operands{b.Parameter({type, {}}), b.Parameter({type, {}})};
  b.computation_->results = {b.Op(opcode, operands)};
  if (!b.ok()) Fail(b.status());
  return combiner = b.computation_;
}

Value Builder::Reduce(Opcode opcode, Value x, Ints dims) {
  Instruction reduce{Opcode::kReduce, {x, Constant(IdentityOf(opcode, x.type()))}};
  reduce.set_attrs({.dimensions = std::move(dims)});
  reduce.called = {Combiner(opcode, x.type())};
  return Add(std::move(reduce))[0];
}

Value Builder::ReduceWindow(Opcode opcode, Value x, std::vector<WindowDim> window) {
  Instruction reduce{Opcode::kReduceWindow, {x, Constant(IdentityOf(opcode, x.type()))}};
  reduce.set_attrs({.window = std::move(window)});
  reduce.called = {Combiner(opcode, x.type())};
  return Add(std::move(reduce))[0];
}

Value Builder::Cumsum(Value x, int64_t dim, bool reverse) {
  if (!ok()) return placeholder_;
  return ReduceWindow(Opcode::kAdd, x, ScanWindow(x.dims(), {static_cast<int>(dim), reverse}));
}

Value Builder::Take(Value x, Value indices, int64_t dim) {
  if (!ok()) return placeholder_;
  Attributes attrs{.sizes = Join({x.dims()})};
  attrs.sizes[dim] = 1;
  attrs.window_dims = Complement(x.rank() - 1 + indices.rank(), Sequence(indices.rank(), dim));
  attrs.collapsed_dims = attrs.index_map = {dim};
  attrs.index_vector_dim = indices.rank();
  return Op(Opcode::kGather, {x, indices}, std::move(attrs));
}

Value Builder::Assert(Value x, Value condition, std::string message, ValueSpan details) {
  Values operands{x, condition};
  operands.insert(operands.end(), details.begin(), details.end());
  return Op(Opcode::kAssert, std::move(operands), {.message = std::move(message)});
}

// Asks where the size comes from, so that equal sizes are one value and x need not be computed.
Size Builder::SizeOf(Value x, int64_t dim) {
  if (!ok()) return 1;
  if (!x.shape().bounded(dim)) return x.dims()[dim];
  const SizeSource source = SourceOfSize(x, dim);
  if (source.dim == SizeSource::kScalar) return {x.dims()[dim], source.value};
  const std::pair key(source.value, source.dim);
  if (!sizes_.contains(key)) {
    const Value size = Op(Opcode::kGetDimensionSize, {source.value}, {.dimensions = {source.dim}});
    sizes_[key] = size;
  }
  return {x.dims()[dim], sizes_[key]};
}

Sizes Builder::SizesOf(Value x) { return SizesOf(x, Sequence(x.rank())); }

Sizes Builder::SizesOf(Value x, IntSpan dims) {
  Sizes sizes;
  for (int64_t d : dims) sizes.push_back(SizeOf(x, d));
  return sizes;
}

Size Builder::ProductOf(absl::Span<const Size> sizes) {
  Size product = 1;
  int64_t fixed = 1;
  for (const Size& size : sizes) {
    product.bound = Product({product.bound, size.bound});
    if (!size.real) {
      fixed = Product({fixed, size.bound});
    } else {
      product.real = product.real ? Op(Opcode::kMultiply, {product.real, size.real}) : size.real;
    }
  }
  if (product.real && product.bound > kMaxDimension) {
    Fail(OverLimit("a real size of up to ", product.bound, " is above the limit of ",
                   kMaxDimension));
  }
  if (product.real && fixed != 1) product.real = Op(Opcode::kMultiply, {product.real, Int(fixed)});
  return product;
}

}  // namespace tpusim
