#include "sim/check/totals.h"

#include <cmath>

#include "sim/check/padding_masks.h"
#include "sim/run/result_layout.h"

namespace tpusim {
namespace {

// All is in f64, but constants such as 1/3 were rounded to f32.
constexpr double kNoise = 3e-7;

// Larger numbers stand for "masked", and would drown the others.
constexpr double kMaxCounted = 1e8;

struct Total {
  static constexpr size_t kFields = 4;
  double count = 0;
  double sum = 0;
  double squares = 0;
  double magnitudes = 0;  // After a layer norm, the sum and the squares are the same for any input.
  bool by_position = false;  // Each element is one example's, so none is a partial sum.

  void Add(const Total& other) {
    *this = {count + other.count, sum + other.sum, squares + other.squares,
             magnitudes + other.magnitudes, by_position || other.by_position};
  }
  bool SumDiffers(const Total& other) const {
    return std::abs(sum - other.sum) > kNoise * std::sqrt(count * squares);
  }
  bool Differs(const Total& other) const {
    return SumDiffers(other) || std::abs(squares - other.squares) > kNoise * squares ||
           std::abs(magnitudes - other.magnitudes) > kNoise * magnitudes;
  }
  bool IsSureToDiffer(const Total& other) const {
    return by_position ? Differs(other) : SumDiffers(other);
  }
};

using Totals = absl::flat_hash_map<Value, Total>;

std::string SourceOf(const Instruction& op) { return op.origin ? op.origin->source : ""; }

bool IsView(const Instruction& op) {
  return op.opcode == Opcode::kBroadcast || op.opcode == Opcode::kReshape ||
         op.opcode == Opcode::kTranspose;
}

// A constant, such as the 1/n of a mean, has only its caller's line, and so may its broadcast.
bool LacksItsLine(const Instruction& op) {
  if (IsView(op)) return SourceOf(op) == SourceOf(*op.operands[0].instruction);
  return op.opcode == Opcode::kConvert && op.operands[0]->opcode == Opcode::kConstant;
}

// Copies a computation, with the fields of a Total for each value that it measures.
class Measurer {
 public:
  Measurer(PaddingMasks& masks, int64_t replicas) : masks_(masks), replicas_(replicas) {}

  Values Copy(const Computation& computation, absl::Span<const PaddedDims> padding,
              ValueSpan arguments) {
    const ValueMap<PaddedDims> dims = FollowPadding(computation, padding, replicas_);
    return b.Rebuild(computation, arguments, [&](const Instruction& op, Values operands) {
      Values results = op.opcode == Opcode::kWhile
                           ? CopyLoop(op, std::move(operands), dims.Get(op.results()))
                           : b.Copy(op, std::move(operands));
      for (Value result : op.results()) {
        if (b.ok() && !op.operands.empty() && !IsView(op))
          Measure(result, results[result.index], dims[result]);
      }
      return results;
    });
  }

  Builder b;
  std::vector<std::pair<Value, bool>> measured;  // With `Total::by_position`.
  Values fields;

 private:
  void Measure(Value original, Value copy, const PaddedDims& dims) {
    Value x = b.Convert(IsComplex(copy.type()) ? b.Op(Opcode::kAbs, {copy}) : copy, DType::kF64);
    const Value padding = masks_.Of(copy, dims, b);
    const auto total = [&](Value each) {
      return b.Reduce(Opcode::kAdd, padding ? b.Select(padding, b.Like(each, 0.0), each) : each,
                      Sequence(each.rank()));
    };
    x = b.Select(b.Compare(Direction::kLt, b.Op(Opcode::kAbs, {x}), b.Like(x, kMaxCounted)), x,
                 b.Like(x, 0.0));
    measured.emplace_back(original, masks_.examples().HasPositions(dims));
    fields.insert(fields.end(),
                  {total(b.Like(x, 1.0)), total(x), total(b.Op(Opcode::kMultiply, {x, x})),
                   total(b.Op(Opcode::kAbs, {x}))});
  }

