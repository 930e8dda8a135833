// Turns computations into loop programs. Narrow types are widened to their lane type when loaded,
// and rounded after each op.
//
// For bf16 x and y, exp(x) * y becomes these steps, each on a block of elements:
//
//   r0 = load x     r1 = widen r0     r0 = exp r1       r1 = round r0 to bf16
//   r0 = load y     r2 = widen r0     r0 = r1 * r2      result = narrow r0
//
// A step that can do the work of those before it takes their operands, and they are then dropped.
#include "absl/container/flat_hash_map.h"
#include "ops/cpu/loop/loop_program.h"

namespace tpusim {
namespace {

constexpr int64_t kBlockElements = 1024;

using Kind = LoopStep::Kind;

// The results of these ops on a narrow type need no rounding.
bool StaysInType(Opcode opcode, DType type) {
  using enum Opcode;
  return opcode == kSelect || opcode == kMaximum || opcode == kMinimum || opcode == kAnd ||
         opcode == kOr || opcode == kXor ||
         (InfoOf(type).has_infinity && (opcode == kNegate || opcode == kAbs));
}

std::optional<int64_t> SplatConstant(Value value) {
  while (IsBroadcast(value->opcode) || IsReshape(value->opcode)) value = value->operands[0];
  if (value->opcode != Opcode::kConstant || value.shape().elements() != 1) return std::nullopt;
  return ToInt(value->attrs().literal.at(0));
}

struct Rotation {
  Value x;
  int bits;
};

// HLO has no rotate, and spells it (x << n) | (x >> (32 - n)).
std::optional<Rotation> AsRotation(Value value) {
  if (value->opcode != Opcode::kOr || value.type() != DType::kU32) return std::nullopt;
  const Value left = value->operands[0];
  const Value right = value->operands[1];
  if (left->opcode != Opcode::kShiftLeft || right->opcode != Opcode::kShiftRightLogical ||
      left->operands[0] != right->operands[0])
    return std::nullopt;
  const std::optional<int64_t> up = SplatConstant(left->operands[1]);
  const std::optional<int64_t> down = SplatConstant(right->operands[1]);
  if (!up || !down || *up + *down != 32) return std::nullopt;
  return Rotation{left->operands[0], static_cast<int>(*up)};
}

class LoopCompiler {
 public:
  LoopCompiler(const Computation& computation, bool scalars)
      : computation_(computation),
        scalars_(scalars),
        register_of_(computation, -1),
        result_of_(computation, -1) {}

  absl::StatusOr<LoopProgram> Compile() {
    for (int i = 0; i < std::ssize(computation_.results); ++i)
      result_of_[computation_.results[i]] = i;
    if (!scalars_) FindRowsAndColumns();
    const std::vector<bool> live = computation_.Live();
    for (const Instruction& instruction : computation_.instructions()) {
      if (!live[instruction.id] || instruction.operands.empty()) continue;
      if (instruction.op_class() == OpClass::kView) continue;
      RETURN_IF_ERROR(Lower(instruction));
      const Value value{&instruction};
      if (!scalars_ && result_of_[value] >= 0 && register_of_[value] >= 0)
        Store(value, result_of_[value]);
    }
    if (scalars_) StoreScalarResults();
    PairUpArithmetic();
    AssignRegisters();
    return std::move(program_);
  }

 private:
  // The values have at most two element counts: rows x columns, and rows.
  void FindRowsAndColumns() {
    ValueMap<bool> used(computation_);
    for (const Instruction& instruction : computation_.instructions()) {
      for (Value operand : instruction.operands) used[operand] = true;
    }
    Ints counts;
    const Instruction* row_reduce = nullptr;
    bool rows_are_fixed = false;
    for (const Instruction& instruction : computation_.instructions()) {
      if (instruction.operands.empty() || instruction.op_class() == OpClass::kView) continue;
      counts.push_back(instruction.operand_shape(0).elements());
      if (instruction.opcode != Opcode::kReduce) continue;
      if (used[{&instruction}]) counts.push_back(instruction.shape().elements());
      rows_are_fixed |= used[{&instruction}];
      if (ReducesRows(instruction) && instruction.shape().elements() > 1) row_reduce = &instruction;
    }
    const auto [min, max] = std::ranges::minmax(counts);
    program_.rows = min == 0 ? max : min;
    elements_ = min == 0 ? 0 : max;
    if (min == max && !rows_are_fixed && row_reduce != nullptr &&
        max / row_reduce->shape().elements() <= kMaxLoopRowLength) {
      program_.rows = row_reduce->shape().elements();
    }
    program_.columns = program_.rows == 0 ? 1 : elements_ / program_.rows;
  }

