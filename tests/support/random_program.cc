#include "tests/support/random_program.h"

#include "tests/support/program_writer.h"

namespace tpusim {

using enum Opcode;

namespace {

constexpr int64_t kSmall = 7;

bool OnlyMovesElements(Opcode opcode) {
  return ClassOf(opcode) == OpClass::kView || opcode == kConcatenate || opcode == kPad;
}

}  // namespace

int64_t ProgramWriter::Bulk(Value x) {
  Dims dims = x.dims();
  std::ranges::replace(dims, 0, 1);
  return Product(dims);
}

// A float without a sign has no `Tame` values, so only `Convert` makes those.
DType ProgramWriter::AnyType() {
  if (random_.OneIn(12)) return random_.Of({DType::kC64, DType::kC128, DType::kBF16});
  if (random_.OneIn(3)) {
    const DType type = kAllTypes[random_.Below(kAllTypes.size())];
    if (!IsFloat(type) || InfoOf(type).min < 0) return type;
  }
  return random_.OneIn(4) ? DType::kS32 : DType::kF32;
}

// Mostly short. In a large program, often just about the length of a vector or a block.
int64_t ProgramWriter::AnyLength(int64_t room) {
  if (random_.OneIn(60)) return 0;
  int64_t length = random_.Between(1, 5);
  if (room > 40 && !random_.OneIn(3)) {
    length = random_.OneIn(2) ? random_.Between(1, room)
                              : (int64_t{8} << random_.Below(10)) + random_.Between(-1, 1);
  }
  return length <= room ? length : random_.Between(1, std::max<int64_t>(room, 1));
}

Size ProgramWriter::AnySize(int64_t room) {
  if (ragged_.empty() || !random_.OneIn(3)) return AnyLength(room);
  const Size size = random_.Of(ragged_);
  return size.bound <= room ? size : AnyLength(room);
}

Sizes ProgramWriter::AnySizes(int64_t rank, int64_t room) {
  Sizes sizes(rank, 1);
  for (int64_t d : random_.Permutation(rank)) {
    sizes[d] = AnySize(room);
    room /= std::max<int64_t>(sizes[d].bound, 1);
  }
  return sizes;
}

Value ProgramWriter::Argument(const Shape& shape, PerReplica value) {
  setting_.arguments.push_back(std::move(value));
  return b_.Parameter(shape);
}

// New data: an argument, shared or not, or a constant.
Value ProgramWriter::Fresh(DType type, const Sizes& sizes) {
  Shape shape(type, {});
  for (const Size& size : sizes) shape.dims.push_back(size.bound);
  Value x;
  if (depth_ > 0 || (shape.elements() < 100 && random_.OneIn(6))) {
    x = b_.Constant(random_.Elements(shape, kSmall));
  } else {
    PerReplica value{Tensors(random_.OneIn(3) ? 1 : setting_.replicas)};
    for (Tensor& tensor : value.tensors) tensor = random_.Elements(shape, kSmall);
    x = Argument(shape, std::move(value));
  }
  for (int d = 0; d < shape.rank(); ++d) {
    if (sizes[d].real) x = b_.SetSize(x, d, sizes[d].real);
  }
  tame_.insert(x);
  return x;
}

Value ProgramWriter::Recent() {
  if (pool_.empty() || random_.OneIn(12)) {
    return Fresh(AnyType(),
                 AnySizes(random_.Of({0, 1, 1, 2, 2, 2, 3, 3, 4}), setting_.max_elements));
  }
  const auto count = std::ssize(pool_);
  return pool_[count - 1 - random_.Below(random_.OneIn(3) ? count : std::min<int64_t>(count, 2))];
}

// Some value of this type and these sizes: an earlier one, a view, or new data.
Value ProgramWriter::Operand(DType type, const Sizes& sizes) {
  const auto rank = std::ssize(sizes);
  for (int64_t i : random_.Permutation(std::ssize(pool_))) {
    if (b_.SizesOf(pool_[i]) == sizes && !random_.OneIn(3)) return b_.Convert(pool_[i], type);
  }
  const int64_t kind = random_.Below(rank == 0 ? 1 : 6);
  if (kind <= 1) return Fresh(type, sizes);
  if (kind == 2) return b_.Iota(type, sizes, random_.Below(rank));
  const Ints dims = kind == 3 ? random_.Permutation(rank) : random_.Subset(rank);
  Sizes some;
  for (int64_t d : dims) some.push_back(sizes[d]);
  const Value source = Operand(type, some);
  const Value view = kind == 3 ? b_.Transpose(source, InversePermutation(dims))
                               : b_.Broadcast(source, sizes, dims);
  if (tame_.contains(source)) tame_.insert(view);
  return view;
}

// Small whole numbers made from x.
Value ProgramWriter::Tame(Value x) {
  if (!IsInexact(x.type()) || tame_.contains(x)) return x;
  if (IsComplex(x.type()))
    return b_.Op(kComplex, {Tame(b_.Op(kReal, {x})), Tame(b_.Op(kImag, {x}))});
  const Value whole = b_.Convert(x, DType::kS32);
  x = b_.Convert(b_.Op(kRemainder, {whole, b_.Like(whole, kSmall + 1)}), x.type());
  tame_.insert(x);
  return x;
}

// Something that has an order.
Value ProgramWriter::Ordered(Value x) {
  return IsComplex(x.type()) ? b_.Op(random_.Of({kReal, kImag}), {x}) : x;
}

// Something whose sums are exact in any order.
Value ProgramWriter::Summable(Value x) {
  const bool too_narrow =
      x.type() == DType::kPred || (IsFloat(x.type()) && ByteWidth(x.type()) < 4);
  return too_narrow ? b_.Convert(Tame(x), DType::kF32) : Tame(x);
}

// Some of these are out of range.
Value ProgramWriter::AnyIndex(const Sizes& sizes) {
  return Operand(random_.Of({DType::kS32, DType::kS32, DType::kS64, DType::kU32, DType::kU8,
                             DType::kS8, DType::kS4}),
                 sizes);
}

// Associative and commutative. Adding floats needs `Summable` operands.
Opcode ProgramWriter::AnyCombiner(DType type) {
  if (type == DType::kPred) return random_.Of({kAnd, kOr, kXor});
  if (IsComplex(type)) return kAdd;
  if (IsFloat(type)) return random_.Of({kAdd, kAdd, kMaximum, kMinimum});
  return random_.Of({kAdd, kAdd, kMultiply, kMaximum, kMinimum, kAnd, kOr, kXor});
}

Values ProgramWriter::Apply(Opcode opcode, Values operands, Attributes attrs,
                            std::vector<ComputationPtr> called) {
  Instruction instruction{opcode, std::move(operands)};
  instruction.set_attrs(std::move(attrs));
  instruction.called = std::move(called);
  return b_.Add(std::move(instruction));
}

ComputationPtr ProgramWriter::Finished(Builder& inner, Values results) {
  const absl::StatusOr<ComputationPtr> computation = inner.Finish(std::move(results));
  if (!computation.ok()) b_.Fail(computation.status());
  return computation.value_or(nullptr);
}

void ProgramWriter::WriteSteps(int64_t count) {
  using W = ProgramWriter;
  for (int64_t i = 0; i < count && b_.ok(); ++i) {
    const auto step = random_.Of({&W::Arithmetic,   &W::Arithmetic,
                                  &W::Arithmetic,   &W::Arithmetic,
                                  &W::Unary,        &W::Unary,
                                  &W::Choose,       &W::Convert,
                                  &W::View,         &W::View,
                                  &W::View,         &W::Reshape,
                                  &W::Reshape,      &W::Broadcast,
                                  &W::Pad,          &W::Concatenate,
                                  &W::Reduce,       &W::Reduce,
                                  &W::ArgMax,       &W::Window,
                                  &W::Sort,         &W::Dot,
                                  &W::Dot,          &W::Convolution,
                                  &W::DynamicSlice, &W::GatherOrScatter,
                                  &W::While,        &W::Scan,
                                  &W::Conditional,  &W::Call,
                                  &W::Collective,   &W::Collective,
                                  &W::Complex});
    for (Value result : (this->*step)(Recent())) {
      if (!b_.ok() || Bulk(result) > 8 * setting_.max_elements || result.rank() > 6) continue;
      const auto is_tame = [&](Value v) { return !IsInexact(v.type()) || tame_.contains(v); };
      if (OnlyMovesElements(result->opcode) && std::ranges::all_of(result->operands, is_tame))
        tame_.insert(result);
      pool_.push_back(result);
    }
  }
}

Values ProgramWriter::TakeParameters(ValueSpan like) {
  for (Value value : like) pool_.push_back(b_.Parameter(value.shape()));
  return pool_;
}

// The state is a counter, its limit, and arrays that change, change places or stay as they are.
Values ProgramWriter::While(Value x) {
  if (depth_ >= 2) return {};
  const bool same_trips = random_.OneIn(2);
  Value trips = b_.Int(random_.Below(4));
  if (!same_trips) trips = b_.Op(kAnd, {Operand(DType::kS32, {}), b_.Int(3)});
  const Values state{b_.Int(0), trips, x, Operand(x.type(), b_.SizesOf(x)), Recent()};
  ProgramWriter condition(setting_, depth_ + 1, false);
  const Values tested = condition.TakeParameters(state);
  ProgramWriter body(setting_, depth_ + 1, in_lockstep_ && same_trips);
  Values next = body.TakeParameters(state);
  body.WriteSteps(random_.Between(1, 5));
  next[0] = body.b_.Op(kAdd, {next[0], body.b_.Int(1)});
  if (random_.OneIn(4)) std::swap(next[2], next[3]);
  for (size_t i = 2; i < next.size(); ++i) {
    if (!random_.OneIn(3)) next[i] = body.Operand(next[i].type(), body.b_.SizesOf(next[i]));
  }
  return Apply(
      kWhile, state, {},
      {Finished(condition.b_, {condition.b_.Compare(Direction::kLt, tested[0], tested[1])}),
       Finished(body.b_, next)});
}

// As JAX writes it: each iteration reads a row of x and writes a row of a stack. Some stop a row
// short.
Values ProgramWriter::Scan(Value x) {
  if (depth_ >= 2 || x.rank() == 0 || !x.shape().is_static() || x.dims()[0] == 0 || x.dims()[0] > 5)
    return {};
  const int64_t length = x.dims()[0];
  const Values state{b_.Int(0), x, b_.Like(x, 1.0)};
  ProgramWriter condition(setting_, depth_ + 1, false);
  const Value go_on = condition.b_.Compare(Direction::kLt, condition.TakeParameters(state)[0],
                                           condition.b_.Int(length - random_.Of({0, 0, 0, 1})));
  ProgramWriter body(setting_, depth_ + 1, in_lockstep_);
  Builder& b = body.b_;
  Values next = body.TakeParameters(state);
  body.pool_.pop_back();
  Values starts(x.rank(), b.Int(0));
  starts[0] = random_.OneIn(2) ? next[0] : b.Op(kSubtract, {b.Int(length - 1), next[0]});
  const auto at_row = [&](Values operands) {
    operands.insert(operands.end(), starts.begin(), starts.end());
    return operands;
  };
  Ints row = Join({x.dims()});
  row[0] = 1;
  body.pool_.push_back(
      b.Op(kDynamicSlice, at_row({next[random_.Of({1, 1, 1, 2})]}), {.sizes = row}));
  body.WriteSteps(random_.Below(3));
  next[2] = b.Op(kDynamicUpdateSlice, at_row({next[2], body.Operand(x.type(), FixedSizes(row))}));
  next[0] = b.Op(kAdd, {next[0], b.Int(1)});
  return {Apply(kWhile, state, {}, {Finished(condition.b_, {go_on}), Finished(b, next)}).back()};
}

Values ProgramWriter::Conditional(Value x) {
  if (depth_ >= 2) return {};
  const bool same_branch = in_lockstep_ && random_.OneIn(2);
  const DType type = random_.Of({DType::kPred, DType::kS32});
  Values operands{Operand(type, {})};
  if (same_branch) operands = Apply(kAllReduce, operands, {}, {b_.Combiner(kXor, type)});
  std::vector<ComputationPtr> branches(type == DType::kPred ? 2 : random_.Between(1, 3));
  for (ComputationPtr& computation : branches) {
    const Values arguments{x, Recent()};
    operands.insert(operands.end(), arguments.begin(), arguments.end());
    ProgramWriter branch(setting_, depth_ + 1, same_branch);
    const Value inner = branch.TakeParameters(arguments)[0];
    branch.WriteSteps(random_.Below(4));
    computation = Finished(branch.b_, {branch.Operand(x.type(), branch.b_.SizesOf(inner)),
                                       branch.Operand(DType::kF32, {})});
  }
  return Apply(kConditional, operands, {}, branches);
}

Values ProgramWriter::Call(Value x) {
  if (depth_ >= 2) return {};
  const Values arguments{Recent(), x};
  if (random_.OneIn(4)) return Apply(kOptBarrier, arguments, {});
  ProgramWriter callee(setting_, depth_ + 1, in_lockstep_);
  callee.TakeParameters(arguments);
  callee.WriteSteps(random_.Between(1, 4));
  return Apply(random_.Of({kCall, kFusion}), arguments, {},
               {Finished(callee.b_, {callee.Recent(), callee.pool_.back()})});
}

Values ProgramWriter::Collective(Value x) {
  if (!in_lockstep_) return {b_.Convert(b_.Add({kCoreId})[0], DType::kS32)};
  const int64_t replicas = setting_.replicas;
  const Ints order = random_.OneIn(2) ? Sequence(replicas) : random_.Permutation(replicas);
  const Opcode opcode = random_.Of(
      {kAllReduce, kAllReduce, kAllGather, kReduceScatter, kAllToAll, kCollectivePermute});
  std::vector<Ints> lists;
  if (opcode == kCollectivePermute) {
    for (int64_t from : random_.OneIn(2) ? Sequence(replicas) : random_.Subset(replicas))
      lists.push_back({from, order[from]});
    return Apply(opcode, {x}, {.groups = CoreLists(lists), .global_ids = true});
  }
  const int64_t size = replicas % 2 == 0 && random_.OneIn(3) ? replicas / 2 : replicas;
  for (auto first = order.begin(); first != order.end(); first += size)
    lists.emplace_back(first, first + size);
  Attributes attrs{.groups = CoreLists(lists), .global_ids = true};
  // Only the axis of an all-gather may differ between the replicas.
  Ints ragged = Sequence(x.rank());
  std::erase_if(ragged, [&](int64_t d) { return !x.shape().bounded(d); });
  if (opcode == kAllGather && ragged.size() == 1) {
    attrs.dimensions = ragged;
    return Apply(opcode, {x}, attrs);
  }
  if (!ragged.empty()) x = b_.Reduce(kMaximum, Ordered(x), ragged);
  if (opcode != kAllReduce) {
    if (x.rank() == 0) return {};
    attrs.dimensions = {random_.Below(x.rank())};
  }
  if (opcode == kReduceScatter || opcode == kAllToAll) {
    const int64_t axis = attrs.dimensions[0];
    x = b_.Slice(x, axis, x.dims()[axis] % size, x.dims()[axis]);
  }
  if (opcode == kAllToAll) attrs.dimensions.push_back(random_.Below(x.rank()));
  if (opcode == kAllGather || opcode == kAllToAll) return Apply(opcode, {x}, attrs);
  const Opcode combiner = AnyCombiner(x.type());
  if (combiner == kAdd) x = Summable(x);
  return Apply(opcode, {x}, attrs, {b_.Combiner(combiner, x.type())});
}

absl::StatusOr<ComputationPtr> ProgramWriter::WriteEntry() {
  for (int64_t i = random_.Of({0, 0, 1, 2}); i > 0; --i) {
    const int64_t bound = 1 + AnyLength(std::min<int64_t>(setting_.max_elements, 600));
    PerReplica sizes{Tensors(random_.OneIn(5) ? 1 : setting_.replicas)};
    for (Tensor& size : sizes.tensors) {
      size = Tensor::Scalar(DType::kS32, random_.Of({int64_t{0}, int64_t{1}, bound - 1, bound,
                                                     bound, random_.Between(1, bound)}));
    }
    ragged_.emplace_back(bound, Argument({DType::kS32, {}}, sizes));
  }
  WriteSteps(random_.Between(2, 24));
  Values results{Recent(), Recent()};
  // Most values that nothing has used yet, so that little of the program is dead.
  absl::flat_hash_set<Value> used;
  for (Value value : pool_) used.insert(value->operands.begin(), value->operands.end());
  for (Value value : pool_) {
    if (!used.contains(value) && (value == pool_.back() || random_.OneIn(2)))
      results.push_back(value);
  }
  return b_.Finish(results);
}

absl::StatusOr<RandomProgram> RandomProgram::Make(uint64_t seed) {
  ProgramWriter::Setting setting{Random(seed), 1, 1};
  Random& random = setting.random;
  setting.max_elements = random.OneIn(100) ? 100'000 : random.OneIn(8) ? 3000 : 40;
  setting.replicas =
      setting.max_elements > 3000 ? random.Between(1, 2) : random.Of({1, 2, 3, 4, 6});
  RandomProgram program{.module = {.name = "random"}};
  program.settings = {{.replicas = setting.replicas, .threads = random.Of({1, 1, 1, 3})},
                      {.round_products = random.OneIn(2), .keep_narrow_operands = random.OneIn(3)}};
  ASSIGN_OR_RETURN(program.module.entry, ProgramWriter(setting, 0, true).WriteEntry());
  program.arguments = std::move(setting.arguments);
  return program;
}

}  // namespace tpusim
