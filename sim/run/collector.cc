#include "sim/run/collector.h"

#include <cmath>

#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

// Rows lie in a buffer that doubles, and are copied out of it in the end.
constexpr double kCopiesOfRows = 3;

long double Widened(Number number) {
  if (const auto* whole = std::get_if<int64_t>(&number)) return static_cast<long double>(*whole);
  if (const auto* whole = std::get_if<uint64_t>(&number)) return static_cast<long double>(*whole);
  return ToDouble(number);
}

// Unlike their bits, 0 and -0 are the same value, and so are all NaNs.
bool SameValues(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  if (IsComplex(a.type())) return SameValues(a.Parts(), b.Parts());
  for (int64_t i = 0; i < a.elements(); ++i) {
    const long double x = Widened(a.at(i));
    const long double y = Widened(b.at(i));
    if (x != y && !(std::isnan(x) && std::isnan(y))) return false;
  }
  return true;
}

absl::StatusOr<Tensor> Narrowed(Shape shape, const std::vector<long double>& sums) {
  if (shape.type == DType::kPred) shape.type = DType::kS32;
  Tensor tensor(shape);
  const Tensor parts = tensor.Parts();
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const long double sum = sums[i];
    Number number = static_cast<double>(sum);
    if (!IsFloat(parts.type()) && sum >= -0x1p63L && sum < 0x1p64L) {
      number = sum < 0 ? Number(static_cast<int64_t>(sum)) : static_cast<uint64_t>(sum);
    }
    RETURN_IF_ERROR(StoreNumber(number, parts.type(), parts.element(i)));
  }
  return tensor;
}

std::string PlaceOf(const Output& output) { return "collecting output " + Quoted(output.name); }

}  // namespace

bool SameOnAllReplicas(const PerReplica& value) {
  return std::ranges::all_of(value.tensors, [&](const Tensor& t) { return t == value.tensors[0]; });
}

absl::Status Collector::Add(const StepSpec& spec, absl::Span<const PerReplica> outputs) {
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Output& output = scenario_.outputs[i];
    absl::Status status;
    if (output.collect == Output::Collect::kSum) status = AddToSum(outputs[i], piles_[i]);
    if (output.collect == Output::Collect::kConcat)
      status = AddRows(spec, i, outputs[i], piles_[i]);
    if (!status.ok()) return At(PlaceOf(output), status);
  }
  ++steps_;
  return absl::OkStatus();
}

absl::Status Collector::CheckRoomFor(double bytes) const {
  REQUIRE_LIMIT(held_bytes_ + bytes <= static_cast<double>(max_memory_), "what is collected needs ",
                ByteText(held_bytes_ + bytes), " of host memory, above the limit of ",
                ByteText(static_cast<double>(max_memory_)), " (--max-memory)");
  return absl::OkStatus();
}

// An output that has kept its size for a while is taken to go on so, and a run that cannot end is
// refused long before it fills the memory.
absl::Status Collector::AddRows(const StepSpec& spec, int output, const PerReplica& value,
                                Pile& pile) {
  constexpr int64_t kStepsThatForetell = 100;
  ASSIGN_OR_RETURN(const auto layouts, ResultLayout::Of(spec));
  const ResultLayout& layout = (*layouts)[output];
  REQUIRE(!layout.keeps_padding() || spec.elements().waste() == 0,
          "it holds the positions of several replicas, with their padding; collect it as it is "
          "before the collective");
  const Joining joining = layout.JoiningOf(scenario_);
  if (pile.parts.empty()) pile.joining.axis = joining.axis;
  pile.joining.may_differ |= joining.may_differ;
  const int64_t before = std::ssize(pile.rows);
  for (int64_t replica = 0; replica < scenario_.replicas; ++replica) {
    RETURN_IF_ERROR(Append(value.on(replica), pile));
  }
  const int64_t added = std::ssize(pile.rows) - before;
  if (steps_ == 0) pile.first_bytes = added;
  if (pile.steady_steps < steps_ || added != pile.first_bytes) return absl::OkStatus();
  if (++pile.steady_steps != kStepsThatForetell) return absl::OkStatus();
  const auto steps_left = static_cast<double>(scenario_.steps - pile.steady_steps);
  return At(absl::StrCat("over ", scenario_.steps, " steps"),
            CheckRoomFor(kCopiesOfRows * static_cast<double>(added) * steps_left));
}