  bool IsPerRow(Value value) const { return !scalars_ && value.shape().elements() != elements_; }

  // Until `AssignRegisters`, a step's register is its position.
  int Add(LoopStep step, bool splat) {
    step.out = static_cast<int>(steps_.size());
    steps_.push_back(std::move(step));
    is_splat_.push_back(splat);
    return steps_.back().out;
  }

  int Apply(LaneFn function, DType type, absl::InlinedVector<int, 3> in, int parameter = 0) {
    const bool splat = std::ranges::all_of(in, [&](int reg) { return is_splat_[reg]; });
    return Add({.per_row = per_row_,
                .width = ByteWidth(type),
                .in = std::move(in),
                .apply = function,
                .parameter = parameter},
               splat);
  }

  int Op(Opcode opcode, DType lane, absl::InlinedVector<int, 3> in, int parameter = 0) {
    const int reg = Apply(FindLaneOp(opcode, lane), lane, std::move(in), parameter);
    if (lane == DType::kF32 && !is_splat_[reg]) f32_ops_[reg] = opcode;
    return reg;
  }

  int Convert(int reg, DType from, DType to) {
    return from == to ? reg : Apply(FindConvert(from, to), to, {reg});
  }

  int Constant(DType type, Number value) {
    LoopStep step{.kind = Kind::kLoad, .width = ByteWidth(type)};
    step.input.literal = Tensor::Scalar(type, value);
    return Add(std::move(step), /*splat=*/true);
  }

  int Round(int reg, DType type) {
    const DType lane = LaneType(type);
    if (type == DType::kBF16) {
      const int rounded = Apply(FindRoundToBFloat16(), lane, {reg});
      before_rounding_[rounded] = reg;
      return rounded;
    }
    if (type == DType::kPred) return Op(Opcode::kAnd, lane, {reg, Constant(lane, 1.0)});
    return Convert(Convert(reg, lane, type), type, lane);
  }

  // The register that holds `value` in its lane type.
  int Read(Value value) {
    int& reg = register_of_[value];
    if (reg >= 0) return reg;
    const auto [source, view] = ResolveView(value);
    const int width = ByteWidth(LaneType(value.type()));
    if (!source->operands.empty()) {
      const int computed = register_of_[source];
      if (IsPerRow(source) == IsPerRow(value)) return reg = computed;
      return reg = Add({.kind = Kind::kSpreadRows, .width = width, .in = {computed}}, false);
    }
    const View walk = view.Merged(2);
    const bool splat = scalars_ ? source->opcode == Opcode::kConstant
                                : walk.rank() == 2 && walk.row_stride() == 0 &&
                                      walk.column_stride() == 0 && walk.elements() > 0;
    const int loaded = Add({.kind = Kind::kLoad,
                            .per_row = per_row_,
                            .dense = view.IsContiguous(),
                            .width = ByteWidth(value.type()),
                            .input = {computation_, source},
                            .view = walk},
                           splat);
    return reg = Convert(loaded, value.type(), LaneType(value.type()));
  }

  absl::Status Lower(const Instruction& op) {
    const bool fits =
        op.op_class() == OpClass::kElementwise ||
        (op.opcode == Opcode::kBitcastConvert && op.shape().dims == op.operand_shape(0).dims) ||
        (op.opcode == Opcode::kReduce && !scalars_);
    REQUIRE(fits && (!scalars_ || op.shape().elements() == 1), op.Describe(),
            " is not supported in a computation that is applied to elements");
    per_row_ = IsPerRow(op.operands[0]);
    if (op.opcode == Opcode::kReduce) {
      LowerReduce(op);
      return absl::OkStatus();
    }
    if (const auto rotated =
            op.opcode == Opcode::kXor ? AsRotation(op.operands[1]) : std::nullopt) {
      register_of_[{&op}] = Apply(FindXorRotated(), DType::kU32,
                                  {Read(op.operands[0]), Read(rotated->x)}, rotated->bits);
      return absl::OkStatus();
    }
    absl::InlinedVector<int, 3> in;
    for (Value operand : op.operands) in.push_back(Read(operand));
    register_of_[{&op}] = LowerElementwise(op, in);
    return absl::OkStatus();
  }

