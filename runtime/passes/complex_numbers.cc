// Splits each complex array into two real ones, so that loops, products and copies need no complex
// type:
//
//   z = c64[8] multiply(a, b)         z.re = a.re * b.re - a.im * b.im
//   s = c64[4] slice(z)          =>   z.im = a.re * b.im + a.im * b.re
//                                     s.re = slice(z.re), s.im = slice(z.im)
//
// The parts lie interleaved only in the program's arguments and results, and around the kernels
// that take complex numbers: fft, linear algebra and custom calls.
//
// While the pass runs, `complex(re, im)` stands for a complex value. Nothing uses it in the end.
#include "runtime/passes/complex_arithmetic.h"
#include "runtime/passes/passes.h"

namespace tpusim {
namespace {

using enum Opcode;

bool HasComplex(ValueSpan values) { return std::ranges::any_of(values, IsComplex, &Value::type); }

bool HasComplex(const Computation& computation) {
  return std::ranges::any_of(computation.instructions(), [](const Instruction& op) {
    return HasComplex(op.results()) ||
           std::ranges::any_of(op.called, [](const auto& callee) { return HasComplex(*callee); });
  });
}

// Whether the op combines elements by adding them, which it can do for each part alone.
bool OnlyAdds(const Instruction& op) {
  if (op.called.size() != 1 || op.opcode == kMap) return false;
  const Computation& function = *op.called[0];
  return function.results.size() == 1 && function.root().opcode == kAdd &&
         std::ranges::is_permutation(function.root().operands, function.parameters);
}

class ComplexSplitter {
 public:
  absl::StatusOr<ComputationPtr> SplitEntry(const Computation& entry) {
    Values arguments = b_.ParametersLike(entry);
    for (Value& argument : arguments) argument = Deinterleave(argument);
    Values results = Rebuild(entry, arguments);
    for (Value& result : results) result = Interleave(result);
    return b_.Finish(results);
  }

 private:
  // Each complex parameter and result becomes two. A sort's comparator takes two elements of each
  // array in turn, so there `group` is 2: (a, b) becomes (a.re, b.re, a.im, b.im).
  absl::StatusOr<ComputationPtr> SplitCallee(const Computation& callee, size_t group) {
    Values arguments;
    for (size_t first = 0; first < callee.parameters.size(); first += group) {
      for (size_t i = first; i < first + group; ++i)
        arguments.push_back(Part(callee.parameters[i]));
      for (size_t i = first; i < first + group && IsComplex(callee.parameters[i].type()); ++i)
        arguments[i] = Pair({arguments[i], Part(callee.parameters[i])});
    }
    return b_.Finish(Flattened(Rebuild(callee, arguments)));
  }

  Value Part(Value parameter) {
    return b_.Parameter(parameter.shape().WithType(PartType(parameter.type())));
  }

  Values Rebuild(const Computation& computation, ValueSpan arguments) {
    return b_.Rebuild(computation, arguments, [&](const Instruction& op, Values operands) {
      return Translate(op, std::move(operands));
    });
  }

  Values Translate(const Instruction& op, Values in) {
    const bool is_complex = HasComplex(in) || HasComplex(op.results());
    if (op.opcode == kCustomCall || (is_complex && TakesInterleaved(op.opcode))) {
      for (Value& operand : in) operand = Interleave(operand);
      Values results = b_.Copy(op, in);
      for (Value& result : results) result = Deinterleave(result);
      return results;
    }
    if (is_complex && OnlyAdds(op)) return OnEachPart(op, in);
    if (!op.called.empty() || op.opcode == kOptBarrier) return OnFlattened(op, in);
    if (!is_complex) return b_.Copy(op, in);
    if (op.opcode == kTopK) return {b_.Fail(Invalid("complex numbers have no order"))};
    const DType type = op.shape().type;
    switch (op.opcode) {
      case kComplex:
        return {Pair({in[0], in[1]})};
      case kReal:
        return {PartsOf(in[0]).real};
      case kImag:
        return {PartsOf(in[0]).imaginary};
      case kGetDimensionSize:
        return b_.Copy(op, {PartsOf(in[0]).real});
      case kConstant:
        return {Constant(op.attrs().literal)};
      case kIota:
        return {Convert(b_.Add(OnReals(op, {}))[0], type)};
      case kConvert:
        return {Convert(in[0], type)};
      case kCompare:
        return {Compare(op.attrs().direction, PartsOf(in[0]), PartsOf(in[1]))};
      case kDot:
      case kConvolution:
        return {Product(op, Convert(in[0], ComplexType(type)), Convert(in[1], ComplexType(type)))};
      default:
        return op.op_class() == OpClass::kElementwise && op.opcode != kSelect
                   ? Values{Arithmetic(op, in)}
                   : OnEachPart(op, in);
    }
  }

  static bool TakesInterleaved(Opcode opcode) {
    return opcode == kFft || opcode == kCholesky || opcode == kTriangularSolve ||
           opcode == kBitcastConvert;
  }

  Value Pair(ComplexParts parts) { return b_.Op(kComplex, {parts.real, parts.imaginary}); }

  // A real value is its own real part, and goes to both halves of an op as it is.
  static ComplexParts PartsOf(Value z) {
    return z->opcode == kComplex ? ComplexParts{z->operands[0], z->operands[1]}
                                 : ComplexParts{z, z};
  }

  static Values Flattened(ValueSpan values) {
    Values flat;
    for (Value value : values) {
      flat.push_back(PartsOf(value).real);
      if (IsComplex(value.type())) flat.push_back(PartsOf(value).imaginary);
    }
    return flat;
  }