  // The loop carries the running totals of its body too.
  Values CopyLoop(const Instruction& loop, Values operands, absl::Span<const PaddedDims> state) {
    Measurer body(masks_, replicas_);
    Builder condition;
    Values next = body.Copy(*loop.called[1], state, body.b.ParametersLike(*loop.called[1]));
    const Values goes_on =
        condition.Inline(*loop.called[0], condition.ParametersLike(*loop.called[0]));
    for (Value field : body.fields) {
      next.push_back(body.b.Op(Opcode::kAdd, {body.b.Parameter(field.shape()), field}));
      condition.Parameter(field.shape());
      operands.push_back(b.Scalar(DType::kF64, 0.0));
    }
    Instruction copy{Opcode::kWhile, std::move(operands)};
    for (const absl::StatusOr<ComputationPtr>& callee :
         {condition.Finish(goes_on), body.b.Finish(next)}) {
      if (!callee.ok()) return {b.Adopt(callee.status())};
      copy.called.push_back(*callee);
    }
    Values results = b.Add(std::move(copy));
    if (!b.ok()) return results;
    measured.insert(measured.end(), body.measured.begin(), body.measured.end());
    fields.insert(fields.end(), results.begin() + std::ssize(loop.shapes), results.end());
    results.resize(loop.shapes.size());
    return results;
  }

  PaddingMasks& masks_;
  const int64_t replicas_;
};

absl::Status AddTotals(TrialRunner& runner, const Trial& trial, const Computation& entry,
                       Totals& totals) {
  PaddingMasks masks(*trial.spec);
  Measurer measurer(masks, trial.spec->scenario->replicas);
  Builder& b = measurer.b;
  measurer.Copy(entry, ParameterPadding(*trial.spec), b.ParametersLike(entry));
  if (measurer.fields.empty()) return absl::OkStatus();
  for (Value& field : measurer.fields) field = b.Reshape(field, {1});
  ASSIGN_OR_RETURN(const ComputationPtr program,
                   b.Finish(b.Add({Opcode::kAllReduce,
                                   {b.Concatenate(measurer.fields, 0)},
                                   {},
                                   nullptr,
                                   {b.Combiner(Opcode::kAdd, DType::kF64)}})));
  ASSIGN_OR_RETURN(const Outputs results, runner.RunOnce(program, trial.arguments));
  const double* field = results[0].on(0).data<double>();
  for (const auto& [value, by_position] : measurer.measured) {
    totals[value].Add({field[0], field[1], field[2], field[3], by_position});
    field += Total::kFields;
  }
  return absl::OkStatus();
}

// By id: the instruction of `second` that is reached from the results in the same way.
std::vector<const Instruction*> Counterparts(const Computation& first, const Computation& second) {
  std::vector<const Instruction*> counterparts(first.size());
  const auto pair_up = [&](ValueSpan ours, ValueSpan theirs) {
    for (size_t i = 0; i < ours.size() && ours.size() == theirs.size(); ++i) {
      const bool alike = ours[i]->opcode == theirs[i]->opcode &&
                         ours[i]->shapes.size() == theirs[i]->shapes.size();
      if (alike && counterparts[ours[i]->id] == nullptr)
        counterparts[ours[i]->id] = theirs[i].instruction;
    }
  };
  pair_up(first.results, second.results);
  for (int id = first.size() - 1; id >= 0; --id) {
    if (counterparts[id] != nullptr)
      pair_up(first.instructions()[id].operands, counterparts[id]->operands);
  }
  return counterparts;
}

// An instruction that differs. One that may only hold other partial sums comes after all others.
struct Suspect {
  enum class Evidence : uint8_t { kSure, kParts, kNone };
  Evidence evidence = Evidence::kNone;
  int64_t order = 0;
  const Instruction* op = nullptr;

  bool operator<(const Suspect& other) const {
    return std::tie(evidence, order) < std::tie(other.evidence, other.order);
  }
};

using Suspects = absl::InlinedVector<Suspect, 2>;

// Hands the first suspect on from operands to results, until a result is equal again.
class Trail {
 public:
  Trail(const Totals& ours, const Totals& theirs) : ours_(ours), theirs_(theirs) {
    for (const auto& [value, total] : ours) lines_[LineOf(*value.instruction)].first.Add(total);
    for (const auto& [value, total] : theirs) lines_[LineOf(*value.instruction)].second.Add(total);
  }