  void LowerReduce(const Instruction& op) {
    const Opcode fold = SingleFoldOf(*op.called[0]).value();
    const DType type = op.shape().type;
    LoopStep step{
        .width = ByteWidth(type), .in = {Read(op.operands[0])}, .folds = FindFolds(fold, type)};
    step.input.literal = IdentityOf(fold, type);
    if (!per_row_ && ReducesRows(op) && op.shape().elements() == program_.rows) {
      step.kind = Kind::kFoldRows;
      register_of_[{&op}] = Add(std::move(step), false);
      return;
    }
    const Dims& dims = op.operand_shape(0).dims;
    step.kind = Kind::kAccumulate;
    step.per_row = per_row_;
    step.result = result_of_[{&op}];
    step.view = View::Dense(op.shape().dims)
                    .Broadcast(dims, Complement(std::ssize(dims), op.attrs().dimensions))
                    .Merged(2);
    Add(std::move(step), false);
  }

  int LowerElementwise(const Instruction& op, const absl::InlinedVector<int, 3>& in) {
    const DType type = op.shape().type;
    const DType from = op.operand_shape(0).type;
    const DType lane = LaneType(type);
    switch (op.opcode) {
      case Opcode::kConvert:
        return LowerConvert(in[0], from, type);
      case Opcode::kBitcastConvert:
        return Convert(Convert(in[0], LaneType(from), from), type, lane);
      case Opcode::kCompare:
        return LowerCompare(op.attrs(), LaneType(from), in[0], in[1]);
      case Opcode::kIsFinite:
        return Apply(FindLaneOp(op.opcode, LaneType(from)), lane, in);
      case Opcode::kClamp:
        return Op(Opcode::kMinimum, lane, {Op(Opcode::kMaximum, lane, {in[1], in[0]}), in[2]});
      case Opcode::kLogistic: {
        const int one = Constant(lane, 1.0);
        const int odds = Op(Opcode::kExp, lane, {Op(Opcode::kNegate, lane, in)});
        return Round(Op(Opcode::kDivide, lane, {one, Op(Opcode::kAdd, lane, {one, odds})}), type);
      }
      case Opcode::kReducePrecision:
        return LowerReducePrecision(op.attrs(), type, in[0]);
      default: {
        const Opcode opcode = type == DType::kPred ? LogicalOpcode(op.opcode) : op.opcode;
        const int result = Op(opcode, lane, in, BitWidth(type));
        return StaysInType(opcode, type) ? result : Round(result, type);
      }
    }
  }

  int LowerReducePrecision(const Attributes& attrs, DType type, int reg) {
    constexpr int64_t kAllBits = 255;
    // A type's own subnormals stay, unless its exponent loses bits.
    const TypeInfo& info = InfoOf(type);
    const bool keeps_range =
        ByteWidth(type) < 4 &&
        attrs.exponent_bits >= info.bits - info.mantissa_bits - (info.min < 0 ? 1 : 0);
    const int64_t exponent = keeps_range ? kAllBits : std::min(attrs.exponent_bits, kAllBits);
    if (type == DType::kF32 && exponent == 8 && attrs.mantissa_bits == 7)
      return Round(reg, DType::kBF16);
    const int64_t format = 256 * exponent + std::min(attrs.mantissa_bits, kAllBits);
    return Round(Op(Opcode::kReducePrecision, LaneType(type), {reg}, static_cast<int>(format)),
                 type);
  }