absl::Status Collector::AddToSum(const PerReplica& value, Pile& pile) {
  const Tensor& first = value.on(0);
  for (size_t replica = 1; replica < value.tensors.size(); ++replica) {
    REQUIRE(value.tensors[replica] == first || SameValues(value.tensors[replica], first),
            "\"sum\" adds a value that is equal on all replicas, but replica 0 has ",
            NestedText(first, "[]", 4), " and replica ", replica, " has ",
            NestedText(value.tensors[replica], "[]", 4), "; sum it across replicas first");
  }
  const Tensor terms = first.Parts();
  if (pile.parts.empty()) {
    const auto bytes =
        static_cast<double>(terms.elements() * (sizeof(long double) + terms.width()));
    RETURN_IF_ERROR(CheckRoomFor(bytes));
    held_bytes_ += bytes;
    pile = {.shape = first.shape(),
            .sums = std::vector<long double>(terms.elements()),
            .parts = {first.dims()}};
  }
  REQUIRE(first.shape() == pile.shape, "it is ", first.shape().ToString(), " now, and was ",
          pile.shape.ToString());
  for (int64_t i = 0; i < terms.elements(); ++i) pile.sums[i] += Widened(terms.at(i));
  return absl::OkStatus();
}

absl::Status Collector::Append(const Tensor& part, Pile& pile) {
  const Shape shape(part.type(), part.rank() == 0 ? Dims{1} : part.dims());
  const int axis = pile.joining.axis;
  if (pile.parts.empty()) {
    pile.shape = shape;
    pile.shape.dims[axis] = 0;
  }
  const int64_t bytes_before = pile.shape.bytes();
  bool joins = shape.type == pile.shape.type && shape.rank() == pile.shape.rank();
  for (int d = 0; joins && d < shape.rank(); ++d) {
    joins =
        d == axis || (pile.joining.may_differ >> d & 1) != 0 || shape.dims[d] == pile.shape.dims[d];
    if (joins && d != axis) pile.shape.dims[d] = std::max(pile.shape.dims[d], shape.dims[d]);
  }
  REQUIRE(joins, "the rows of ", shape.ToString(), " do not match the ", pile.shape.ToString(),
          " so far; if they are ragged, give the output a 'shape'");
  pile.shape.dims[axis] += shape.dims[axis];
  RETURN_IF_ERROR(pile.shape.Validate());
  const double growth = kCopiesOfRows * static_cast<double>(pile.shape.bytes() - bytes_before);
  RETURN_IF_ERROR(CheckRoomFor(growth));
  held_bytes_ += growth;

  pile.rows.append(part.bytes().data(), part.bytes().size());
  const IntSpan row = IntSpan(shape.dims).subspan(1);
  if (axis == 0 && !pile.parts.empty() && IntSpan(pile.parts.back()).subspan(1) == row) {
    pile.parts.back()[0] += shape.dims[0];
  } else {
    pile.parts.push_back(shape.dims);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Collector::Joined(const Output& output, const Pile& pile,
                                         Worker& worker) const {
  if (output.collect == Output::Collect::kSum) return Narrowed(pile.shape, pile.sums);
  const int axis = pile.joining.axis;
  Tensor joined = Filled(pile.shape.dims, Tensor::Scalar(pile.shape.type, int64_t{0}), worker);
  View to = View::Dense(pile.shape.dims);
  const auto* from = reinterpret_cast<const std::byte*>(pile.rows.data());
  for (const Dims& dims : pile.parts) {
    if (Product(dims) > 0) {
      BoxCopy(joined.width(), to.Cropped(dims), View::Dense(dims))(joined.data(), from);
    }
    from += Product(dims) * joined.width();
    to.offset += dims[axis] * to.strides[axis];
  }
  return joined;
}

absl::StatusOr<std::map<int, Tensor>> Collector::Finish(Worker& worker) {
  std::map<int, Tensor> collected;
  for (auto& [index, pile] : piles_) {
    const Output& output = scenario_.outputs[index];
    ASSIGN_OR_RETURN(collected[index], At(PlaceOf(output), Joined(output, pile, worker)));
    pile = {};
  }
  return collected;
}

}  // namespace tpusim