  Suspects Follow(const Computation& first, const Computation& second,
                  absl::Span<const Suspect> arguments) {
    const std::vector<const Instruction*> counterparts = Counterparts(first, second);
    ValueMap<Suspect> suspects(first);
    suspects.Set(ValueSpan(first.parameters).first(arguments.size()), arguments);
    for (const Instruction& op : first.instructions()) {
      if (op.operands.empty()) continue;
      const Instruction* other = counterparts[op.id];
      Suspects causes = suspects.Get(op.operands);
      for (Suspect& cause : causes) {
        if (cause.op != nullptr && LacksItsLine(*cause.op)) cause.op = &op;
      }
      if (op.opcode == Opcode::kWhile && other != nullptr) {
        // The second round takes a suspect from one part of the state to the others.
        for (int round = 0; round < 2; ++round)
          causes = Follow(*op.called[1], *other->called[1], causes);
      } else {
        const Suspect earliest = *std::min_element(causes.begin(), causes.end());
        causes.assign(op.shapes.size(), earliest);
      }
      for (Value result : op.results())
        suspects[result] = Judge(result, {other, result.index}, causes[result.index]);
    }
    return suspects.Get(first.results);
  }

 private:
  // A loop that was unrolled has its iterations on one line of the source.
  using Line = std::pair<std::string, Opcode>;
  static Line LineOf(const Instruction& op) { return {SourceOf(op), op.opcode}; }

  Suspect Judge(Value value, Value other, Suspect cause) {
    if (!ours_.contains(value) || !theirs_.contains(other)) return cause;
    const Total& a = ours_.at(value);
    const Total& b = theirs_.at(other);
    // A stride whose padding follows the padded size may give an example another number of frames.
    if (a.count != b.count && a.by_position && !value->attrs().window.empty())
      return std::min(cause, {Suspect::Evidence::kSure, ++order_, value.instruction});
    if (a.count != b.count || a.count == 0) return cause;
    if (!a.Differs(b)) return {};
    // Inside the loop, a stack that is filled row by row has other totals if the rows move.
    if (value->opcode == Opcode::kWhile && !a.IsSureToDiffer(b))
      cause.evidence = std::max(cause.evidence, Suspect::Evidence::kParts);
    const Line line = LineOf(*value.instruction);
    const auto& [all_ours, all_theirs] = lines_[line];
    const bool is_sure =
        a.IsSureToDiffer(b) && (line.first.empty() || all_ours.IsSureToDiffer(all_theirs));
    return std::min(cause, {is_sure ? Suspect::Evidence::kSure : Suspect::Evidence::kParts,
                            ++order_, value.instruction});
  }

  const Totals& ours_;
  const Totals& theirs_;
  absl::flat_hash_map<Line, std::pair<Total, Total>> lines_;
  int64_t order_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Place>> BlameForDifference(TrialRunner& runner,
                                                      absl::Span<const Trial> first,
                                                      absl::Span<const Trial> second) {
  std::array<ComputationPtr, 2> entries;
  std::array<Totals, 2> totals;
  for (size_t side = 0; side < entries.size(); ++side) {
    for (const Trial& trial : side == 0 ? first : second) {
      ASSIGN_OR_RETURN(ComputationPtr entry, runner.EntryOf(trial, Arithmetic::kF64));
      if (entry != entries[side]) totals[side].clear();
      entries[side] = std::move(entry);
      RETURN_IF_ERROR(AddTotals(runner, trial, *entries[side], totals[side]));
    }
  }
  std::vector<Place> places;
  for (const Suspect& suspect : Trail(totals[0], totals[1]).Follow(*entries[0], *entries[1], {})) {
    places.push_back(suspect.op != nullptr ? suspect.op->origin : nullptr);
  }
  return places;
}

}  // namespace tpusim