  int LowerConvert(int reg, DType from, DType to) {
    const DType lane = LaneType(to);
    if (to == DType::kPred) {
      return Apply(FindCompare(Direction::kNe, LaneType(from)), lane,
                   {reg, Constant(LaneType(from), 0.0)});
    }
    if (from == DType::kF64 && IsFloat(to) && to != lane)
      return Round(Apply(FindRoundToOdd(), lane, {reg}), to);
    // 0 and 1 are the same signed, and signed integers convert faster.
    reg = Convert(reg, from == DType::kPred ? DType::kS32 : LaneType(from), lane);
    if (to == lane || (from == DType::kPred && InfoOf(to).has_infinity)) return reg;
    if (!IsFloat(from) || IsFloat(to)) return Round(reg, to);
    return Op(Opcode::kMinimum, lane,
              {Op(Opcode::kMaximum, lane, {reg, Constant(lane, Lowest(to))}),
               Constant(lane, Highest(to))});
  }

  int LowerCompare(const Attributes& attrs, DType lane, int a, int b) {
    if (attrs.total_order && IsFloat(lane)) {
      a = Apply(FindTotalOrderKey(lane), lane, {a});
      b = Apply(FindTotalOrderKey(lane), lane, {b});
      lane = lane == DType::kF32 ? DType::kS32 : DType::kS64;
    }
    if (attrs.direction == Direction::kGt)
      return Apply(FindCompare(Direction::kLt, lane), DType::kU32, {b, a});
    if (attrs.direction == Direction::kGe)
      return Apply(FindCompare(Direction::kLe, lane), DType::kU32, {b, a});
    return Apply(FindCompare(attrs.direction, lane), DType::kU32, {a, b});
  }

  // The step just before can write straight into the result.
  void Store(Value value, int result) {
    per_row_ = IsPerRow(value);
    int reg = Read(value);
    reg = value.type() == DType::kBF16 && before_rounding_.contains(reg)
              ? Apply(FindNarrowToBFloat16(), DType::kBF16, {before_rounding_[reg]})
              : Convert(reg, LaneType(value.type()), value.type());
    LoopStep& last = steps_.back();
    if (last.out == reg && last.kind == Kind::kApply && last.result < 0 && !is_splat_[reg]) {
      last.result = result;
    } else {
      Add({.kind = Kind::kStore,
           .per_row = per_row_,
           .width = ByteWidth(value.type()),
           .result = result,
           .in = {reg}},
          false);
    }
  }

  // Outputs may be inputs, so nothing is written until all has been read.
  void StoreScalarResults() {
    const Values& results = computation_.results;
    for (Value result : results) {
      int reg = Read(result);
      if (results.size() > 1 && steps_[reg].kind == Kind::kLoad) {
        const DType bits = ByteWidth(result.type()) == 8 ? DType::kU64 : DType::kU32;
        register_of_[result] = Op(Opcode::kOr, bits, {reg, reg});
      }
    }
    for (int i = 0; i < std::ssize(results); ++i) Store(results[i], i);
  }

  // By step: how many live steps read it. A step that writes a result counts as read.
  std::vector<int> CountReaders() const {
    std::vector<int> readers(steps_.size());
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      readers[step->out] += step->result >= 0 ? 1 : 0;
      for (int reg : step->in) readers[reg] += readers[step->out] > 0 ? 1 : 0;
    }
    return readers;
  }

  // A lone add or multiply spends its time on loads and stores, so it joins the step after it.
  void PairUpArithmetic() {
    const std::vector<int> readers = CountReaders();
    for (LoopStep& step : steps_) {
      for (size_t side = 0; side < step.in.size(); ++side) {
        const LoopStep& inner = steps_[step.in[side]];
        if (!f32_ops_.contains(inner.out) || readers[inner.out] > 1) continue;
        const LaneFn pair = before_rounding_.contains(step.out)
                                ? FindLaneOpInBFloat16(f32_ops_[inner.out])
                            : f32_ops_.contains(step.out)
                                ? FindLanePair(f32_ops_[inner.out], f32_ops_[step.out], side == 1)
                                : nullptr;
        if (pair == nullptr) continue;
        step.apply = pair;
        step.in.erase(step.in.begin() + side);
        step.in.insert(step.in.begin(), inner.in.begin(), inner.in.end());
        f32_ops_.erase(step.out);
        break;
      }
    }
  }

