// sort and topk. A comparator that compares keys is never called: the keys are computed once and
// sorted as integers.
//
// Each key gets its position as its low bits, which makes the sort stable. The keys [5, 2, 5] are
// sorted as [(5, 0), (2, 1), (5, 2)]. That gives the order [1, 0, 2], which every array then
// follows.
#include <bit>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "hwy/contrib/sort/vqsort.h"
#include "ops/builder/builder.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/cpu/loop/element_function.h"

namespace tpusim {
namespace {

struct KeyOrder {
  bool descending = false;
  bool total = false;  // Else -0 equals 0, and NaNs come last.
};

// An unsigned integer, as wide as the lane type, that orders as the element does.
template <class T>
auto OrderedBits(T element, KeyOrder order) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  constexpr Bits kTop = Bits{1} << (8 * sizeof(Bits) - 1);
  Bits bits = 0;
  auto value = static_cast<ArithmeticType<T>>(element);
  if constexpr (std::is_integral_v<decltype(value)>) {
    bits = static_cast<Bits>(value) ^ (std::is_signed_v<decltype(value)> ? kTop : 0);
  } else {
    if (!order.total) value = std::isnan(value) ? std::abs(value) : value + 0;
    bits = std::bit_cast<Bits>(value);
    bits = (bits & kTop) != 0 ? ~bits : bits | kTop;
  }
  return order.descending ? static_cast<Bits>(~bits) : bits;
}

// Sorts rows by keys, stably, into a list of positions.
class RowSorter {
 public:
  explicit RowSorter(int64_t length) : order(length) {}

  void Reset() { std::iota(order.begin(), order.end(), 0); }

  // Only the first `wanted` positions need to come out right.
  void SortBy(const Tensor& keys, int64_t row, KeyOrder key_order, int64_t wanted) {
    const bool is_wide = keys.width() == 8;
    is_wide ? wide_.resize(order.size()) : narrow_.resize(order.size());
    VisitRealType(keys.type(), [&]<class T>(T) {
      const T* key = keys.data<T>() + row * std::ssize(order);
      for (uint32_t i = 0; i < order.size(); ++i) {
        const uint64_t bits = OrderedBits(key[order[i]], key_order);
        if constexpr (sizeof(T) == 8) {
          wide_[i] = {i, bits};
        } else {
          narrow_[i] = bits << 32 | i;
        }
      }
    });
    if (is_wide) return Sort(wide_, wanted, [](const hwy::uint128_t& entry) { return entry.lo; });
    Sort(narrow_, wanted, [](uint64_t entry) { return entry & 0xffffffff; });
  }

  std::vector<int32_t> order;

 private:
  // An entry is a key with its present position behind it, which makes any sort stable.
  template <class Entry, class PositionOf>
  void Sort(std::vector<Entry>& entries, int64_t wanted, PositionOf position_of) {
    if (16 * wanted <= std::ssize(entries) || entries.size() < 16) {
      std::partial_sort(entries.begin(), entries.begin() + wanted, entries.end());
    } else {
      sorter_(entries.data(), entries.size(), hwy::SortAscending());
    }
    before_ = order;
    for (int64_t i = 0; i < wanted; ++i) order[i] = before_[position_of(entries[i])];
  }

  hwy::Sorter sorter_;
  std::vector<uint64_t> narrow_;
  std::vector<hwy::uint128_t> wide_;
  std::vector<int32_t> before_;
};

void PermuteRow(const Tensor& from, int64_t first, absl::Span<const int32_t> order, std::byte* to) {
  VisitWidth(from.width(), [&]<class T>(T) {
    for (size_t i = 0; i < order.size(); ++i)
      reinterpret_cast<T*>(to)[i] = from.data<T>()[first + order[i]];
  });
}

// Reads a comparator as `key(a) < key(b)`, or as several of those in lexicographic order.
class KeyMatcher {
 public:
  explicit KeyMatcher(const Computation& comparator) : comparator_(comparator) {}

  bool Match(Value test) {
    if (test->opcode == Opcode::kCompare) return MatchKey(test);
    // less | (equal & rest)
    if (test->opcode != Opcode::kOr || keys.size() >= kMaxRank) return false;
    const Value less = test->operands[0];
    const Value tie = test->operands[1];
    if (less->opcode != Opcode::kCompare || tie->opcode != Opcode::kAnd) return false;
    const Value equal = tie->operands[0];
    return equal->opcode == Opcode::kCompare && equal->attrs().direction == Direction::kEq &&
           equal->operands == less->operands && MatchKey(less) && Match(tie->operands[1]);
  }

  Values keys;
  std::vector<KeyOrder> orders;

 private:
  bool MatchKey(Value compare) {
    const Direction direction = compare->attrs().direction;
    if (direction == Direction::kEq || direction == Direction::kNe) return false;
    const bool greater = direction == Direction::kGt || direction == Direction::kGe;
    for (int side = 0; side < 2; ++side) {
      if (!Mirrors(compare->operands[side], compare->operands[1 - side], 0)) continue;
      keys.push_back(compare->operands[side]);
      orders.push_back({greater != (side == 1), compare->attrs().total_order});
      return true;
    }
    return false;
  }