  Value Deinterleave(Value z) {
    if (!IsComplex(z.type())) return z;
    const Value both = b_.Add({kBitcastConvert, {z}, {Shape(PartType(z.type()), {})}})[0];
    const auto part = [&](int i) {
      return b_.Reshape(b_.Slice(both, z.rank(), i, i + 1), b_.SizesOf(z));
    };
    const Value pair = Pair({part(0), part(1)});
    interleaved_[pair] = z;
    return pair;
  }

  Value Interleave(Value z) {
    if (!IsComplex(z.type())) return z;
    if (const auto known = interleaved_.find(z); known != interleaved_.end()) return known->second;
    Values parts = Flattened({z});
    Sizes sizes = b_.SizesOf(parts[0]);
    sizes.emplace_back(1);
    for (Value& part : parts) part = b_.Reshape(part, sizes);
    return b_.Add({kBitcastConvert, {b_.Concatenate(parts, z.rank())}, {Shape(z.type(), {})}})[0];
  }

  static Instruction OnReals(const Instruction& op, Values operands) {
    Instruction copy{op.opcode, std::move(operands), op.shapes, op.attributes};
    for (Shape& shape : copy.shapes) shape.type = PartType(shape.type);
    return copy;
  }

  // For an op that moves elements, or adds them.
  Values OnEachPart(const Instruction& op, ValueSpan in) {
    const auto apply = [&](Value ComplexParts::*part) {
      Values parts;
      for (Value operand : in) parts.push_back(PartsOf(operand).*part);
      Instruction copy = OnReals(op, std::move(parts));
      if (!op.called.empty()) copy.called = {b_.Combiner(kAdd, copy.shape().type)};
      return b_.Add(std::move(copy));
    };
    Values results = apply(&ComplexParts::real);
    const Values imaginary = apply(&ComplexParts::imaginary);
    for (size_t i = 0; i < op.shapes.size(); ++i) {
      if (IsComplex(op.shapes[i].type)) results[i] = Pair({results[i], imaginary[i]});
    }
    return results;
  }

  // For an op that takes any number of arrays: a loop, a branch, a sort, a reduction.
  Values OnFlattened(const Instruction& op, ValueSpan in) {
    Instruction copy{op.opcode, Flattened(in), {}, op.attributes};
    for (const Shape& shape : op.shapes) {
      copy.shapes.insert(copy.shapes.end(), IsComplex(shape.type) ? 2 : 1,
                         shape.WithType(PartType(shape.type)));
    }
    const bool takes_one = op.op_class() == OpClass::kCollective || op.opcode == kMap ||
                           op.opcode == kSelectAndScatter;
    if (takes_one && copy.shapes.size() > op.shapes.size())
      return {b_.Fail(Invalid("is not supported on complex numbers with this function"))};
    for (const ComputationPtr& callee : op.called) {
      absl::StatusOr<ComputationPtr> split =
          HasComplex(*callee) ? ComplexSplitter().SplitCallee(*callee, op.opcode == kSort ? 2 : 1)
                              : callee;
      if (!split.ok()) return {b_.Adopt(split.status())};
      copy.called.push_back(*std::move(split));
    }
    const Values flat = b_.Add(std::move(copy));
    Values results;
    for (size_t next = 0; const Shape& shape : op.shapes) {
      results.push_back(IsComplex(shape.type) ? Pair({flat[next], flat[next + 1]}) : flat[next]);
      next += IsComplex(shape.type) ? 2 : 1;
    }
    return results;
  }

  Value Constant(const Tensor& literal) {
    const auto part = [&](int which) {
      const Tensor both = literal.Parts();
      Tensor one(literal.shape().WithType(both.type()));
      for (int64_t i = 0; i < one.elements(); ++i)
        std::copy_n(both.element(2 * i + which), one.width(), one.element(i));
      return b_.Constant(std::move(one));
    };
    return Pair({part(0), part(1)});
  }

  Value Convert(Value z, DType type) {
    const ComplexParts parts = PartsOf(z);
    const Value real = b_.Convert(parts.real, PartType(type));
    if (!IsComplex(type)) return real;
    return Pair({real, IsComplex(z.type()) ? b_.Convert(parts.imaginary, PartType(type))
                                           : b_.Like(real, 0.0)});
  }

  Value Compare(Direction direction, ComplexParts z, ComplexParts w) {
    return b_.Op(
        direction == Direction::kEq ? kAnd : kOr,
        {b_.Compare(direction, z.real, w.real), b_.Compare(direction, z.imaginary, w.imaginary)});
  }

  Value Product(const Instruction& op, Value lhs, Value rhs) {
    const auto times = [&](Value x, Value y) { return b_.Add(OnReals(op, {x, y}))[0]; };
    const auto [a, b] = PartsOf(lhs);
    const auto [c, d] = PartsOf(rhs);
    return Convert(Pair({b_.Op(kSubtract, {times(a, c), times(b, d)}),
                         b_.Op(kAdd, {times(a, d), times(b, c)})}),
                   op.shape().type);
  }

  Value Arithmetic(const Instruction& op, ValueSpan in) {
    std::vector<ComplexParts> operands;
    for (Value operand : in) operands.push_back(PartsOf(operand));
    const ComplexParts result = ComplexArithmetic(op.opcode, operands, b_);
    return op.opcode == kAbs ? result.real : Pair(result);
  }

  Builder b_;
  absl::flat_hash_map<Value, Value> interleaved_;
};

}  // namespace

absl::Status SplitComplexNumbers(Module& module, const PassContext& /*context*/) {
  if (!HasComplex(*module.entry)) return absl::OkStatus();
  ASSIGN_OR_RETURN(module.entry, ComplexSplitter().SplitEntry(*module.entry));
  return absl::OkStatus();
}

}  // namespace tpusim