  // Reuses registers, so that a block's working set stays small.
  void AssignRegisters() {
    const std::vector<int> readers = CountReaders();
    std::vector<int> last_use(steps_.size(), -1);
    int widest = 4;
    for (const LoopStep& step : steps_) {
      if (readers[step.out] == 0) continue;
      for (int reg : step.in) last_use[reg] = step.out;
      widest = std::max(widest, step.width);
    }
    std::vector<int> assigned(steps_.size());
    std::vector<int> unused;
    for (LoopStep& step : steps_) {
      const int position = step.out;
      if (readers[position] == 0) continue;
      if (is_splat_[position] || unused.empty()) {
        step.out = program_.registers++;
      } else {
        step.out = unused.back();
        unused.pop_back();
      }
      assigned[position] = step.out;
      if (last_use[position] < 0 && !is_splat_[position]) unused.push_back(step.out);
      for (int& reg : step.in) {
        if (last_use[reg] == position && !is_splat_[reg]) {
          unused.push_back(assigned[reg]);
          last_use[reg] = -1;
        }
        reg = assigned[reg];
      }
      (is_splat_[position] ? program_.splat_steps : program_.steps).push_back(std::move(step));
    }
    const int64_t columns = std::max<int64_t>(program_.columns, 1);
    program_.block_rows = std::max<int64_t>(kBlockElements / columns, 1);
    if (!scalars_) program_.block_rows = std::clamp<int64_t>(program_.rows, 1, program_.block_rows);
    // The extra lines hold a splat, and keep registers from falling on the same cache sets.
    program_.register_bytes = RoundUp(program_.block_rows * columns * widest, 128) + 320;
  }

  const Computation& computation_;
  const bool scalars_;
  LoopProgram program_;
  int64_t elements_ = 1;
  bool per_row_ = false;  // Of the instruction being lowered.
  std::vector<LoopStep> steps_;
  std::vector<bool> is_splat_;
  absl::flat_hash_map<int, int> before_rounding_;  // Of the steps that round to bf16.
  absl::flat_hash_map<int, Opcode> f32_ops_;
  ValueMap<int> register_of_;
  ValueMap<int> result_of_;
};

}  // namespace

absl::StatusOr<LoopProgram> LoopProgram::ForFusion(const Computation& fused) {
  return LoopCompiler(fused, /*scalars=*/false).Compile();
}

absl::StatusOr<LoopProgram> LoopProgram::ForScalars(const Computation& function) {
  for (const Instruction& instruction : function.instructions()) {
    for (const Shape& shape : instruction.shapes) {
      REQUIRE(shape.elements() == 1, instruction.Describe(),
              " is not supported in a computation that is applied to elements");
    }
  }
  return LoopCompiler(function, /*scalars=*/true).Compile();
}

std::optional<Opcode> SingleFoldOf(const Computation& function) {
  if (function.parameters.size() != 2 || function.results.size() != 1) return std::nullopt;
  const Instruction& root = function.root();
  if (!std::ranges::is_permutation(root.operands, function.parameters)) return std::nullopt;
  const DType type = function.results[0].type();
  if (FindFolds(root.opcode, LaneType(type)).block == nullptr) return std::nullopt;
  return type == DType::kPred ? LogicalOpcode(root.opcode) : root.opcode;
}

std::optional<Opcode> LoopFoldOf(const Instruction& reduce) {
  if (reduce.opcode != Opcode::kReduce) return std::nullopt;
  const std::optional<Opcode> fold = SingleFoldOf(*reduce.called[0]);
  const DType type = reduce.shape().type;
  if (!fold || type != LaneType(type)) return std::nullopt;
  return reduce.operands[1]->attrs().literal == IdentityOf(*fold, type) ? fold : std::nullopt;
}

bool ReducesRows(const Instruction& reduce) {
  const Shape& operand = reduce.operand_shape(0);
  bool reducing = false;
  for (int d = 0; d < operand.rank(); ++d) {
    if (operand.dims[d] == 1 && !operand.bounded(d)) continue;
    const bool reduced = Contains(reduce.attrs().dimensions, d);
    if (reducing && !reduced) return false;
    reducing = reduced;
  }
  return true;
}

}  // namespace tpusim