  // Whether `right` does to the right-hand parameters what `left` does to the left-hand ones.
  bool Mirrors(Value left, Value right, int depth) {
    if (left->opcode == Opcode::kParameter) {
      const Values& parameters = comparator_.parameters;
      const auto position = std::ranges::find(parameters, left) - parameters.begin();
      return position % 2 == 0 && parameters[position + 1] == right;
    }
    if (const auto known = mirrors_.find(std::pair(left, right)); known != mirrors_.end())
      return known->second;
    const bool same = depth < kMaxNesting && left->opcode == right->opcode &&
                      left.shape() == right.shape() && left->attrs() == right->attrs() &&
                      std::ranges::equal(left->operands, right->operands, [&](Value a, Value b) {
                        return Mirrors(a, b, depth + 1);
                      });
    return mirrors_[{left, right}] = same;
  }

  const Computation& comparator_;
  absl::flat_hash_map<std::pair<Value, Value>, bool> mirrors_;
};

class SortKernel {
 public:
  static absl::StatusOr<Kernel> Prepare(const Instruction& op) {
    const Computation& comparator = *op.called[0];
    SortKernel kernel;
    const int64_t axis = op.attrs().dimensions[0];
    kernel.rows_ =
        View::Dense(op.shape().dims).Select(Join({Complement(op.shape().rank(), {axis}), {axis}}));
    Builder b;
    const Values parameters = b.ParametersLike(comparator);
    KeyMatcher matcher(comparator);
    if (matcher.Match(comparator.results[0])) {
      kernel.orders_ = matcher.orders;
      kernel.key_shapes_ = ShapesOf(matcher.keys);
    } else {
      matcher.keys = comparator.results;
    }
    ASSIGN_OR_RETURN(const ComputationPtr function,
                     b.Finish(b.Inline(comparator, parameters, matcher.keys)));
    ASSIGN_OR_RETURN(kernel.function_, ElementFunction::Compile(*function));
    return Kernel{kernel};
  }

  void operator()(const KernelCall& call) const {
    const int64_t length = rows_.dims.back();
    const bool in_rows = rows_.IsContiguous();
    Tensors inputs;
    Tensors sorted;
    Pointers both_sides;
    for (size_t i = 0; i < call.results.size(); ++i) {
      inputs.push_back(Densify(*call.operands[i], rows_, call.worker));
      sorted.push_back(in_rows ? call.results[i] : call.worker.Allocate(inputs[i].shape()));
      both_sides.insert(both_sides.end(), 2, inputs[i].data());
    }
    Tensors keys;
    for (const Shape& key : key_shapes_)
      keys.push_back(call.worker.Allocate({key.type, rows_.dims}));
    if (!keys.empty()) function_.ApplyAll(both_sides, keys, call.worker);
    call.worker.ParallelRanges(rows_.elements() / length, 4096 / length,
                               [&](int64_t first, int64_t count, Worker& worker) {
                                 RowSorter sorter(length);
                                 for (int64_t row = first; row < first + count; ++row) {
                                   sorter.Reset();
                                   for (size_t k = keys.size(); k-- > 0;)
                                     sorter.SortBy(keys[k], row, orders_[k], length);
                                   if (keys.empty())
                                     SortByCalling(inputs, row * length, sorter.order, worker);
                                   for (size_t i = 0; i < inputs.size(); ++i) {
                                     PermuteRow(inputs[i], row * length, sorter.order,
                                                sorted[i].element(row * length));
                                   }
                                 }
                               });
    for (size_t i = 0; i < sorted.size() && !in_rows; ++i) {
      BoxCopy(sorted[i].width(), rows_, View::Dense(rows_.dims))(call.results[i].data(),
                                                                 sorted[i].data());
    }
  }

 private:
  void SortByCalling(const Tensors& inputs, int64_t first, std::vector<int32_t>& order,
                     Worker& worker) const {
    Pointers arguments(2 * inputs.size());
    std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        arguments[2 * i] = inputs[i].element(first + a);
        arguments[2 * i + 1] = inputs[i].element(first + b);
      }
      std::byte less{};
      function_.Apply(arguments, {&less}, 1, worker);
      return less != std::byte{};
    });
  }

  View rows_;                 // The operands, with the sorted dimension last.
  ElementFunction function_;  // Gives the keys, or is the comparator if there are none.
  Shapes key_shapes_;
  std::vector<KeyOrder> orders_;
};

absl::StatusOr<Kernel> PrepareTopK(const Instruction& op) {
  return Kernel{
      [k = op.attrs().k, order = KeyOrder{op.attrs().largest, true}](const KernelCall& call) {
        const Tensor& input = call.operand(0);
        const int64_t length = input.dims().back();
        call.worker.ParallelRanges(
            input.elements() / length, 8192 / length, [&](int64_t first, int64_t count, Worker&) {
              RowSorter sorter(length);
              for (int64_t row = first; row < first + count; ++row) {
                sorter.Reset();
                sorter.SortBy(input, row, order, k);
                PermuteRow(input, row * length, absl::MakeSpan(sorter.order).first(k),
                           call.result().element(row * k));
                std::copy_n(sorter.order.begin(), k, call.results[1].data<int32_t>() + row * k);
              }
            });
      }};
}

}  // namespace

KernelDefs SortKernels() {
  return {{Opcode::kSort, SortKernel::Prepare}, {Opcode::kTopK, PrepareTopK}};
}

}  // namespace tpusim
